//! From paths to the files in them.

use super::{Format, MAX_DOCUMENT_BYTES};
use anyhow::{Context, Result, ensure};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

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
    path: Result<PathBuf, String>,
}

impl Inputs {
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), format: None }
    }

    /// Whether the inputs can be read twice, which a pipe cannot.
    pub fn are_stored(&self) -> bool {
        let is_pipe = |path: &PathBuf| path == STANDARD_INPUT || (path.exists() && !path.is_file() && !path.is_dir());
        !self.paths.iter().any(is_pipe)
    }

    /// Every file, a folder's in the order of their names, less hidden ones and those that this run `writes`.
    pub fn files(&self, writes: &[PathBuf]) -> Result<impl Iterator<Item = InputFile> + Send + use<>> {
        let paths = self.paths.clone();
        // A file that is not there yet has no canonical path, but its folder has.
        let canonical = |path: &Path| {
            path.canonicalize().ok().or_else(|| {
                Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?))
            })
        };
        // Where a shell has sent the output to a file that is an input too, a run would read its own lines for ever.
        let redirected = ["/dev/stdout", "/dev/stderr"].map(Path::new).into_iter().filter(|path| path.is_file());
        let written: Vec<_> = writes.iter().map(PathBuf::as_path).chain(redirected).filter_map(canonical).collect();
        let is_written =
            move |path: &Path| !written.is_empty() && canonical(path).is_some_and(|path| written.contains(&path));
        for path in paths.iter().filter(|path| *path != Path::new(STANDARD_INPUT)) {
            // Among several inputs, one that is missing gets its own line instead.
            if paths.len() == 1 {
                path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            }
            ensure!(!is_written(path), "{} is both an input and an output", path.display());
        }
        let forced = self.format;
        let input = move |name: &Path, path| InputFile {
            name: name.display().to_string(),
            format: forced.unwrap_or_else(|| Format::of(name)),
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

impl InputFile {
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
