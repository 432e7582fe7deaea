//! Files from a Hugging Face repository, through the standard cache.
//!
//! What is there, or is known to be absent, is never asked for again, so a downloaded model opens no connection.
// Reading documents needs only a part of this.
#![cfg_attr(not(feature = "model"), allow(dead_code))]

mod client;
mod download;
mod progress;
mod remove;
mod settings;

pub use client::Pin;
pub use progress::{Download, OnDownload};

use anyhow::{Context, Result, bail};
use client::{Client, Unreachable};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Repository {
    name: String,
    /// A commit, and all of its files that matter.
    pinned: Option<(String, BTreeMap<String, Pin>)>,
    checks_hashes: bool,
    check_start: fn(&str, &[u8]) -> Result<()>,
    client: Client,
}

/// Whether a name can be part of a URL and of a path as it is.
pub fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}

fn create_parent(path: PathBuf) -> Result<PathBuf> {
    fs::create_dir_all(path.parent().context("a cache path has a parent")?)?;
    Ok(path)
}

/// The files and links below a folder.
fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path)
}

impl Repository {
    /// `owner/name`, at the commit that was first fetched.
    pub fn new(name: &str) -> Self {
        let check_start = |_: &str, _: &[u8]| Ok(());
        Self { name: name.to_owned(), pinned: None, checks_hashes: false, check_start, client: Client::default() }
    }

    /// At this commit, with only these files, which the hub then cannot change.
    pub fn pinned(name: &str, commit: &str, files: BTreeMap<String, Pin>) -> Self {
        Self { pinned: Some((commit.to_owned(), files)), ..Self::new(name) }
    }

    pub fn with_progress(self, on_download: OnDownload) -> Self {
        Self { client: Client { on_download }, ..self }
    }

    /// Checks cached files against their pinned hashes, and not only their sizes.
    pub fn with_hash_checks(self) -> Self {
        Self { checks_hashes: true, ..self }
    }

    /// `check_start` is given a file's name and first bytes, and may refuse it before the rest comes.
    pub fn with_start_check(self, check_start: fn(&str, &[u8]) -> Result<()>) -> Self {
        Self { check_start, ..self }
    }

    /// A file that is in the cache already.
    pub fn existing(&self, file: &str) -> Option<PathBuf> {
        let path = self.path("snapshots", file);
        let bytes = path.metadata().ok()?.len();
        let Some((_, pins)) = &self.pinned else { return Some(path) };
        let pin = pins.get(file)?;
        (pin.bytes == bytes && (!self.checks_hashes || pin.matches(&path).unwrap_or(false))).then_some(path)
    }

    /// A file, downloaded if need be, or `None` if the repository has none of that name.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        match self.existing(file) {
            Some(path) => Ok(Some(path)),
            None => self.fetch(file).with_context(|| format!("cannot get {file}")),
        }
    }

    /// A file, downloaded if need be.
    pub fn require(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.with_context(|| format!("it has no {file}"))
    }

    /// Like [`Self::find`], but takes the file for absent if the hub cannot be asked: other tools
    /// that fill the cache do not record what a repository lacks.
    pub fn find_optional(&self, file: &str) -> Result<Option<PathBuf>> {
        match self.find(file) {
            Err(error) if self.pinned.is_none() && error.is::<Unreachable>() => Ok(None),
            found => found,
        }
    }

    /// The names of the files in the cache.
    pub fn cached_files(&self) -> Vec<String> {
        let snapshot = self.path("snapshots", "");
        let name = |path: PathBuf| Some(path.strip_prefix(&snapshot).ok()?.to_str()?.replace('\\', "/"));
        files_in(&snapshot).filter_map(name).collect()
    }

    /// The names of the files on the hub, except those that could not be stored under their names.
    pub fn files(&self) -> Result<Vec<String>> {
        let mut names = self.client.list(&self.name, &self.revision())?;
        names.retain(|name| name.split('/').all(is_plain));
        Ok(names)
    }

    /// `owner/name@commit`. If the commit is not yet known, the hub is asked about `file`.
    pub fn identity(&self, file: &str) -> Result<String> {
        if self.commit().is_none() {
            self.describe(file)?;
        }
        Ok(format!("{}@{}", self.name, self.revision()))
    }

    fn folder_name(&self) -> String {
        format!("models--{}", self.name.replace('/', "--"))
    }

    fn folder(&self) -> PathBuf {
        settings::cache_folder().join(self.folder_name())
    }

    fn commit(&self) -> Option<String> {
        let commit = match &self.pinned {
            Some((commit, _)) => commit.clone(),
            None => fs::read_to_string(self.folder().join("refs/main")).ok()?.trim().to_owned(),
        };
        is_plain(&commit).then_some(commit)
    }

    fn revision(&self) -> String {
        self.commit().unwrap_or_else(|| "main".into())
    }

    /// `area` is `snapshots`, or `.no_exist` for the files that the repository is known to lack.
    fn path(&self, area: &str, file: &str) -> PathBuf {
        self.folder().join(area).join(self.revision()).join(file)
    }

    /// Asks the hub about a file, and records the commit and an absence.
    fn describe(&self, file: &str) -> Result<Option<Pin>> {
        let (commit, pin) = self.client.describe(&self.name, &self.revision(), file)?;
        match (&commit, self.commit()) {
            (None, None) => bail!(client::NOT_FOUND),
            (Some(commit), None) => {
                // Renamed into place, so that another process never reads it half written.
                let draft = create_parent(self.folder().join("refs").join(format!(".main-{}", fastrand::u64(..))))?;
                fs::write(&draft, commit)?;
                fs::rename(&draft, draft.with_file_name("main"))?;
            }
            _ => {}
        }
        // A 404 without a commit may be a proxy's, and is not remembered.
        if pin.is_none() && commit.is_some() {
            fs::write(create_parent(self.path(".no_exist", file))?, "")?;
        }
        Ok(pin)
    }

    fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let pin = match &self.pinned {
            Some((_, pins)) => pins.get(file).cloned(),
            None if self.path(".no_exist", file).exists() => None,
            None => self.describe(file)?,
        };
        let Some(pin) = pin else { return Ok(None) };
        self.download(file, &pin)?;
        Ok(Some(self.path("snapshots", file)))
    }
}
