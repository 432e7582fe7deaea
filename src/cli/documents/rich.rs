//! The text of a file that is one document.
//!
//! A format's parser runs in a process of its own, so a crash, a hang or a bomb costs one document and not the batch.

use super::{html, mail, pdf};
use crate::cli::Status;
use crate::cli::inputs::{Input, Layout, LineFeeds, MAX_DOCUMENT_BYTES};
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use std::io::{Cursor, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

const MAX_MEMORY_BYTES: u64 = 2 << 30;
const PARSER_FAILED: &str = "the file is damaged, or needs more than 2 GB to read";

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Content {
    pub text: String,
    pub unread: Vec<String>,
}

pub fn read(input: &Input, timeout_seconds: u64) -> Result<Content> {
    let bytes = formwork::read_bytes(input.open()?, MAX_DOCUMENT_BYTES)?;
    // A PDF that comes down a pipe has no name, and may well be all ASCII.
    let layout = if bytes.starts_with(b"%PDF-") { Layout::Pdf } else { input.layout };
    if layout == Layout::Text {
        return Ok(Content { text: plain(&bytes)?, unread: Vec::new() });
    }
    let mut parser = Command::new(std::env::current_exe()?)
        .args(["convert", layout.to_possible_value().expect("none is skipped").get_name()])
        .arg(timeout_seconds.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    // A parser that stops listening says why in its answer, or gives none.
    let _ = parser.stdin.take().expect("it is piped").write_all(&bytes);
    let answer: Result<Content, String> =
        serde_json::from_slice(&parser.wait_with_output()?.stdout).context(PARSER_FAILED)?;
    answer.map_err(|cause| anyhow!(cause))
}

pub fn plain(bytes: &[u8]) -> Result<String> {
    Ok(formwork::read_text(LineFeeds::new(formwork::decoded(bytes)), MAX_DOCUMENT_BYTES)?)
}

/// The parser's process: a file on standard input, and its content or an error as JSON on standard output.
#[derive(clap::Args)]
pub struct Convert {
    layout: Layout,
    timeout_seconds: u64,
}

impl Convert {
    pub fn run(self) -> Result<Status> {
        // Not every system has this limit, and the clock still holds there.
        #[cfg(unix)]
        let _ = rlimit::Resource::DATA.set(MAX_MEMORY_BYTES, MAX_MEMORY_BYTES);
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        let (done, content) = channel();
        std::thread::Builder::new().stack_size(64 << 20).spawn(move || done.send(parse(self.layout, bytes)))?;
        let answer = match content.recv_timeout(Duration::from_secs(self.timeout_seconds)) {
            Ok(content) => content.map_err(|error| format!("{error:#}")),
            Err(RecvTimeoutError::Disconnected) => Err(PARSER_FAILED.into()),
            Err(RecvTimeoutError::Timeout) => {
                Err(format!("it took longer than the --read-timeout of {} s", self.timeout_seconds))
            }
        };
        std::io::stdout().write_all(&serde_json::to_vec(&answer)?)?;
        Ok(Status::AllSucceeded)
    }
}

fn parse(layout: Layout, bytes: Vec<u8>) -> Result<Content> {
    let content = match layout {
        Layout::Pdf => pdf::read(bytes)?,
        Layout::Docx => docx(bytes)?,
        Layout::Eml => mail::read(&bytes)?,
        Layout::Html => Content { text: html::text(&plain(&bytes)?), unread: Vec::new() },
        _ => bail!("this format needs no parser"),
    };
    ensure!(!content.text.trim().is_empty(), "it has no text; a scan needs OCR first");
    Ok(content)
}

fn docx(bytes: Vec<u8>) -> Result<Content> {
    office_oxide::limits::set_max_part_bytes(MAX_DOCUMENT_BYTES);
    let document = office_oxide::Document::from_reader(Cursor::new(bytes), office_oxide::DocumentFormat::Docx)?;
    if let Some(loss) = document.damage().iter().find(|damage| damage.is_loss()) {
        bail!("{loss}");
    }
    Ok(Content { text: document.plain_text(), unread: Vec::new() })
}
