//! Runs a format's parser in a process of its own, so that a crash, a hang or a bomb costs one document.

use super::{Document, Format, formats};
use anyhow::{Context, Result, anyhow};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

const PARSER_FAILED: &str = "the file is damaged, or needs more than 2 GB to read";
/// Set in a parser's process, to its format and its time limit.
const ORDER_VARIABLE: &str = "FORMWORK_PARSER";

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Lets files be parsed in child processes of this program. Call it first in `main`: in such a child it does the
/// work and exits.
///
/// Without it, parsers run on a thread. The results are the same, and a panic or a hang still costs one document,
/// but a file that exhausts memory or the stack ends the program.
#[allow(clippy::exit)]
pub fn enable_sandbox() {
    if let Ok(order) = std::env::var(ORDER_VARIABLE) {
        std::process::exit(i32::from(serve(&order).is_err()));
    }
    if let Ok(program) = std::env::current_exe() {
        PROGRAM.get_or_init(|| program);
    }
}

pub struct Sandbox {
    timeout: Duration,
}

impl Sandbox {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout }
    }

    pub fn parse(&mut self, format: Format, bytes: Vec<u8>) -> Result<Document> {
        let Some(program) = PROGRAM.get() else {
            return parse_on_thread(format, bytes, self.timeout).map_err(|cause| anyhow!(cause));
        };
        let mut parser = Command::new(program)
            .env(ORDER_VARIABLE, serde_json::to_string(&(format, self.timeout))?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        // A parser that stops listening says why in its answer, or gives none.
        let _ = parser.stdin.take().expect("it is piped").write_all(&bytes);
        let answer: Result<Document, String> =
            serde_json::from_slice(&parser.wait_with_output()?.stdout).context(PARSER_FAILED)?;
        answer.map_err(|cause| anyhow!(cause))
    }
}

/// A file on standard input, and its document or an error as JSON on standard output.
fn serve(order: &str) -> Result<()> {
    // Not every system has this limit, and the clock still holds there.
    #[cfg(unix)]
    let _ = rlimit::Resource::DATA.set(2 << 30, 2 << 30);
    let ((format, timeout), mut bytes) = (serde_json::from_str(order)?, Vec::new());
    std::io::stdin().read_to_end(&mut bytes)?;
    let mut out = std::io::stdout();
    out.write_all(&serde_json::to_vec(&parse_on_thread(format, bytes, timeout))?)?;
    Ok(out.flush()?)
}

fn parse_on_thread(format: Format, bytes: Vec<u8>, timeout: Duration) -> Result<Document, String> {
    let (done, document) = channel();
    let parser = std::thread::Builder::new().stack_size(64 << 20);
    parser.spawn(move || drop(done.send(formats::parse(format, bytes)))).map_err(|error| error.to_string())?;
    match document.recv_timeout(timeout) {
        Ok(document) => document.map_err(|error| format!("{error:#}")),
        Err(RecvTimeoutError::Disconnected) => Err(PARSER_FAILED.into()),
        Err(RecvTimeoutError::Timeout) => {
            Err(format!("it took longer than the read timeout of {} s", timeout.as_secs()))
        }
    }
}
