//! From the paths on the command line to files and their lines.

use anyhow::{Context, Result, ensure};
use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// The largest document, or line of a file of documents.
pub const MAX_DOCUMENT_BYTES: u64 = 256 << 20;
const STANDARD_INPUT: &str = "-";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Layout {
    /// The whole input is one document
    Text,
    Jsonl,
    Csv,
    Tsv,
    Pdf,
    Docx,
    Html,
    Eml,
}

impl Layout {
    pub fn has_rows(self) -> bool {
        matches!(self, Self::Jsonl | Self::Csv | Self::Tsv)
    }
}

#[derive(clap::Args)]
pub struct Inputs {
    /// Files, folders, or - for standard input, which is the default
    #[arg(value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    /// How to read the inputs, whatever their names end in
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Layout>,
}

pub struct Input {
    pub name: String,
    pub layout: Layout,
    path: Result<PathBuf, String>,
}

/// An id as it is compared. A table's ids are strings even where another file has them as numbers.
pub fn id_text(id: &serde_json::Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}

impl Inputs {
    #[cfg(feature = "model")]
    pub fn with_paths(&self, paths: Vec<PathBuf>) -> Self {
        Self { paths, input_format: self.input_format }
    }

    /// Whether the inputs can be read twice, which a pipe cannot.
    pub fn are_stored(&self) -> bool {
        let is_pipe = |path: &PathBuf| path == STANDARD_INPUT || (super::output::is_stream(path) && !path.is_dir());
        !self.paths.is_empty() && !self.paths.iter().any(is_pipe)
    }

    /// Every file, a folder's in the order of their names, less hidden ones and those that this run `writes`.
    pub fn files(&self, writes: &[&Option<PathBuf>]) -> Result<impl Iterator<Item = Input> + Send + use<>> {
        let paths = if self.paths.is_empty() { vec![STANDARD_INPUT.into()] } else { self.paths.clone() };
        // A file that is not there yet has no canonical path, but its folder has.
        let canonical = |path: &Path| {
            path.canonicalize().ok().or_else(|| {
                Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?))
            })
        };
        // Where a shell has sent the output to a file that is an input too, a run would read its own lines for ever.
        let redirected = ["/dev/stdout", "/dev/stderr"].map(Path::new).into_iter().filter(|path| path.is_file());
        let written: Vec<_> =
            writes.iter().filter_map(|path| path.as_deref()).chain(redirected).filter_map(canonical).collect();
        let is_written =
            move |path: &Path| !written.is_empty() && canonical(path).is_some_and(|path| written.contains(&path));
        for path in paths.iter().filter(|path| *path != Path::new(STANDARD_INPUT)) {
            // Among several inputs, one that is missing gets its own line instead.
            if paths.len() == 1 {
                path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            }
            ensure!(!is_written(path), "{} is both an input and an output", path.display());
        }
        let forced = self.input_format;
        let input = move |name: &Path, path| Input {
            name: name.display().to_string(),
            layout: forced.unwrap_or_else(|| layout(name)),
            path,
        };
        Ok(paths.into_iter().flat_map(move |root| {
            let is_folder = root.is_dir() && root != Path::new(STANDARD_INPUT);
            let walk =
                is_folder.then(|| walkdir::WalkDir::new(&root).follow_links(true).sort_by_file_name()).into_iter();
            let visible = walk.flat_map(|walk| {
                walk.into_iter()
                    .filter_entry(|entry| entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy()))
            });
            let is_written = is_written.clone();
            let inside = visible.filter_map(move |entry| match entry {
                Ok(entry) => (entry.file_type().is_file() && !is_written(entry.path()))
                    .then(|| input(entry.path(), Ok(entry.path().into()))),
                Err(error) => Some(input(error.path().unwrap_or(Path::new("")), Err(error.to_string()))),
            });
            inside.chain((!is_folder).then(|| input(&root, Ok(root.clone()))))
        }))
    }
}

/// Word keeps a `~$` file beside each that it has open.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with("~$")
}

fn layout(path: &Path) -> Layout {
    match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
        "jsonl" | "ndjson" => Layout::Jsonl,
        "csv" => Layout::Csv,
        "tsv" => Layout::Tsv,
        "pdf" => Layout::Pdf,
        "docx" => Layout::Docx,
        "html" | "htm" | "xhtml" => Layout::Html,
        "eml" => Layout::Eml,
        _ => Layout::Text,
    }
}

pub type Stream = BufReader<LineFeeds<Box<dyn Read + Send>>>;

