//! Files from a Hugging Face repository, through the standard cache.
//!
//! What is there, or is known to be absent, is never asked for again, so a downloaded model opens no connection.

mod client;
mod download;

pub use client::Pin;

use super::folder::Files;
use super::{CatalogueEntry, gguf};
use anyhow::{Context, Result, bail, ensure};
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Smaller files come without a word.
const ANNOUNCED_BYTES: u64 = 10_000_000;

pub struct Repository {
    name: String,
    /// A commit, and all of its files that matter.
    pinned: Option<(String, BTreeMap<String, Pin>)>,
    pub announce: bool,
    /// Whether files in the cache are checked against their pinned hashes, and not only their sizes.
    pub verify: bool,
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
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), pinned: None, announce: false, verify: false }
    }

    pub fn pinned(entry: &CatalogueEntry) -> Self {
        Self { pinned: Some((entry.revision.clone(), entry.files.clone())), ..Self::new(&entry.repository) }
    }

    fn folder(&self) -> PathBuf {
        let root =
            client::setting("HF_HUB_CACHE").map_or_else(|| hf_hub::Cache::from_env().path().clone(), PathBuf::from);
        root.join(hf_hub::Repo::model(self.name.clone()).folder_name())
    }

    fn commit(&self) -> Option<String> {
        let named = || Some(fs::read_to_string(self.folder().join("refs/main")).ok()?.trim().to_owned());
        self.pinned.as_ref().map(|(commit, _)| commit.clone()).or_else(named).filter(|commit| is_plain(commit))
    }

    fn revision(&self) -> String {
        self.commit().unwrap_or_else(|| "main".into())
    }

    /// `file` must be one of the model's own.
    pub fn identity(&self, file: &str) -> Result<String> {
        if self.commit().is_none() {
            self.describe(file)?;
        }
        Ok(format!("{}@{}", self.name, self.revision()))
    }

    fn place(&self, area: &str, file: &str) -> PathBuf {
        self.folder().join(area).join(self.revision()).join(file)
    }

    fn cached_names(&self) -> Vec<String> {
        let snapshot = self.place("snapshots", "");
        let name = |path: PathBuf| Some(path.strip_prefix(&snapshot).ok()?.to_str()?.replace('\\', "/"));
        files_in(&snapshot).filter_map(name).collect()
    }

    /// The names of the parts of the GGUF model of a quantisation, such as `Q4_K_M`.
    pub fn gguf_parts(&self, quantisation: &str) -> Result<Vec<String>> {
        if let Some(parts) = choose_gguf(&self.cached_names(), quantisation) {
            return Ok(parts);
        }
        let mut names = client::list(&self.name, &self.revision())?;
        names.retain(|name| name.ends_with(".gguf") && name.split('/').all(is_plain));
        ensure!(!names.is_empty(), "it has no GGUF files; leave out `:{quantisation}`");
        choose_gguf(&names, quantisation)
            .with_context(|| format!("it has no {quantisation} file, but only {}", names.join(", ")))
    }

    /// Asks the hub about a file, and records the commit and an absence.
    fn describe(&self, file: &str) -> Result<Option<Pin>> {
        let (commit, pin) = client::describe(&self.name, &self.revision(), file)?;
        match (&commit, self.commit()) {
            (None, None) => bail!("Hugging Face has no such repository, or it is private or gated (set HF_TOKEN)"),
            (Some(commit), None) => fs::write(create_parent(self.folder().join("refs/main"))?, commit)?,
            _ => {}
        }
        // A 404 without a commit may be a proxy's, and is not remembered.
        if pin.is_none() && commit.is_some() {
            fs::write(create_parent(self.place(".no_exist", file))?, "")?;
        }
        Ok(pin)
    }

    #[allow(clippy::print_stderr)]
    fn progress(&self, file: &str, bytes: u64) -> Result<ProgressBar> {
        if !self.announce || bytes < ANNOUNCED_BYTES {
            return Ok(ProgressBar::hidden());
        }
        eprintln!("Downloading {file} of {} ({}) to {}", self.name, DecimalBytes(bytes), self.folder().display());
        let style = ProgressStyle::with_template("{wide_bar} {decimal_bytes} at {decimal_bytes_per_sec}, {eta} left")?;
        Ok(ProgressBar::new(bytes).with_style(style))
    }

    fn fetch(&self, file: &str) -> Result<Option<PathBuf>> {
        let pin = match &self.pinned {
            Some((_, pins)) => pins.get(file).cloned(),
            None if self.place(".no_exist", file).exists() => None,
            None => self.describe(file)?,
        };
        let Some(pin) = pin else { return Ok(None) };
        let (blob, url_path) =
            (Path::new("blobs").join(&pin.hash), format!("{}/resolve/{}/{file}", self.name, self.revision()));
        let check_start = |start: &[u8]| if file.ends_with(".gguf") { gguf::check_start(start) } else { Ok(()) };
        download::download(
            &url_path,
            &pin,
            &self.folder().join(&blob),
            || self.progress(file, pin.bytes),
            check_start,
        )?;

        let link = create_parent(self.place("snapshots", file))?;
        if self.existing(file).is_none() {
            let _ = fs::remove_file(&link);
            #[cfg(unix)]
            let linked =
                std::os::unix::fs::symlink(Path::new(&"../".repeat(2 + file.matches('/').count())).join(blob), &link);
            #[cfg(not(unix))]
            let linked = fs::rename(self.folder().join(blob), &link);
            // Another run may have got there first.
            linked.or_else(|error| if link.exists() { Ok(()) } else { Err(error) })?;
        }
        Ok(Some(link))
    }

    /// Removes the model of one quantisation, or else the safetensors model, and returns the bytes freed.
    /// Other revisions, and all that they share with it, stay.
    pub fn remove(&self, quantisation: Option<&str>) -> Result<u64> {
        let (folder, mut names) = (self.folder(), self.cached_names());
        match quantisation {
            Some(quantisation) => names = choose_gguf(&names, quantisation).unwrap_or_default(),
            None => names.retain(|name| !name.ends_with(".gguf")),
        }
        let links: Vec<_> = names
            .iter()
            .map(|name| self.place("snapshots", name))
            .filter(|link| link.symlink_metadata().is_ok())
            .collect();
        let is_last = files_in(&folder.join("snapshots")).count() == links.len();
        ensure!(folder.exists() && (!links.is_empty() || (is_last && quantisation.is_none())), "it is not downloaded");
        let size =
            || files_in(&folder).filter_map(|path| path.symlink_metadata().ok()).map(|file| file.len()).sum::<u64>();
        let before = size();
        let blob_of = |link: &PathBuf| Some(folder.join("blobs").join(link.read_link().ok()?.file_name()?));
        let blobs: HashSet<_> = links.iter().filter_map(blob_of).collect();
        // A partial download has no name yet, so any that could be another model's stays.
        let is_others = |blob: PathBuf| !blobs.contains(&blob) && (quantisation.is_some() || starts_as_gguf(&blob));
        if is_last && (links.is_empty() || !files_in(&folder.join("blobs")).any(is_others)) {
            fs::remove_dir_all(&folder)?;
            return Ok(before);
        }
        links.iter().try_for_each(fs::remove_file)?;
        let in_use = files_in(&folder.join("snapshots")).filter_map(|link| blob_of(&link)).collect();
        blobs.difference(&in_use).filter(|blob| blob.exists()).try_for_each(fs::remove_file)?;
        Ok(before - size())
    }
}

