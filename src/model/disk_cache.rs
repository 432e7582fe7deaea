//! Things that are slow to compute, kept on disk: repacked weights, and the caches of shared prompts.
//!
//! An entry is its bytes and their CRC-32, named by a hash of all that it was made from. So a stale
//! entry is never found, and a damaged one is noticed and made again.

use crate::digest::sha256;
use crc32fast::Hasher;
use memmap2::{Mmap, MmapOptions};
use rayon::prelude::*;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const EXTENSION: &str = "formwork";
const UNFINISHED_PREFIX: &str = "unfinished-";
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// A folder that only its owner can read, since a prompt's cache reveals its examples.
#[derive(Clone, Debug)]
pub struct DiskCache {
    pub folder: PathBuf,
    /// The entries used longest ago are removed to stay under this.
    pub max_bytes: u64,
}

impl DiskCache {
    /// Up to 20 GB in `FORMWORK_CACHE`, or else in the user's cache folder.
    pub fn standard() -> Option<Self> {
        let named = std::env::var_os("FORMWORK_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Some(Self { folder: named.or_else(|| Some(dirs::cache_dir()?.join("formwork")))?, max_bytes: 20_000_000_000 })
    }

    pub fn bytes_used(&self) -> u64 {
        self.entries().iter().map(|(_, bytes, _)| bytes).sum()
    }

    /// Removes every entry, and nothing else in the folder.
    pub fn clear(&self) -> io::Result<()> {
        self.entries().into_iter().try_for_each(|(_, _, path)| fs::remove_file(path))
    }

    fn entries(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let entry = |entry: fs::DirEntry| {
            let (path, metadata) = (entry.path(), entry.metadata().ok()?);
            (path.extension()? == EXTENSION).then_some((metadata.modified().ok()?, metadata.len(), path))
        };
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(entry).collect()
    }

    fn path(&self, key: &[u8]) -> PathBuf {
        self.folder.join(format!("{}.{EXTENSION}", sha256(key)))
    }

    pub(crate) fn has(&self, key: &[u8]) -> bool {
        self.path(key).exists()
    }

    /// Opens an entry that should hold `length` bytes, and marks it as used.
    fn open(&self, key: &[u8], length: usize) -> Option<File> {
        let file = File::open(self.path(key)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        (file.metadata().ok()?.len() == (length + size_of::<u32>()) as u64).then_some(file)
    }

    #[allow(unsafe_code)]
    pub(crate) fn map(&self, key: &[u8], length: usize) -> Option<Mmap> {
        // SAFETY: entries are replaced by renaming, never changed in row.
        let mapped = unsafe { MmapOptions::new().populate().map(&self.open(key, length)?) }.ok()?;
        let (bytes, stored) = mapped.split_at(length);
        let sum_of = |chunk: &[u8]| Hasher::new_with_initial_len(crc32fast::hash(chunk), chunk.len() as u64);
        let mut sum = Hasher::new();
        bytes.par_chunks(16 << 20).map(sum_of).collect::<Vec<_>>().iter().for_each(|part| sum.combine(part));
        (sum.finalize().to_le_bytes() == stored).then_some(mapped)
    }

    pub(crate) fn read(&self, key: &[u8], parts: Vec<&mut [u8]>) -> Option<()> {
        let mut file = self.open(key, parts.iter().map(|part| part.len()).sum())?;
        let (mut sum, mut stored) = (Hasher::new(), [0; size_of::<u32>()]);
        for part in parts {
            file.read_exact(part).ok()?;
            sum.update(part);
        }
        file.read_exact(&mut stored).ok()?;
        (sum.finalize().to_le_bytes() == stored).then_some(())
    }

    /// Stores parts that add up to `length` bytes. The entry appears whole or not at all.
    pub(crate) fn write<P: AsRef<[u8]>>(
        &self,
        key: &[u8],
        length: usize,
        parts: impl Iterator<Item = anyhow::Result<P>>,
    ) -> anyhow::Result<()> {
        let needed = (length + size_of::<u32>()) as u64;
        anyhow::ensure!(needed <= self.max_bytes, "the entry is larger than the cache");
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder.recursive(true).create(&self.folder)?;
        self.shrink_to(self.max_bytes - needed);

        // A temporary file is made for its owner only.
        let mut file = tempfile::Builder::new()
            .prefix(UNFINISHED_PREFIX)
            .suffix(&format!(".{EXTENSION}"))
            .tempfile_in(&self.folder)?;
        let mut sum = Hasher::new();
        for part in parts {
            let part = part?;
            sum.update(part.as_ref());
            file.write_all(part.as_ref())?;
        }
        file.write_all(&sum.finalize().to_le_bytes())?;
        file.persist(self.path(key))?;
        Ok(())
    }

    fn shrink_to(&self, max_bytes: u64) {
        let mut entries = self.entries();
        entries.sort();
        let mut kept = 0;
        for (used, bytes, path) in entries.into_iter().rev() {
            let unfinished = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(UNFINISHED_PREFIX));
            kept += bytes;
            if kept > max_bytes || (unfinished && used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
                let _ = fs::remove_file(path);
            }
        }
    }
}
