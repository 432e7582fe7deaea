//! Runs the binary in a folder of its own.
#![allow(dead_code)]

use serde_json::Value;
use std::process::{Command, Stdio};

pub const FLAG: &str = "urgent bool";

/// For the library in a test's own process, which must download nothing.
#[cfg(feature = "documents")]
pub fn without_ocr() -> formwork::document::ReadOptions {
    formwork::document::ReadOptions { ocr: Some("no-models".into()), ..Default::default() }
}

pub struct Folder(tempfile::TempDir);

pub struct Run {
    pub status: i32,
    pub out: String,
    pub errors: String,
}

impl Folder {
    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in files {
            std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(folder.path().join(name), bytes).unwrap();
        }
        Self(folder)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_formwork"));
        command.args(arguments).current_dir(&self.0).env("FORMWORK_CACHE", self.0.path().join(".cache"));
        command.env("HF_HOME", self.0.path().join(".hub")).env_remove("HF_HUB_CACHE").env("HF_HUB_OFFLINE", "1");
        command.env_remove("FORMWORK_OCR");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        let output = self.command(arguments).stdin(Stdio::null()).output().unwrap();
        Run {
            status: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            errors: String::from_utf8(output.stderr).unwrap(),
        }
    }

    pub fn extract(&self, arguments: &[&str]) -> Run {
        self.run(&[&["extract", "--model", "tiny", "--schema", FLAG], arguments].concat())
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }
}

impl Run {
    /// One member of each result line.
    pub fn column(&self, pointer: &str) -> Value {
        self.out
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap().pointer(pointer).cloned().unwrap_or_default())
            .collect()
    }
}