fn starts_as_gguf(path: &Path) -> bool {
    let mut start = [0; 4];
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && &start == b"GGUF"
}

/// The shortest name that ends in the quantisation. `UD-Q6_K` is another quantisation than `Q6_K`.
fn choose_gguf(names: &[String], quantisation: &str) -> Option<Vec<String>> {
    let is_wanted = |name: &&String| {
        let first = gguf::parts(name).swap_remove(0).to_lowercase().replace("fp16", "f16");
        let stem = first.split("-00001-of-").next().unwrap_or_default().trim_end_matches(".gguf");
        let before = stem.strip_suffix(&quantisation.to_lowercase().replace("fp16", "f16"));
        name.ends_with(".gguf")
            && !first.contains("mmproj")
            && before.is_some_and(|before| {
                let mut words = before.rsplit(['-', '.', '_', '/']);
                words.next() == Some("") && words.next() != Some("ud")
            })
    };
    names.iter().filter(is_wanted).min_by_key(|name| (name.len(), *name)).map(|name| gguf::parts(name))
}

impl Files for Repository {
    fn existing(&self, file: &str) -> Option<PathBuf> {
        let path = self.place("snapshots", file);
        let bytes = path.metadata().ok()?.len();
        let Some((_, pins)) = &self.pinned else { return Some(path) };
        pins.get(file).filter(|pin| pin.bytes == bytes && (!self.verify || pin.matches(&path).unwrap_or(false)))?;
        Some(path)
    }

    fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        self.existing(file)
            .map_or_else(|| self.fetch(file).with_context(|| format!("cannot get {file}")), |path| Ok(Some(path)))
    }
}
