//! Files from a Hugging Face repository, through the standard cache.
//!
//! A file enters the cache only once it is whole and matches its hash. What is there, or is known
//! to be absent, is never asked for again, so a downloaded model opens no connection.

use super::folder::Files;
use anyhow::{Context, Result, bail, ensure};
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};
use ureq::tls::{RootCerts, TlsConfig};

const PATIENCE: Duration = Duration::from_secs(60);
/// Smaller files come without a word.
const ANNOUNCED_BYTES: u64 = 10_000_000;

pub struct Repository {
    name: String,
    pinned: Option<String>,
    announce: bool,
    cache: hf_hub::Cache,
}

/// What the hub says of a file before it is fetched.
struct Listing {
    commit: String,
    /// The SHA-256 of a large file, or the git hash of a small one.
    hash: Option<String>,
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl Repository {
    pub fn new(name: &str, pinned: Option<String>, announce: bool) -> Self {
        Self { name: name.to_owned(), pinned, announce, cache: hf_hub::Cache::from_env() }
    }

    fn folder(&self) -> PathBuf {
        let root = setting("HF_HUB_CACHE").map_or_else(|| self.cache.path().clone(), PathBuf::from);
        root.join(hf_hub::Repo::model(self.name.clone()).folder_name())
    }

    fn commit(&self) -> Option<String> {
        self.pinned
            .clone()
            .or_else(|| Some(fs::read_to_string(self.folder().join("refs/main")).ok()?.trim().to_owned()))
    }

    pub fn identity(&self) -> Result<String> {
        let commit = self.commit().map_or_else(|| Ok::<_, anyhow::Error>(self.list("config.json")?.commit), Ok)?;
        Ok(format!("{}@{commit}", self.name))
    }

    fn place(&self, area: &str, commit: &str, file: &str) -> PathBuf {
        self.folder().join(area).join(commit).join(file)
    }

    pub fn cached(&self, file: &str) -> Option<PathBuf> {
        Some(self.place("snapshots", &self.commit()?, file)).filter(|path| path.exists())
    }

    fn call(&self, method: &str, file: &str, follow: bool) -> Result<ureq::http::Response<ureq::Body>> {
        let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let url = format!(
            "{}/{}/resolve/{}/{file}",
            endpoint.trim_end_matches('/'),
            self.name,
            self.commit().as_deref().unwrap_or("main")
        );
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .http_status_as_error(false)
            .max_redirects(if follow { 10 } else { 0 })
            .redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(PATIENCE))
            .timeout_send_request(Some(PATIENCE));
        let mut request = ureq::http::Request::builder().method(method).uri(&url).header("Accept-Encoding", "identity");
        if let Some(token) = setting("HF_TOKEN").or_else(|| self.cache.token()) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        config.build().new_agent().run(request.body(())?).with_context(|| format!("cannot reach {endpoint}"))
    }

    fn list(&self, file: &str) -> Result<Listing> {
        // Unredirected, because only the hub's own answer names the commit and the hash.
        let response = self.call("HEAD", file, false)?;
        let header = |name: &str| {
            Some(response.headers().get(name)?.to_str().ok()?.trim_start_matches("W/").trim_matches('"').to_owned())
        };
        let is_hash = |text: &String| text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let commit = header("x-repo-commit").filter(is_hash).or_else(|| self.commit());
        match (response.status().as_u16(), commit) {
            (200..=399, Some(commit)) => {
                let hash = header("x-linked-etag").or_else(|| header("etag")).filter(is_hash);
                Ok(Listing { commit, hash: Some(hash.with_context(|| format!("the hub gives no hash for {file}"))?) })
            }
            (404, Some(commit)) => Ok(Listing { commit, hash: None }),
            (401 | 403 | 404, _) => {
                bail!("Hugging Face has no such repository, or it is private or gated (set HF_TOKEN)")
            }
            _ => bail!("Hugging Face answered {} for {file}", response.status()),
        }
    }

    #[allow(clippy::print_stderr)]
    fn download(&self, file: &str, hash: &str) -> Result<PathBuf> {
        let mut response = self.call("GET", file, true)?;
        ensure!(response.status() == 200, "Hugging Face answered {} for {file}", response.status());
        let bytes = response.body().content_length().unwrap_or(0);
        let mut bar = ProgressBar::hidden();
        if self.announce && bytes >= ANNOUNCED_BYTES {
            eprintln!("Downloading {file} of {} ({}) to {}", self.name, DecimalBytes(bytes), self.folder().display());
            bar = ProgressBar::new(bytes).with_style(ProgressStyle::with_template(
                "{wide_bar} {decimal_bytes} at {decimal_bytes_per_sec}, {eta} left",
            )?);
        }
        let blobs = self.folder().join("blobs");
        fs::create_dir_all(&blobs)?;
        let (mut partial, mut sum) =
            (tempfile::Builder::new().suffix(".incomplete").tempfile_in(&blobs)?, Sha256::new());
        let (mut body, mut buffer) = (bar.wrap_read(response.body_mut().as_reader()), vec![0; 1 << 20]);
        while let length @ 1.. = body.read(&mut buffer).with_context(|| format!("the download of {file} broke off"))? {
            sum.update(&buffer[..length]);
            partial.write_all(&buffer[..length])?;
        }
        bar.finish_and_clear();
        ensure!(
            hash.len() != 64 || format!("{:x}", sum.finalize()) == hash,
            "the download of {file} does not match its hash"
        );
        if file.ends_with(".json") {
            serde_json::from_slice::<serde::de::IgnoredAny>(&fs::read(&partial)?)
                .with_context(|| format!("the download of {file} is not JSON"))?;
        }
        partial.as_file().sync_all()?;
        partial.persist(blobs.join(hash))?;
        Ok(blobs.join(hash))
    }
}

fn create_parent(path: PathBuf) -> Result<PathBuf> {
    fs::create_dir_all(path.parent().context("a cache path has a parent")?)?;
    Ok(path)
}

impl Files for Repository {
    fn existing(&self, file: &str) -> Option<PathBuf> {
        self.cached(file)
    }

    fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        let known_absent = self.commit().is_some_and(|commit| self.place(".no_exist", &commit, file).exists());
        if self.cached(file).is_some() || known_absent {
            return Ok(self.cached(file));
        }
        let offline =
            setting("HF_HUB_OFFLINE").is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()));
        ensure!(!offline, "{file} is not downloaded, and HF_HUB_OFFLINE is set");
        let Listing { commit, hash } = self.list(file)?;
        if self.commit().is_none() {
            fs::write(create_parent(self.folder().join("refs/main"))?, &commit)?;
        }
        let Some(hash) = hash else {
            fs::write(create_parent(self.place(".no_exist", &commit, file))?, "")?;
            return Ok(None);
        };
        let (blob, link) = (self.download(file, &hash)?, create_parent(self.place("snapshots", &commit, file))?);
        #[cfg(unix)]
        let linked =
            std::os::unix::fs::symlink(std::path::Path::new("../..").join(blob.strip_prefix(self.folder())?), &link);
        #[cfg(not(unix))]
        let linked = fs::rename(blob, &link);
        // Another run may have got there first.
        linked.or_else(|error| if link.exists() { Ok(()) } else { Err(error) })?;
        Ok(Some(link))
    }
}
