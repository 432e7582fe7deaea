//! Downloads from a mock hub on loopback, with each fault that a real one has.
#![cfg(all(feature = "model", unix))]

use serde_json::json;
use sha2::Digest;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

const MODEL: &str = "owner/model";
const WEIGHTS: &str = "model.safetensors";

/// What goes wrong with the download of one file.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Altered,
    Cut,
    Stalled,
    Silent,
    Endless,
    Status(u16),
}

#[derive(Default)]
struct State {
    files: BTreeMap<String, Vec<u8>>,
    fault: Option<(&'static str, Fault)>,
    /// The head of each request, in lower case.
    requests: Vec<String>,
    kept_open: Vec<TcpStream>,
}

struct Hub {
    state: Arc<Mutex<State>>,
    address: String,
    home: tempfile::TempDir,
}

impl State {
    fn answer(&mut self, mut stream: TcpStream) -> std::io::Result<()> {
        let head: Vec<_> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        self.requests.push(head.join("\n").to_lowercase());
        let (method, path) = head[0].trim_end_matches(" HTTP/1.1").split_once(' ').unwrap();
        let name = path.splitn(6, '/').last().unwrap();
        let listing =
            json!(self.files.keys().map(|path| json!({"path": path})).collect::<Vec<_>>()).to_string().into_bytes();
        let commit = format!("connection: close\r\nx-repo-commit: {}", "a".repeat(40));
        let Some(whole) = self.files.get(name).or(path.starts_with("/api/").then_some(&listing)) else {
            return write!(stream, "HTTP/1.1 404 No\r\n{commit}\r\ncontent-length: 0\r\n\r\n");
        };
        if method == "HEAD" {
            let git_hash = sha1::Sha1::digest([format!("blob {}\0", whole.len()).as_bytes(), whole].concat());
            let facts = match name.ends_with(".json") {
                true => format!("200 OK\r\netag: \"{git_hash:x}\"\r\ncontent-length"),
                false => format!(
                    "302 Found\r\nlocation: {path}\r\nx-linked-etag: \"{:x}\"\r\nx-linked-size",
                    sha2::Sha256::digest(whole)
                ),
            };
            return write!(stream, "HTTP/1.1 {facts}: {}\r\n{commit}\r\n\r\n", whole.len());
        }
        let range = head
            .iter()
            .find_map(|line| line.to_lowercase().strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok());
        let mut body = whole[range.unwrap_or(0)..].to_vec();
        let (mut status, mut length) = (if range.is_some() { 206 } else { 200 }, body.len());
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
        write!(stream, "HTTP/1.1 {status} Status\r\n{commit}\r\ncontent-length: {length}\r\n\r\n")?;
        stream.write_all(&body)
    }
}

impl Hub {
    /// Serves the tiny model as safetensors, and as GGUF in three quantisations.
    fn new() -> Self {
        let (listener, home) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let mut files = formwork::internals::tiny_files(formwork::internals::TINY_SEED).unwrap();
        let gguf = |kind| formwork::internals::tiny_gguf(kind, &[]).unwrap();
        use candle_core::quantized::GgmlDType::{F16, Q4_0, Q8_0};
        files.extend(
            [("m-Q8_0.gguf", Q8_0), ("small/m.q4_0.gguf", Q4_0), ("m-fp16.gguf", F16)]
                .map(|(name, kind)| (name.into(), gguf(kind))),
        );
        let state = Arc::new(Mutex::new(State { files, ..State::default() }));
        let (address, shared) = (format!("http://{}", listener.local_addr().unwrap()), Arc::clone(&state));
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| drop(shared.lock().unwrap().answer(stream)))
        });
        Self { state, address, home }
    }

    /// The command's messages if it fails, and the requests that it made.
    fn run(&self, arguments: &[&str], settings: &[(&str, &str)]) -> (Result<(), String>, Vec<String>) {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_formwork"));
        command.args(arguments).env_clear().env("HF_HOME", self.home.path()).env("HF_ENDPOINT", &self.address);
        let output = command.envs(settings.iter().copied()).output().unwrap();
        let result = output.status.success().then_some(()).ok_or_else(|| String::from_utf8(output.stderr).unwrap());
        (result, std::mem::take(&mut self.state.lock().unwrap().requests))
    }

    fn pull(&self, model: &str) -> (Result<(), String>, Vec<String>) {
        self.run(&["models", "pull", model], &[])
    }

    fn extract(&self, model: &str, settings: &[(&str, &str)]) -> (Result<(), String>, Vec<String>) {
        let document = self.home.path().join("document.txt");
        std::fs::write(&document, "yes").unwrap();
        let arguments = ["extract", "--no-cache", "--threads=1", "--schema=fine bool", "--model", model];
        self.run(&[&arguments[..], &[document.to_str().unwrap()]].concat(), settings)
    }

    fn cached(&self, file: &str) -> PathBuf {
        self.home.path().join("hub/models--owner--model/snapshots").join("a".repeat(40)).join(file)
    }

    fn serve(&self, file: &str, bytes: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().files.insert(file.into(), bytes.into());
    }
}

