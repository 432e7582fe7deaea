//! The requests to the hub. Nothing else in this crate opens a connection to it.

use super::progress::{Download, OnDownload};
use super::settings;
use crate::generate::http;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use std::io::Read;
use std::sync::mpsc;
use std::time::Duration;
use ureq::http::{Method, Request};
use url::Url;

const CHUNK_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 10;
const MAX_LIST_BYTES: usize = 16 << 20;
const MAX_LIST_PAGES: usize = 100;
pub const NOT_FOUND: &str = "Hugging Face has no such repository, or it is private or gated (set HF_TOKEN)";

type Response = ureq::http::Response<ureq::Body>;

/// The size and hash that a file must have.
#[derive(Clone, Debug, Deserialize)]
pub struct Pin {
    pub bytes: u64,
    /// The SHA-256 of a large file, or the git hash of a small one.
    pub hash: String,
}

/// The hub could not be asked, as opposed to its having refused.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

#[derive(Default)]
pub struct Client {
    pub on_download: OnDownload,
}

impl Client {
    /// The commit that `revision` stands for, if the hub says, and the file's pin, if the file exists.
    pub fn describe(&self, repository: &str, revision: &str, file: &str) -> Result<(Option<String>, Option<Pin>)> {
        let mut url = settings::url(&format!("{repository}/resolve/{revision}/{file}"))?;
        let (mut commit, mut hash) = (None, None);
        for _ in 0..MAX_REDIRECTS {
            let response = self.send(Method::HEAD, &url, 0)?;
            let next = redirect(&url, &response)?;
            // A CDN's ETag looks like a hash, but is not that of the file.
            if is_hub(&url) {
                commit = commit.or(hash_header(&response, "x-repo-commit"));
                hash = hash.or(hash_header(&response, "x-linked-etag"));
                if next.is_none() {
                    hash = hash.or(hash_header(&response, "etag"));
                }
                if response.status() == 404 {
                    return Ok((commit, None));
                }
            }
            let size = match (header(&response, "x-linked-size"), next) {
                (Some(size), _) => Some(size),
                (None, Some(next)) => {
                    url = next;
                    continue;
                }
                (None, None) => header(&response, "content-length"),
            };
            ensure!(response.status() != 404, refusal(&response));
            let bytes = size.and_then(|size| size.parse().ok());
            let (bytes, hash) = bytes.zip(hash).context("the hub gives no size and hash for it")?;
            return Ok((commit, Some(Pin { bytes, hash })));
        }
        bail!("the hub redirects in a circle")
    }

    /// The names of all files in a repository.
    pub fn list(&self, repository: &str, revision: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Entry {
            path: String,
        }
        let mut url = settings::url(&format!("api/models/{repository}/tree/{revision}?recursive=true"))?;
        let (mut names, mut bytes) = (Vec::new(), 0);
        for _ in 0..MAX_LIST_PAGES {
            let response = self.get(url.clone(), 0)?;
            let next = next_page(&response).map(|next| url.join(next)).transpose()?;
            let (mut transfer, mut page) = (Transfer::new(response, 0), Vec::new());
            while let Some(chunk) = transfer.next_chunk()? {
                bytes += chunk.len();
                ensure!(bytes <= MAX_LIST_BYTES, "the hub's list of files does not end");
                page.extend(chunk);
            }
            let entries: Vec<Entry> = serde_json::from_slice(&page).context("the hub's list of files is not one")?;
            names.extend(entries.into_iter().map(|entry| entry.path));
            let Some(next) = next else { return Ok(names) };
            url = next;
        }
        bail!("the hub's list of files does not end")
    }

    pub fn transfer(&self, repository: &str, revision: &str, file: &str, from_byte: u64) -> Result<Transfer> {
        let url = settings::url(&format!("{repository}/resolve/{revision}/{file}"))?;
        Ok(Transfer::new(self.get(url, from_byte)?, from_byte))
    }

    fn get(&self, mut url: Url, from_byte: u64) -> Result<Response> {
        for _ in 0..MAX_REDIRECTS {
            let response = self.send(Method::GET, &url, from_byte)?;
            let Some(next) = redirect(&url, &response)? else {
                ensure!(response.status().is_success(), refusal(&response));
                return Ok(response);
            };
            url = next;
        }
        bail!("the hub redirects in a circle")
    }

    /// Tries again while the hub is busy. A redirect and a 404 are left to the caller.
    fn send(&self, method: Method, url: &Url, from_byte: u64) -> Result<Response> {
        let mut retries = 0;
        loop {
            let response = send_once(method.clone(), url, from_byte)?;
            let status = response.status().as_u16();
            if status < 400 || status == 404 {
                return Ok(response);
            }
            let pause = http::pause(retries, rate_limit_reset(&response).or(http::retry_after(response.headers())));
            let is_busy = matches!(status, 408 | 429 | 500 | 502..=504);
            ensure!(is_busy && http::is_worth_retrying(retries, pause), refusal(&response));
            self.on_download.report(Download::Waiting { pause });
            std::thread::sleep(pause);
            retries += 1;
        }
    }
}

