//! Result lines, and where they go.

use anyhow::{Context, Result, bail, ensure};
use formwork::{Failure, json_line};
use serde::Serialize;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Output {
    /// Write the results to this file
    #[arg(short = 'o', long = "output", value_name = "OUT")]
    pub path: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    pub overwrite: bool,
}

impl Output {
    pub fn open(&self) -> Result<Box<dyn Write>> {
        let Some(path) = &self.path else { return Ok(Box::new(io::stdout())) };
        let mut file = OutputFile::lock(path)?.unless_occupied(self.overwrite)?;
        file.drop_rest()?;
        Ok(Box::new(file))
    }
}

/// A file that only this run writes, from its first line on. What is there already is compared, not written again,
/// so a run that repeats an earlier one takes over just where that stopped.
pub struct OutputFile {
    name: String,
    file: BufReader<File>,
    /// The bytes of the earlier content that have proved right, and how many there are in all.
    confirmed: u64,
    earlier: u64,
    /// Whether earlier content that differs gives way.
    pub may_replace: bool,
    /// Whether a last line without its end may be a killed run's, and not an edit.
    pub may_be_torn: bool,
}

/// A pipe or a device, which can be neither read back nor locked.
pub fn is_stream(path: &Path) -> bool {
    path.exists() && !path.is_file()
}

impl OutputFile {
    /// Changes nothing in the file yet.
    pub fn lock(path: &Path) -> Result<Self> {
        let (name, is_stored) = (path.display().to_string(), !is_stream(path));
        let file = File::options().read(is_stored).write(true).create(true).truncate(false).open(path);
        let file = file.with_context(|| format!("cannot write {name}"))?;
        // Some network drives have no locks, which is no reason to refuse them.
        if is_stored && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!("{name} is being written by another run, or is named twice");
        }
        let earlier = if is_stored { file.metadata()?.len() } else { 0 };
        Ok(Self { name, file: BufReader::new(file), confirmed: 0, earlier, may_replace: false, may_be_torn: false })
    }

    pub fn is_empty(&self) -> bool {
        self.earlier == 0
    }

    /// Fails if starting afresh would lose what is there.
    pub fn unless_occupied(self, may_replace: bool) -> Result<Self> {
        ensure!(may_replace || self.is_empty(), "{} exists; pass --overwrite to replace it", self.name);
        Ok(Self { may_replace, ..self })
    }

    /// Cuts off the earlier content that this run has not written again.
    pub fn drop_rest(&mut self) -> io::Result<()> {
        if self.confirmed == self.earlier {
            return Ok(());
        }
        let mut line = Vec::new();
        self.file.seek(SeekFrom::Start(self.confirmed))?;
        self.file.read_until(b'\n', &mut line)?;
        let is_torn = self.may_be_torn && self.confirmed > 0 && !line.ends_with(b"\n");
        if !self.may_replace && !is_torn {
            return Err(io::Error::other(format!(
                "{} is not what this run would write: the documents, the options or the file have changed. Pass \
                --update to rewrite it, keeping the results of unchanged documents, or --overwrite to start again",
                self.name
            )));
        }
        self.earlier = self.confirmed;
        self.file.get_ref().set_len(self.confirmed)?;
        self.file.seek(SeekFrom::Start(self.confirmed)).map(drop)
    }
}

impl Write for OutputFile {
    /// Takes whole lines.
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let mut found = vec![0; (self.earlier - self.confirmed).min(lines.len() as u64) as usize];
        if !found.is_empty() {
            self.file.read_exact(&mut found)?;
        }
        if !lines.starts_with(&found) {
            self.drop_rest()?;
            found.clear();
        }
        self.confirmed += found.len() as u64;
        let written = self.file.get_ref().write_all(&lines[found.len()..]);
        written.map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", self.name)))?;
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn failure_line(id: &(impl Serialize + ?Sized), error: &Failure) -> String {
    #[derive(Serialize)]
    struct Line<'a, Id: ?Sized> {
        id: &'a Id,
        ok: bool,
        error: &'a Failure,
    }
    json_line(&Line { id, ok: false, error }) + "\n"
}
