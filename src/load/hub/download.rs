//! One file into the cache. It gets its name only once it is whole and matches its hash.

use super::client::{Pin, Transfer};
use anyhow::{Result, bail};
use indicatif::ProgressBar;
use sha2::Digest;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

/// Enough of a GGUF file to name its architecture.
const START_BYTES: u64 = 4096;

impl Pin {
    pub fn matches(&self, path: &Path) -> Result<bool> {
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

/// Goes on from where an earlier run broke off. `check_start` may refuse the file by its first bytes.
pub fn download(
    url_path: &str,
    pin: &Pin,
    blob: &Path,
    progress: impl FnOnce() -> Result<ProgressBar>,
    check_start: impl Fn(&[u8]) -> Result<()>,
) -> Result<()> {
    let partial = super::create_parent(blob.with_extension("formwork.incomplete"))?;
    let mut file = File::options().create(true).append(true).open(&partial)?;
    // Another run may be at it, and have finished by the time that it lets go.
    file.lock()?;
    if blob.exists() && pin.matches(blob)? {
        let _ = fs::remove_file(partial);
        return Ok(());
    }
    let had = file.metadata()?.len();
    let mut transfer = Transfer::start(url_path, if had < pin.bytes { had } else { 0 })?;
    file.set_len(transfer.start)?;
    let (bar, mut length, mut checked) = (progress()?.with_position(transfer.start), transfer.start, false);
    while length <= pin.bytes
        && let Some(chunk) = transfer.next_chunk()?
    {
        file.write_all(&chunk)?;
        length += chunk.len() as u64;
        bar.set_position(length);
        if !checked && length >= START_BYTES.min(pin.bytes) {
            let mut start = Vec::new();
            File::open(&partial)?.take(START_BYTES).read_to_end(&mut start)?;
            check_start(&start).inspect_err(|_| drop(fs::remove_file(&partial)))?;
            checked = true;
        }
    }
    bar.finish_and_clear();
    if !pin.matches(&partial)? {
        fs::remove_file(partial)?;
        bail!("the download does not match its hash and size");
    }
    file.sync_all()?;
    Ok(fs::rename(partial, blob)?)
}
