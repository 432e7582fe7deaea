//! The environment variables of Python's `huggingface_hub`, so that both share one cache and one login.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::Duration;
use url::Url;

pub const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT_SECONDS: u64 = 60;

fn text(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    text(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}

/// Expands a leading `~`, which a shell leaves alone in quotes and in `.env` files.
fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(name).filter(|value| !value.is_empty())?);
    Some(path.strip_prefix("~").map_or_else(|_| path.clone(), in_home))
}

fn in_home(path: &Path) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(path)
}

/// It lies in `~/.cache` on Windows and macOS too.
fn hf_home() -> PathBuf {
    let caches = || path("XDG_CACHE_HOME").unwrap_or_else(|| in_home(Path::new(".cache")));
    path("HF_HOME").unwrap_or_else(|| caches().join("huggingface"))
}

pub fn cache_folder() -> PathBuf {
    path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).unwrap_or_else(|| hf_home().join("hub"))
}

pub fn token() -> Option<String> {
    if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return None;
    }
    let stored = || {
        let token = std::fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or_else(|| hf_home().join("token"))).ok()?;
        Some(token.trim().to_owned()).filter(|token| !token.is_empty())
    };
    text("HF_TOKEN").or_else(|| text("HUGGING_FACE_HUB_TOKEN")).or_else(stored)
}

pub fn is_offline() -> bool {
    is_on("HF_HUB_OFFLINE")
}

/// The URL of a path on the hub.
pub fn url(path: &str) -> Result<Url> {
    let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.into());
    Url::parse(&format!("{}/{path}", endpoint.trim_end_matches('/'))).context("HF_ENDPOINT is not a URL")
}

/// How long a connection may stay silent.
pub fn timeout() -> Duration {
    let seconds = text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    Duration::from_secs(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS))
}
