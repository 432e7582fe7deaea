//! A file that only this run writes.
//!
//! All reading and writing goes through the one handle that holds the lock, since Windows refuses any other.

use super::BatchError;
use crate::document::{Inputs, JobFile};
use anyhow::{Context, Result, bail};
use std::fs::{File, Metadata, TryLockError};
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// Who may read a file. On Windows its folder decides.
#[derive(Clone, Copy)]
#[cfg_attr(not(unix), allow(dead_code))]
pub enum Access<'a> {
    Usual,
    Owner,
    /// Nobody who cannot read this other file.
    Like(&'a Metadata),
}

pub struct OutputFile {
    pub path: PathBuf,
    file: File,
    /// False for a pipe or a device, which can be neither read back nor locked.
    is_stored: bool,
    /// A run that is refused leaves no empty file behind.
    is_new_and_unused: bool,
}

pub fn is_stream(path: &Path) -> bool {
    path.exists() && !path.is_file()
}

impl OutputFile {
    /// Opens and locks it, and changes nothing in it yet.
    pub fn claim(path: &Path, access: Access) -> Result<Self> {
        let (is_stored, is_new) = (!is_stream(path), !path.exists());
        let mut options = File::options();
        options.read(is_stored).write(true).create(true).truncate(false);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, access.mode() & 0o666 | 0o600);
        #[cfg(not(unix))]
        let _ = access;
        let file = options.open(path).with_context(|| format!("cannot write {}", path.display()))?;
        // Some network drives have no locks, which is no reason to refuse them.
        if is_stored && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!("{} is being written by another run, or is named twice", path.display());
        }
        Ok(Self { path: path.into(), file, is_stored, is_new_and_unused: is_new })
    }

    pub fn was_absent(&self) -> bool {
        self.is_new_and_unused
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.file.metadata()
    }

    pub fn len(&self) -> io::Result<u64> {
        Ok(if self.is_stored { self.file.metadata()?.len() } else { 0 })
    }

    /// Whether the file that now has its name is of this length. A pipe always is.
    pub fn has_length(&self, length: u64) -> bool {
        !self.is_stored || self.path.metadata().is_ok_and(|found| found.len() == length)
    }

    /// Fails if starting afresh would lose what is there.
    pub fn require_empty(&self) -> Result<(), BatchError> {
        if self.len()? == 0 { Ok(()) } else { Err(BatchError::Exists(self.path.clone())) }
    }

    /// Whether its name still leads to it. An editor saves by putting another file in its place.
    pub fn is_in_place(&self) -> io::Result<bool> {
        let own = same_file::Handle::from_file(self.file.try_clone()?)?;
        Ok(same_file::Handle::from_path(&self.path).is_ok_and(|found| found == own))
    }

    pub fn reader(&self, offset: u64) -> io::Result<BufReader<&File>> {
        (&self.file).seek(SeekFrom::Start(offset))?;
        Ok(BufReader::new(&self.file))
    }

    pub fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.is_new_and_unused = false;
        if self.len()? > length { self.file.set_len(length) } else { Ok(()) }
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.is_new_and_unused = false;
        if self.is_stored {
            self.file.seek(SeekFrom::End(0))?;
        }
        let named = |error: io::Error| format!("cannot write {}: {error}", self.path.display());
        self.file.write_all(bytes).map_err(|error| io::Error::new(error.kind(), named(error)))
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Takes away the rights that `access` does not give.
    pub fn restrict(&self, access: Access) {
        #[cfg(unix)]
        if let (true, Ok(own)) = (self.is_stored, self.file.metadata()) {
            use std::os::unix::fs::{MetadataExt, PermissionsExt};
            let mut allowed = access.mode() | 0o700;
            if matches!(access, Access::Like(other) if other.gid() != own.gid()) {
                // This group is only "others" to that file.
                allowed = allowed & !0o070 | (allowed & 0o007) << 3;
            }
            // Some drives, such as FAT sticks, have no rights to set.
            let _ = self.file.set_permissions(PermissionsExt::from_mode(own.mode() & allowed));
        }
        #[cfg(not(unix))]
        let _ = access;
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if self.is_new_and_unused && self.path.symlink_metadata().is_ok_and(|found| found.is_file()) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

#[cfg(unix)]
impl Access<'_> {
    fn mode(self) -> u32 {
        match self {
            Self::Usual => 0o777,
            Self::Owner => 0o700,
            Self::Like(other) => std::os::unix::fs::MetadataExt::mode(other) & 0o777,
        }
    }
}

/// Fails if an output is, under any name, one of the inputs or of the `other` files that a run reads.
pub fn refuse_to_replace_inputs(outputs: &[PathBuf], inputs: &Inputs, other: &[PathBuf]) -> Result<()> {
    let size = |path: &Path| Some(path.metadata().ok().filter(Metadata::is_file)?.len());
    for output in outputs {
        let Some(bytes @ 1..) = size(output) else { continue };
        // What an earlier run wrote may lie in an input folder.
        let is_ours = JobFile::of(output).is_some() || output.with_added_extension("state").exists();
        let in_folders = (!is_ours).then(|| inputs.files(&[])).transpose()?;
        let in_folders = in_folders.into_iter().flatten().filter_map(|file| file.location);
        for path in other.iter().chain(&inputs.paths).cloned().chain(in_folders) {
            if size(&path) == Some(bytes) && same_file::is_same_file(&path, output).unwrap_or(false) {
                bail!("{} is both an input and an output", output.display());
            }
        }
    }
    Ok(())
}