fn send_once(method: Method, url: &Url, from_byte: u64) -> Result<Response> {
    ensure!(!settings::is_offline(), Unreachable("it is not downloaded, and HF_HUB_OFFLINE is set".into()));
    let mut request = Request::builder().method(method).uri(url.as_str()).header("Accept-Encoding", "identity");
    if from_byte > 0 {
        request = request.header("Range", format!("bytes={from_byte}-"));
    }
    if is_hub(url)
        && let Some(token) = settings::token()
    {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let request = request.body(()).context("the Hugging Face token has a character that cannot be sent")?;
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || drop(sender.send(http::client_config().build().new_agent().run(request))));
    let unreachable = |cause| Unreachable(format!("cannot reach {}: {cause}", url.origin().ascii_serialization()));
    Ok(receive(&answer).map_err(unreachable)?)
}

/// ureq can limit the time of a whole download, but not of a pause in it, so another thread does the reading.
fn receive<T, E: Into<anyhow::Error>>(results: &mpsc::Receiver<Result<T, E>>) -> Result<T> {
    let timeout = settings::timeout();
    let silence = |_| anyhow!("nothing came for {} s (HF_HUB_DOWNLOAD_TIMEOUT)", timeout.as_secs());
    results.recv_timeout(timeout).map_err(silence)?.map_err(Into::into)
}

/// Only the hub is shown the token, and believed about hashes. A mirror may redirect to the real one.
fn is_hub(url: &Url) -> bool {
    let mut hubs = settings::url("").into_iter().chain(Url::parse(settings::DEFAULT_ENDPOINT));
    hubs.any(|hub| hub.origin() == url.origin())
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn hash_header(response: &Response, name: &str) -> Option<String> {
    let text = header(response, name)?.trim_start_matches("W/").trim_matches('"');
    ([40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| text.to_owned())
}

fn redirect(url: &Url, response: &Response) -> Result<Option<Url>> {
    if !response.status().is_redirection() {
        return Ok(None);
    }
    Ok(Some(url.join(header(response, "location").context("the hub redirects to nowhere")?)?))
}

/// From `Link: <URL>; rel="next"`.
fn next_page(response: &Response) -> Option<&str> {
    let mut links = header(response, "link")?.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains(r#"rel="next""#)).map(|(url, _)| url)
}

/// From `RateLimit: "api";r=0;t=55`: no request remains for the next 55 seconds.
fn rate_limit_reset(response: &Response) -> Option<Duration> {
    let parameter = |name| {
        let mut parameters = header(response, "ratelimit")?.split(';').filter_map(|part| part.split_once('='));
        parameters.find(|(key, _)| key.trim() == name)?.1.trim().parse::<u32>().ok()
    };
    let seconds = u64::from(parameter("t")?);
    // The seconds are rounded down.
    (parameter("r")? == 0).then(|| Duration::from_secs(seconds + 1))
}

/// The hub's own words say, for example, whether a gated repository wants a login or an accepted licence.
fn refusal(response: &Response) -> String {
    let said = header(response, "x-error-message").map(|message| format!(": {message}")).unwrap_or_default();
    match (response.status().as_u16(), header(response, "x-error-code")) {
        (_, Some("GatedRepo")) => format!("it is gated; accept its terms on Hugging Face, and set HF_TOKEN{said}"),
        (401 | 403 | 404, None | Some("RepoNotFound")) => format!("{NOT_FOUND}{said}"),
        _ => format!("Hugging Face answered {}{said}", response.status()),
    }
}

/// The bytes of a download, from `start` on.
pub struct Transfer {
    pub start: u64,
    chunks: mpsc::Receiver<std::io::Result<Vec<u8>>>,
}

impl Transfer {
    fn new(response: Response, from_byte: u64) -> Self {
        // A server is free to ignore the range.
        let start = if response.status() == 206 { from_byte } else { 0 };
        let (mut body, (sender, chunks)) = (response.into_body().into_reader(), mpsc::sync_channel(16));
        std::thread::spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            while sender.send(body.read(&mut buffer).map(|length| buffer[..length].to_vec())).is_ok() {}
        });
        Self { start, chunks }
    }

    pub fn next_chunk(&mut self) -> Result<Option<Vec<u8>>> {
        let chunk = receive(&self.chunks).context("the download broke off")?;
        Ok((!chunk.is_empty()).then_some(chunk))
    }
}
