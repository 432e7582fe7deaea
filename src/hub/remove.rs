//! Takes files out of the cache.

use super::{Repository, files_in};
use anyhow::{Result, ensure};
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

impl Repository {
    /// Removes these files, and returns the bytes freed. Other revisions, and all that they share with this one, stay.
    ///
    /// With its last file the whole repository goes, unless `is_needed` claims one of its partial downloads.
    pub fn remove(&self, files: &[String], is_needed: impl Fn(&Path) -> bool) -> Result<u64> {
        let folder = self.folder();
        let mut links: Vec<_> = files.iter().map(|file| self.path("snapshots", file)).collect();
        links.retain(|link| link.symlink_metadata().is_ok());
        let is_last = files_in(&folder.join("snapshots")).count() == links.len();
        ensure!(folder.exists() && (is_last || !links.is_empty()), "it is not downloaded");

        let size = || files_in(&folder).filter_map(|path| Some(path.symlink_metadata().ok()?.len())).sum::<u64>();
        let before = size();
        let blob_of = |link: &PathBuf| Some(folder.join("blobs").join(link.read_link().ok()?.file_name()?));
        let blobs: HashSet<_> = links.iter().filter_map(blob_of).collect();
        let must_stay = |blob: PathBuf| !blobs.contains(&blob) && is_needed(&blob);
        if is_last && (links.is_empty() || !files_in(&folder.join("blobs")).any(must_stay)) {
            fs::remove_dir_all(&folder)?;
            return Ok(before);
        }
        links.iter().try_for_each(fs::remove_file)?;
        let in_use = files_in(&folder.join("snapshots")).filter_map(|link| blob_of(&link)).collect();
        blobs.difference(&in_use).filter(|blob| blob.exists()).try_for_each(fs::remove_file)?;
        Ok(before - size())
    }
}