#[test]
fn a_downloaded_model_runs_without_a_connection() {
    let hub = Hub::new();
    for model in [MODEL, "owner/model:q8_0", "owner/model:Q4_0", "owner/model:F16"] {
        let (result, requests) = hub.extract(model, &[("HF_HUB_OFFLINE", "1")]);
        assert!(result.unwrap_err().contains("HF_HUB_OFFLINE") && requests.is_empty());
        let (result, requests) = hub.run(&["models", "pull", model], &[("HF_TOKEN", "secret")]);
        assert_eq!(result, Ok(()));
        assert!(
            requests.iter().all(|head| head.contains("owner/model/") && head.contains("authorization: bearer secret"))
        );
        assert_eq!(hub.extract(model, &[]), (Ok(()), Vec::new()));
    }
    assert!(hub.pull("owner/model:Q6_K").0.unwrap_err().contains("no Q6_K file, but only m-Q8_0.gguf"));
}

#[test]
fn a_broken_download_is_not_kept_and_the_next_one_succeeds() {
    let faults = [
        (Fault::Altered, "does not match its hash"),
        (Fault::Endless, "does not match its hash"),
        (Fault::Cut, "broke off"),
        (Fault::Stalled, "nothing came for 1 s"),
        (Fault::Silent, "nothing came for 1 s"),
        (Fault::Status(500), "answered 500"),
        (Fault::Status(401), "set HF_TOKEN"),
    ];
    for (file, (fault, cause)) in faults.map(|fault| (WEIGHTS, fault)).into_iter().chain([("config.json", faults[0])]) {
        let hub = Hub::new();
        hub.state.lock().unwrap().fault = Some((file, fault));
        let patience = if cause.starts_with("nothing") { "1" } else { "60" };
        let errors = hub.run(&["models", "pull", MODEL], &[("HF_HUB_DOWNLOAD_TIMEOUT", patience)]).0.unwrap_err();
        assert!(errors.contains(cause) && !hub.cached(file).exists(), "{errors}");
        hub.state.lock().unwrap().fault = None;
        let (result, requests) = hub.pull(MODEL);
        assert_eq!(result, Ok(()));
        assert_eq!(requests.concat().contains("range: bytes="), matches!(fault, Fault::Cut | Fault::Stalled));
        assert_eq!(std::fs::read(hub.cached(file)).unwrap(), hub.state.lock().unwrap().files[file]);
    }
}

#[test]
fn the_hub_cannot_change_a_model_of_the_catalogue() {
    let errors = Hub::new().pull("smollm2-135m").0.unwrap_err();
    assert!(errors.contains("config.json") && errors.contains("does not match its hash"), "{errors}");
}

#[test]
fn an_unknown_architecture_is_refused_before_its_weights_come() {
    let hub = Hub::new();
    hub.serve("config.json", r#"{"model_type": "mamba"}"#);
    let (result, requests) = hub.pull(MODEL);
    assert!(result.unwrap_err().contains("its architecture is mamba") && !requests.concat().contains(WEIGHTS));

    let architecture = [("general.architecture", "mamba")];
    hub.serve(
        "m-Q8_0.gguf",
        formwork::internals::tiny_gguf(candle_core::quantized::GgmlDType::Q8_0, &architecture).unwrap(),
    );
    hub.state.lock().unwrap().fault = Some(("m-Q8_0.gguf", Fault::Stalled));
    assert!(hub.pull("owner/model:Q8_0").0.unwrap_err().contains("its architecture is mamba"));
}

#[test]
fn remove_deletes_only_what_it_names() {
    let hub = Hub::new();
    let remove = |model: &str| hub.run(&["models", "remove", model], &[]).0;
    for model in [MODEL, "owner/model:Q8_0", "owner/model:Q4_0", "owner/model-2"] {
        hub.pull(model).0.unwrap();
    }
    // Another tool's revision, which shares a file.
    let shared = hub.cached("../other/config.json");
    std::fs::create_dir(shared.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(hub.cached("config.json").read_link().unwrap(), &shared).unwrap();

    assert!(remove(hub.home.path().to_str().unwrap()).unwrap_err().contains("not a download"));
    assert!(remove("owner/model:F16").unwrap_err().contains("not downloaded"));
    assert!(remove("owner/..").is_err());
    let blobs = ["m-Q8_0.gguf", WEIGHTS].map(|file| hub.cached(file).canonicalize().unwrap());
    remove("owner/model:Q8_0").unwrap();
    assert_eq!(blobs.each_ref().map(|blob| blob.exists()), [false, true]);
    remove(MODEL).unwrap();
    assert!(!blobs[1].exists() && shared.exists());
    for model in ["owner/model:Q4_0", "owner/model-2"] {
        assert_eq!(hub.extract(model, &[]), (Ok(()), Vec::new()));
    }
    remove("owner/model-2").unwrap();
    assert!(!hub.home.path().join("hub/models--owner--model-2").exists());
}

#[test]
fn a_quantisation_is_never_taken_for_another() {
    let hub = Hub::new();
    let remove = |model: &str| hub.run(&["models", "remove", model], &[]).0;
    hub.state.lock().unwrap().fault = Some(("m-fp16.gguf", Fault::Cut));
    hub.pull("owner/model:F16").0.unwrap_err();
    assert!(remove("owner/model:Q8_0").unwrap_err().contains("not downloaded"));

    let bytes = hub.state.lock().unwrap().files["m-Q8_0.gguf"].clone();
    hub.serve("m-UD-Q6_K.gguf", bytes);
    hub.pull("owner/model:UD-Q6_K").0.unwrap();
    assert!(remove("owner/model:Q6_K").unwrap_err().contains("not downloaded"));
    assert!(hub.extract("owner/model:Q6_K", &[]).0.unwrap_err().contains("no Q6_K file"));
    remove("owner/model:UD-Q6_K").unwrap();

    hub.state.lock().unwrap().fault = None;
    assert!(hub.pull("owner/model:F16").1.concat().contains("range: bytes="));
}
