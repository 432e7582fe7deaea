//! A Hugging Face hub on loopback, with its CDN on another port, and each fault that the real ones have.
#![cfg(feature = "model")]

use candle_core::quantized::GgmlDType::{F16, Q4_0, Q8_0};
use serde_json::{Value, json};
use sha2::Digest;
use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

pub const MODEL: &str = "owner/model";
/// The name that [`MODEL`] had before it was renamed.
pub const OLD_NAME: &str = "former/model";
const COMMIT: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
const FILES_PER_PAGE: usize = 2;

/// What goes wrong with the download of one file.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Altered,
    Cut,
    Stalled,
    Silent,
    Endless,
    Status(u16),
}

#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, Vec<u8>>,
    pub fault: Option<(&'static str, Fault)>,
    /// The next requests get these, each a status and headers.
    pub refusals: VecDeque<&'static str>,
    /// The head of each request, in lower case.
    requests: Vec<String>,
    kept_open: Vec<TcpStream>,
    hub: String,
    cdn: String,
}

pub struct Hub {
    pub state: Arc<Mutex<State>>,
    pub home: tempfile::TempDir,
}

/// The command's messages if it fails, and the requests that it made.
pub type Outcome = (Result<(), String>, Vec<String>);

fn send_head(mut stream: &TcpStream, status_and_headers: &str, length: usize) -> std::io::Result<()> {
    let head = format!("HTTP/1.1 {status_and_headers}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
    stream.write_all(head.as_bytes())
}

impl State {
    fn answer(&mut self, stream: TcpStream) -> std::io::Result<()> {
        let head: Vec<_> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let request = head.join("\n").to_lowercase();
        self.requests.push(request.clone());
        let (method, path) = head[0].trim_end_matches(" HTTP/1.1").split_once(' ').unwrap();
        if let Some(refusal) = self.refusals.pop_front() {
            return send_head(&stream, refusal, 0);
        }
        if path.contains(OLD_NAME) {
            return send_head(&stream, &format!("307 Moved\r\nlocation: {}", path.replace(OLD_NAME, MODEL)), 0);
        }
        if path.starts_with("/api/") {
            return self.send_page(&stream, path);
        }
        let name = path.splitn(6, '/').last().unwrap();
        // A file that only one repository has is served as `REPOSITORY/FILE`.
        let own = format!("{}/{name}", path.split('/').nth(2).unwrap_or_default());
        let name = if self.files.contains_key(&own) { &own } else { name };
        let commit = format!("x-repo-commit: {COMMIT}");
        let Some(whole) = self.files.get(name) else { return send_head(&stream, &format!("404 No\r\n{commit}"), 0) };
        let is_cdn = self.cdn.ends_with(&stream.local_addr()?.to_string());
        let headers = if is_cdn {
            format!("etag: \"{}\"", "c".repeat(64))
        } else if name.ends_with(".json") {
            let git_hash = sha1::Sha1::digest([format!("blob {}\0", whole.len()).as_bytes(), whole].concat());
            format!("{commit}\r\netag: \"{git_hash:x}\"")
        } else {
            let facts =
                format!("x-linked-etag: \"{:x}\"\r\nx-linked-size: {}", sha2::Sha256::digest(whole), whole.len());
            return send_head(&stream, &format!("302 Found\r\nlocation: {}{path}\r\n{commit}\r\n{facts}", self.cdn), 0);
        };
        if method == "HEAD" {
            return send_head(&stream, &format!("200 OK\r\n{headers}"), whole.len());
        }
        let range =
            request.lines().find_map(|line| line.strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok());
        self.send_file(stream, name, range, &headers)
    }

    fn send_page(&self, mut stream: &TcpStream, path: &str) -> std::io::Result<()> {
        let (start, cursor) = path.split_once("&cursor=").unwrap_or((path, "0"));
        let first: usize = cursor.parse().unwrap();
        let page: Value =
            self.files.keys().skip(first).take(FILES_PER_PAGE).map(|path| json!({"path": path})).collect();
        let (page, next, mut head) = (page.to_string(), first + FILES_PER_PAGE, "200 OK".to_owned());
        if next < self.files.len() {
            head += &format!("\r\nlink: <{}{start}&cursor={next}>; rel=\"next\"", self.hub);
        }
        send_head(stream, &head, page.len())?;
        stream.write_all(page.as_bytes())
    }

    fn send_file(
        &mut self,
        mut stream: TcpStream,
        name: &str,
        from: Option<usize>,
        headers: &str,
    ) -> std::io::Result<()> {
        let mut body = self.files[name][from.unwrap_or(0)..].to_vec();
        let (mut status, mut length) = (if from.is_some() { 206 } else { 200 }, body.len());
        let fault = self.fault.filter(|(file, _)| *file == name).map(|(_, fault)| fault);
        match fault {
            Some(Fault::Altered) => body[length - 2] ^= 1,
            Some(Fault::Cut | Fault::Stalled) => body.truncate(length / 2),
            Some(Fault::Endless) => (body, length) = (body.repeat(3), usize::MAX / 2),
            Some(Fault::Status(code)) => status = code,
            Some(Fault::Silent) | None => {}
        }
        if matches!(fault, Some(Fault::Stalled | Fault::Silent | Fault::Endless)) {
            self.kept_open.push(stream.try_clone()?);
        }
        if fault == Some(Fault::Silent) {
            return Ok(());
        }
        send_head(&stream, &format!("{status} Status\r\nretry-after: 0\r\n{headers}"), length)?;
        stream.write_all(&body)
    }
}

impl Hub {
    /// Serves the tiny model as safetensors, and as GGUF in three quantisations.
    pub fn new() -> Self {
        let mut files = formwork::internals::tiny_files(formwork::internals::TINY_SEED).unwrap();
        for (name, kind) in [("m-Q8_0.gguf", Q8_0), ("small/m.q4_0.gguf", Q4_0), ("m-fp16.gguf", F16)] {
            files.insert(name.into(), formwork::internals::tiny_gguf(kind, &[]).unwrap());
        }
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [hub, cdn] = listeners.each_ref().map(|listener| format!("http://{}", listener.local_addr().unwrap()));
        let state = Arc::new(Mutex::new(State { files, hub, cdn, ..State::default() }));
        for listener in listeners {
            let state = Arc::clone(&state);
            std::thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    let _ = state.lock().unwrap().answer(stream);
                }
            });
        }
        Self { state, home: tempfile::tempdir().unwrap() }
    }

    /// Has none of the user's own settings, but what Windows needs to start a program.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_formwork"));
        let needed = std::env::vars_os().filter(|(name, _)| {
            let name = name.to_string_lossy().to_uppercase();
            name == "SYSTEMROOT" || name.starts_with("WINE")
        });
        command.args(arguments).env_clear().envs(needed);
        command.env("HOME", self.home.path()).env("USERPROFILE", self.home.path()).env("HF_HOME", self.home.path());
        command.env("HF_ENDPOINT", &self.state.lock().unwrap().hub);
        command
    }

    pub fn run(&self, arguments: &[&str], settings: &[(&str, &str)]) -> Outcome {
        let output = self.command(arguments).envs(settings.iter().copied()).output().unwrap();
        let result = output.status.success().then_some(()).ok_or_else(|| String::from_utf8(output.stderr).unwrap());
        (result, self.take_requests())
    }

    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    pub fn is_to_cdn(&self, request: &str) -> bool {
        let host = self.state.lock().unwrap().cdn.replace("http://", "host: ");
        request.lines().any(|line| line == host)
    }

    pub fn pull(&self, model: &str) -> Outcome {
        self.run(&["models", "pull", model], &[])
    }

    pub fn extract(&self, model: &str, settings: &[(&str, &str)]) -> Outcome {
        self.run(
            &["extract", "--no-cache", "--threads=1", "--schema=fine bool", "--text=yes", "--model", model],
            settings,
        )
    }

    /// Where a file of [`MODEL`] lies in the cache.
    pub fn cached(&self, file: &str) -> PathBuf {
        self.home.path().join("hub/models--owner--model/snapshots").join(COMMIT).join(file)
    }

    pub fn serve(&self, file: &str, bytes: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().files.insert(file.into(), bytes.into());
    }
}
