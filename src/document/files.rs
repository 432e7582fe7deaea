//! From paths to the files in them.

use super::{Format, JobFile, MAX_DOCUMENT_BYTES};
use anyhow::{Context, Result, ensure};
use std::io::{self, Read};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

const STANDARD_INPUT: &str = "-";

/// Where documents come from.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// Files, folders, or `-` for standard input.
    pub paths: Vec<PathBuf>,
    /// How to read them, whatever their names end in.
    pub format: Option<Format>,
}

pub struct InputFile {
    pub name: String,
    pub format: Format,
    /// Whether the user chose the format, so that the content does not decide it.
    pub(crate) is_forced: bool,
    /// Where it lies, however its path was typed. A pipe or a missing file has no such place.
    pub(crate) location: Option<PathBuf>,
    path: Result<PathBuf, String>,
    is_in_folder: bool,
}

impl Inputs {
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), format: None }
    }

    /// As [`Self::files`], less what other jobs have left in the folders.
    pub fn document_files(&self, writes: &[PathBuf]) -> Result<impl Iterator<Item = InputFile> + Send + use<>> {
        let is_job_file = |file: &InputFile| file.is_in_folder && file.path.as_deref().is_ok_and(JobFile::is_in_use);
        Ok(self.files(writes)?.filter(move |file| !is_job_file(file)))
    }

    /// Every file, a folder's in the order of their names, less hidden ones and those that this run `writes`.
    pub fn files(&self, writes: &[PathBuf]) -> Result<impl Iterator<Item = InputFile> + Send + use<>> {
        // Where a shell has sent the output to a file that is an input too, a run would read its own lines for ever.
        let redirected = ["/dev/stdout", "/dev/stderr"].map(Path::new).into_iter().filter(|path| path.is_file());
        let written: Vec<_> = writes.iter().map(PathBuf::as_path).chain(redirected).filter_map(canonical).collect();
        let is_written =
            move |path: &Path| !written.is_empty() && canonical(path).is_some_and(|path| written.contains(&path));
        for path in self.paths.iter().filter(|path| *path != Path::new(STANDARD_INPUT)) {
            // Among several inputs, one that is missing gets its own line instead.
            if self.paths.len() == 1 {
                path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            }
            ensure!(!is_written(path), "{} is both an input and an output", path.display());
        }
        let format = self.format;
        let files = self.paths.clone().into_iter().flat_map(walk);
        let files =
            files.filter(move |file| !file.path.as_deref().is_ok_and(|path| file.is_in_folder && is_written(path)));
        Ok(files.map(move |file| InputFile {
            format: format.unwrap_or(file.format),
            is_forced: format.is_some(),
            ..file
        }))
    }
}

/// A file that is not there yet has no canonical path, but its folder has.
fn canonical(path: &Path) -> Option<PathBuf> {
    let by_folder = || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(by_folder)
}

fn walk(root: PathBuf) -> Box<dyn Iterator<Item = InputFile> + Send> {
    let place = root.canonicalize().ok().filter(|_| root != Path::new(STANDARD_INPUT));
    let Some(folder) = place.clone().filter(|place| place.is_dir()) else {
        let location = place.filter(|place| place.is_file());
        return Box::new([InputFile { location, is_in_folder: false, ..InputFile::at(&root) }].into_iter());
    };
    let entries = walkdir::WalkDir::new(&root).follow_links(true).sort_by_file_name().into_iter();
    let visible = entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy()));
    Box::new(visible.filter_map(move |entry| {
        let (path, cause) = match &entry {
            Ok(entry) if !entry.file_type().is_file() => return None,
            Ok(entry) => (entry.path(), None),
            Err(error) => (error.path().unwrap_or(&root), Some(error.to_string())),
        };
        let location = path.strip_prefix(&root).ok().map(|inner| folder.join(inner));
        Some(InputFile { location, path: cause.map_or(Ok(path.into()), Err), ..InputFile::at(path) })
    }))
}

/// A byte that is not UTF-8 is spelt as `\xe9`, so that two such names stay two. Folders are parted by `/`
/// on every system, so that ids are the same on all.
fn name_of(path: &Path) -> String {
    let chunks = path.as_os_str().as_encoded_bytes().utf8_chunks();
    chunks
        .map(|chunk| format!("{}{}", chunk.valid().replace(MAIN_SEPARATOR, "/"), chunk.invalid().escape_ascii()))
        .collect()
}

/// Word keeps a `~$` file beside each that it has open, and Windows' Explorer keeps files of its own.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with("~$") || ["thumbs.db", "desktop.ini"].contains(&&*name.to_lowercase())
}

impl InputFile {
    fn at(path: &Path) -> Self {
        Self {
            name: name_of(path),
            format: Format::of(path),
            is_forced: false,
            location: None,
            path: Ok(path.into()),
            is_in_folder: true,
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        let path = self.path.as_ref().map_err(|cause| io::Error::other(cause.clone()))?;
        Ok(if path == Path::new(STANDARD_INPUT) { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) })
    }

    pub fn unreadable(&self, error: impl std::fmt::Display) -> String {
        format!("cannot read {}: {error}", self.name)
    }

    pub fn text(&self) -> Result<String, String> {
        self.open().and_then(|file| crate::read_text(file, MAX_DOCUMENT_BYTES)).map_err(|error| self.unreadable(error))
    }
}
