//! Saves an adapter so that its folder appears whole or not at all.
//!
//! The new adapter is written in a staging folder beside the target, and swapped in by renaming.

use super::LearnError;
use crate::load::adapter::Adapter;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};

pub struct Destination {
    target: PathBuf,
    staging: PathBuf,
}

impl Destination {
    /// Fails now if the adapter could not be saved after training.
    pub fn check(folder: &Path, overwrite: bool) -> Result<Self> {
        let (target, shown) = (std::path::absolute(folder)?, folder.display());
        let name = target.file_name().with_context(|| format!("{shown} is no place for an adapter"))?;
        let staging = target.with_file_name(format!(".{}.formwork-learn", name.display()));
        let destination = Self { target, staging };
        // An earlier run may have been killed as it saved.
        destination.clean_up().with_context(|| format!("cannot write {shown}"))?;
        if destination.target.exists() {
            let entries = fs::read_dir(&destination.target).with_context(|| format!("{shown} is not a folder"))?;
            let names: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
            ensure!(
                names.iter().all(|name| Adapter::FILES.iter().any(|own| name == own)),
                "{shown} holds other files than an adapter's"
            );
            ensure!(names.is_empty() || overwrite, LearnError::Exists(folder.into()));
        }
        fs::create_dir_all(&destination.staging).with_context(|| format!("cannot write {shown}"))?;
        destination.clean_up()?;
        Ok(destination)
    }

    pub fn save(&self, adapter: &Adapter) -> Result<()> {
        let swap = || {
            let new = self.staging.join("new");
            fs::create_dir_all(&new)?;
            adapter.save(&new)?;
            if self.target.exists() {
                fs::rename(&self.target, self.old())?;
            }
            anyhow::Ok(fs::rename(new, &self.target)?)
        };
        swap().and(self.clean_up())
    }

    fn old(&self) -> PathBuf {
        self.staging.join("old")
    }

    /// Removes the staging folder. If a swap stopped half way, the old adapter goes back first.
    fn clean_up(&self) -> Result<()> {
        if self.old().exists() && !self.target.exists() {
            fs::rename(self.old(), &self.target)?;
        }
        if self.staging.exists() {
            fs::remove_dir_all(&self.staging)?;
        }
        Ok(())
    }
}
