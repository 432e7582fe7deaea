//! The requests to the hub. Nothing else in this crate opens a connection to it.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use std::io::Read;
use std::sync::mpsc;
use std::time::Duration;
use ureq::http::{Request, Response};
use ureq::tls::{RootCerts, TlsConfig};

const PATIENCE_SECONDS: u64 = 60;
const CHUNK_BYTES: usize = 1 << 20;

/// What a file must be.
#[derive(Clone, Debug, Deserialize)]
pub struct Pin {
    pub bytes: u64,
    /// The SHA-256 of a large file, or the git hash of a small one.
    pub hash: String,
}

/// The bytes of a download, from `start` on.
pub struct Transfer {
    pub start: u64,
    chunks: mpsc::Receiver<std::io::Result<Vec<u8>>>,
}

pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn patience() -> Duration {
    Duration::from_secs(
        setting("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok()).unwrap_or(PATIENCE_SECONDS),
    )
}

fn stalled(_: mpsc::RecvTimeoutError) -> anyhow::Error {
    anyhow!("nothing came for {} s (HF_HUB_DOWNLOAD_TIMEOUT)", patience().as_secs())
}

/// ureq can limit the time of a whole download, but not of a pause in it, so a thread does the waiting.
fn call(method: &str, path: &str, from_byte: u64, redirects: u32) -> Result<Response<ureq::Body>> {
    let offline =
        setting("HF_HUB_OFFLINE").is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()));
    ensure!(!offline, "it is not downloaded, and HF_HUB_OFFLINE is set");
    let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    let config = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .http_status_as_error(false)
        .max_redirects(redirects)
        .redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost);
    let url = format!("{}/{path}", endpoint.trim_end_matches('/'));
    let mut request = Request::builder().method(method).uri(url).header("Accept-Encoding", "identity");
    if from_byte > 0 {
        request = request.header("Range", format!("bytes={from_byte}-"));
    }
    if let Some(token) = setting("HF_TOKEN").or_else(|| hf_hub::Cache::from_env().token()) {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let (request, (sender, answer)) = (request.body(())?, mpsc::channel());
    std::thread::spawn(move || sender.send(config.build().new_agent().run(request)));
    let response = answer.recv_timeout(patience()).map_err(stalled).and_then(|response| Ok(response?));
    let response = response.with_context(|| format!("cannot reach {endpoint}"))?;
    match response.status().as_u16() {
        200..=399 => Ok(response),
        // Only the hub's own answer about a file names a commit.
        404 if response.headers().contains_key("x-repo-commit") || method == "HEAD" => Ok(response),
        401 | 403 | 404 => bail!("Hugging Face has no such repository, or it is private or gated (set HF_TOKEN)"),
        _ => bail!("Hugging Face answered {}", response.status()),
    }
}

/// The commit that `revision` stands for, if the hub says, and the file in it, if there is one.
pub fn describe(repository: &str, revision: &str, file: &str) -> Result<(Option<String>, Option<Pin>)> {
    // Only the hub's own answer names the commit and the hash, so a large file's redirect is not followed.
    let path = format!("{repository}/resolve/{revision}/{file}");
    let mut response = call("HEAD", &path, 0, 0)?;
    let header = |response: &Response<_>, names: &[&str]| {
        let value = names.iter().find_map(|&name| response.headers().get(name))?;
        Some(value.to_str().ok()?.trim_start_matches("W/").trim_matches('"').to_owned())
    };
    if response.status().is_redirection() && !response.headers().contains_key("x-linked-size") {
        response = call("HEAD", &path, 0, 10)?;
    }
    let is_hash = |text: &String| [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let commit = header(&response, &["x-repo-commit"]).filter(is_hash);
    if response.status() == 404 {
        return Ok((commit, None));
    }
    let bytes = header(&response, &["x-linked-size", "content-length"]).and_then(|bytes| bytes.parse().ok());
    let hash = header(&response, &["x-linked-etag", "etag"]).filter(is_hash);
    let (bytes, hash) = bytes.zip(hash).context("the hub gives no size and hash for it")?;
    Ok((commit, Some(Pin { bytes, hash })))
}

/// The names of all files in a repository.
pub fn list(repository: &str, revision: &str) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Entry {
        path: String,
    }
    let mut transfer = Transfer::start(&format!("api/models/{repository}/tree/{revision}?recursive=true"), 0)?;
    let mut text = Vec::new();
    while let Some(chunk) = transfer.next_chunk()? {
        text.extend(chunk);
        ensure!(text.len() <= 16 * CHUNK_BYTES, "the hub's list of files does not end");
    }
    let entries: Vec<Entry> = serde_json::from_slice(&text).context("the hub's list of files is not one")?;
    Ok(entries.into_iter().map(|entry| entry.path).collect())
}

impl Transfer {
    pub fn start(path: &str, from_byte: u64) -> Result<Self> {
        let response = call("GET", path, from_byte, 10)?;
        ensure!(response.status().is_success(), "Hugging Face answered {}", response.status());
        let start = if response.status() == 206 { from_byte } else { 0 };
        let (mut body, (sender, chunks)) = (response.into_body().into_reader(), mpsc::sync_channel(16));
        std::thread::spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            while sender.send(body.read(&mut buffer).map(|length| buffer[..length].to_vec())).is_ok() {}
        });
        Ok(Self { start, chunks })
    }

    pub fn next_chunk(&mut self) -> Result<Option<Vec<u8>>> {
        let chunk = self.chunks.recv_timeout(patience()).map_err(stalled).and_then(|chunk| Ok(chunk?));
        Ok(Some(chunk.context("the download broke off")?).filter(|chunk| !chunk.is_empty()))
    }
}
