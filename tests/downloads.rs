//! Downloads from a mock hub on loopback.
#![cfg(feature = "model")]

use sha2::{Digest, Sha256};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

const CONFIG: &str = r#"{"model_type": "mamba"}"#;

/// Serves `body` for every file, under the hash and length of [`CONFIG`], and lists the requests.
fn serve(body: &'static str) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (address, seen) = (format!("http://{}", listener.local_addr().unwrap()), Arc::clone(&requests));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            seen.lock().unwrap().push(head[0].clone());
            let (commit, hash, length) = ("a".repeat(40), Sha256::digest(CONFIG), CONFIG.len());
            let body = if head[0].starts_with("GET") { body } else { "" };
            write!(stream, "HTTP/1.1 200 OK\r\nx-repo-commit: {commit}\r\netag: \"{hash:x}\"\r\ncontent-length: {length}\r\n\r\n{body}").unwrap();
        }
    });
    (address, requests)
}

#[test]
fn a_bad_download_is_not_kept_and_a_good_one_is_not_repeated() {
    let home = tempfile::tempdir().unwrap();
    let pull = |body| {
        let (address, requests) = serve(body);
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_formwork"));
        command
            .args(["models", "pull", "owner/model"])
            .env_clear()
            .env("HF_HOME", home.path())
            .env("HF_ENDPOINT", address);
        (String::from_utf8(command.output().unwrap().stderr).unwrap(), requests.lock().unwrap().len())
    };
    assert!(pull(r#"{"model_type": "llama"}"#).0.contains("does not match its hash"));
    assert!(pull(r#"{"model"#).0.contains("broke off"));
    for expected_requests in [2, 0] {
        let (errors, requests) = pull(CONFIG);
        assert!(errors.contains("its architecture is mamba") && requests == expected_requests, "{requests}: {errors}");
    }
}