/// Ends every line with a line feed, be it saved with CRLF or CR.
pub struct LineFeeds<R> {
    source: R,
    after_return: bool,
}

impl<R> LineFeeds<R> {
    pub fn new(source: R) -> Self {
        Self { source, after_return: false }
    }
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        if length == 0 || (!self.after_return && memchr::memchr(b'\r', &buffer[..length]).is_none()) {
            return Ok(length);
        }
        let mut kept = 0;
        for at in 0..length {
            let byte = buffer[at];
            buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
            kept += usize::from(!(self.after_return && byte == b'\n'));
            self.after_return = byte == b'\r';
        }
        if kept == 0 { self.read(buffer) } else { Ok(kept) }
    }
}

impl Input {
    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        let path = self.path.as_ref().map_err(|cause| io::Error::other(cause.clone()))?;
        Ok(if path == Path::new(STANDARD_INPUT) { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) })
    }

    pub fn stream(&self) -> io::Result<Stream> {
        Ok(BufReader::with_capacity(128 << 10, LineFeeds::new(Box::new(formwork::decoded(self.open()?)))))
    }

    pub fn unreadable(&self, error: impl std::fmt::Display) -> String {
        format!("cannot read {}: {error}", self.name)
    }

    pub fn text(&self) -> Result<String, String> {
        self.open()
            .and_then(|file| formwork::read_text(file, MAX_DOCUMENT_BYTES))
            .map_err(|error| self.unreadable(error))
    }

    /// Runs of whole lines, as soon as they arrive, each with the number of its first line.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, Result<Vec<u8>, String>)> {
        self.blocks_of(self.stream())
    }

    pub fn blocks_of(&self, stream: io::Result<Stream>) -> impl Iterator<Item = (usize, Result<Vec<u8>, String>)> {
        let (mut reader, mut next_line) = (Some(stream), 1);
        std::iter::from_fn(move || {
            let first_line = next_line;
            let block = reader.take()?.and_then(|mut open| {
                let block = read_block(&mut open)?;
                reader = Some(Ok(open));
                Ok(block)
            });
            let block = match block {
                Ok(Some(block)) if block.is_empty() => return None,
                Ok(Some(block)) => Ok(block),
                Ok(None) => Err(format!("the line is longer than the limit of {} MB", MAX_DOCUMENT_BYTES >> 20)),
                Err(error) => Err(self.unreadable(error)),
            };
            next_line += block.as_ref().map_or(1, |block| memchr::memchr_iter(b'\n', block).count());
            Some((first_line, block))
        })
    }
}

/// `None` for a line that is too long, which is skipped.
fn read_block(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let available = reader.fill_buf()?;
    let mut block = available[..memchr::memrchr(b'\n', available).map_or(0, |end| end + 1)].to_vec();
    reader.consume(block.len());
    if block.is_empty()
        && reader.by_ref().take(MAX_DOCUMENT_BYTES + 1).read_until(b'\n', &mut block)? as u64 > MAX_DOCUMENT_BYTES
    {
        if !block.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        return Ok(None);
    }
    Ok(Some(block))
}

/// The lines of a block that are not blank, with their numbers.
pub fn lines(first_line: usize, block: &[u8]) -> impl Iterator<Item = (usize, Result<Cow<'_, str>, String>)> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', block).chain([block.len()]);
    let lines = ends.map(move |end| block[std::mem::replace(&mut start, end + 1)..end].trim_ascii());
    (first_line..)
        .zip(lines)
        .filter(|(_, line)| !line.is_empty())
        .map(|(number, line)| (number, formwork::text_of(line)))
}

/// The rows of a JSONL text, each with its place.
pub fn json_rows(name: &str, text: &str) -> impl Iterator<Item = Result<(String, serde_json::Value)>> {
    formwork::json_rows(text).map(move |(number, row)| {
        let place = format!("{name}:{number}");
        row.map_err(|cause| anyhow::anyhow!("{place}: {cause}")).map(|row| (place, row))
    })
}

/// A file that an option names. It is read once, since it may be a pipe.
#[derive(Clone)]
pub struct NamedText {
    pub name: String,
    pub text: String,
}

pub fn named_text(name: &str) -> Result<NamedText, String> {
    Ok(NamedText { name: name.into(), text: read_file(name.as_ref()).map_err(|error| format!("{error:#}"))? })
}

pub fn read_file(path: &Path) -> Result<String> {
    let text = std::fs::File::open(path).and_then(|file| formwork::read_text(file, MAX_DOCUMENT_BYTES));
    text.with_context(|| format!("cannot read {}", path.display()))
}
