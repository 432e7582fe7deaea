//! One file into the cache. It gets its name only once it is whole and matches its hash.

use super::client::{Pin, Transfer};
use super::progress::Download;
use super::{Repository, create_parent, settings};
use anyhow::{Result, bail};
use sha2::Digest;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

/// How much of a file [`Repository::with_start_check`] is shown.
const START_BYTES: u64 = 4096;

impl Pin {
    pub(super) fn matches(&self, path: &Path) -> Result<bool> {
        fn hexadecimal<D: Digest + Write>(mut digest: D, path: &Path) -> Result<String> {
            std::io::copy(&mut std::io::BufReader::with_capacity(1 << 20, File::open(path)?), &mut digest)?;
            Ok(digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
        }
        let hash = match self.hash.len() {
            64 => hexadecimal(sha2::Sha256::new(), path)?,
            _ => hexadecimal(sha1::Sha1::new_with_prefix(format!("blob {}\0", self.bytes)), path)?,
        };
        Ok(path.metadata()?.len() == self.bytes && hash.eq_ignore_ascii_case(&self.hash))
    }
}

impl Repository {
    pub(super) fn download(&self, file: &str, pin: &Pin) -> Result<()> {
        let _lock = self.lock(pin)?;
        // Another process may have fetched it while this one waited.
        if self.existing(file).is_some() {
            return Ok(());
        }
        let blob = create_parent(self.folder().join("blobs").join(&pin.hash))?;
        let named = create_parent(self.path("snapshots", file))?;
        #[cfg(unix)]
        {
            if !(blob.exists() && pin.matches(&blob)?) {
                self.download_to(&blob, file, pin, &blob)?;
            }
            let _ = fs::remove_file(&named);
            let target = format!("{}blobs/{}", "../".repeat(2 + file.matches('/').count()), pin.hash);
            Ok(std::os::unix::fs::symlink(target, named)?)
        }
        // Windows lets only privileged users make links, so there the snapshot holds the file itself.
        #[cfg(not(unix))]
        self.download_to(&named, file, pin, &blob)
    }

    /// The lock that `huggingface_hub` takes too. It is a file of its own, since on Windows a lock
    /// on the download would keep every other handle from reading it.
    fn lock(&self, pin: &Pin) -> Result<File> {
        let path = settings::cache_folder().join(".locks").join(self.folder_name()).join(format!("{}.lock", pin.hash));
        let lock = File::create(create_parent(path)?)?;
        lock.lock()?;
        Ok(lock)
    }

    /// Goes on from where an earlier run broke off, in a file beside `blob`.
    fn download_to(&self, target: &Path, file: &str, pin: &Pin, blob: &Path) -> Result<()> {
        let partial = blob.with_extension("formwork.incomplete");
        let kept = partial.metadata().map_or(0, |metadata| metadata.len());
        let from_byte = if kept < pin.bytes { kept } else { 0 };
        let transfer = self.client.transfer(&self.name, &self.revision(), file, from_byte)?;

        let (repository, folder) = (&self.name, &self.folder());
        self.report(Download::Started { repository, file, folder, bytes: pin.bytes, resumed_at: transfer.start });
        let written = self.write(transfer, file, pin, &partial);
        self.report(Download::Ended);
        written?;
        if !pin.matches(&partial)? {
            fs::remove_file(partial)?;
            bail!("the download does not match its hash and size");
        }
        Ok(fs::rename(partial, target)?)
    }

    fn write(&self, mut transfer: Transfer, file: &str, pin: &Pin, partial: &Path) -> Result<()> {
        // Windows cannot shorten a file that is open for appending.
        let mut output = File::options().create(true).write(true).truncate(false).open(partial)?;
        output.set_len(transfer.start)?;
        let (mut length, mut is_checked) = (output.seek(SeekFrom::End(0))?, false);
        while length <= pin.bytes
            && let Some(chunk) = transfer.next_chunk()?
        {
            output.write_all(&chunk)?;
            length += chunk.len() as u64;
            self.report(Download::Received { bytes: length });
            if !is_checked && length >= START_BYTES.min(pin.bytes) {
                let mut start = Vec::new();
                File::open(partial)?.take(START_BYTES).read_to_end(&mut start)?;
                (self.check_start)(file, &start).inspect_err(|_| drop(fs::remove_file(partial)))?;
                is_checked = true;
            }
        }
        Ok(output.sync_all()?)
    }

    fn report(&self, step: Download) {
        self.client.on_download.report(step);
    }
}
