//! Runs the parsers in a process of their own, so that a crash, a hang or a bomb costs one document.
//!
//! The process lasts from file to file. Orders go to it and reports come back, each as a line of JSON.

use super::formats::context::{Context, OcrSetup, PARSER_FAILED, Report, write_line};
use super::formats::{self, Parsed, Request};
use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader, PipeWriter, Read, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel, sync_channel};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

/// Set in the parsers' process.
const WORKER_VARIABLE: &str = "FORMWORK_PARSER";
const STACK_BYTES: usize = 64 << 20;

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Lets files be parsed in a child process of this program. Call it first in `main`: in such a child it does the
/// work and exits.
///
/// Without it, parsers run on a thread. The results are the same, and a panic or a hang still costs one document,
/// but a file that exhausts memory or the stack ends the program.
#[allow(clippy::exit)]
pub fn enable_sandbox() {
    if std::env::var_os(WORKER_VARIABLE).is_some() {
        // Not every system has this limit, and the clock still holds there.
        #[cfg(unix)]
        let _ = rlimit::Resource::DATA.set(2 << 30, 2 << 30);
        std::process::exit(i32::from(serve(std::io::stdin(), std::io::stdout()).is_err()));
    }
    if let Ok(program) = std::env::current_exe() {
        PROGRAM.get_or_init(|| program);
    }
}

#[derive(Serialize, Deserialize)]
enum Order {
    /// The file's bytes follow. The first `skip` of its documents are passed over.
    Parse {
        request: Request,
        skip: usize,
        length: usize,
    },
    Ocr(OcrSetup),
}

/// Takes a document or why there is none, with its name if it is a member of the file.
pub type MemberTaker<'a> = &'a mut dyn FnMut(Option<String>, Result<Parsed, String>) -> ControlFlow<()>;

pub struct Sandbox {
    timeout: Duration,
    /// Runs in this process, so that the parsers need no network and a download is not timed.
    ocr_setup: LazyLock<OcrSetup, Box<dyn FnOnce() -> OcrSetup + Send>>,
    worker: Option<Worker>,
}

impl Sandbox {
    /// `ocr_setup` is called when a document first needs OCR.
    pub fn new(timeout: Duration, ocr_setup: impl FnOnce() -> OcrSetup + Send + 'static) -> Self {
        Self { timeout, ocr_setup: LazyLock::new(Box::new(ocr_setup)), worker: None }
    }

    /// Hands over each of a file's documents as it is parsed.
    ///
    /// # Errors
    /// If the file, or the rest of it, cannot be read.
    pub fn parse(&mut self, request: &Request, bytes: &[u8], take: MemberTaker) -> Result<ControlFlow<()>> {
        let mut taken = 0;
        loop {
            let mut worker =
                self.order(&Order::Parse { request: request.clone(), skip: taken, length: bytes.len() }, bytes)?;
            let mut begun = None;
            let cause = loop {
                match worker.reports.recv_timeout(self.timeout) {
                    Ok(Report::Progress) => {}
                    Ok(Report::NeedsOcr) => {
                        if worker.send(&Order::Ocr(self.ocr_setup.clone()), &[]).is_err() {
                            break PARSER_FAILED.to_owned();
                        }
                    }
                    Ok(Report::Begun(member)) => begun = Some(member),
                    Ok(Report::Parsed(parsed)) => {
                        taken += 1;
                        if take(begun.take().flatten(), parsed).is_break() {
                            return Ok(ControlFlow::Break(()));
                        }
                    }
                    Ok(Report::Finished(end)) => {
                        self.worker = Some(worker);
                        return end.map(ControlFlow::Continue).map_err(|cause| anyhow!(cause));
                    }
                    Err(RecvTimeoutError::Disconnected) => break PARSER_FAILED.to_owned(),
                    Err(RecvTimeoutError::Timeout) => {
                        break format!("it took longer than the read timeout of {} s", self.timeout.as_secs());
                    }
                }
            };
            drop(worker);
            // A new worker goes on after the member that ended this one.
            let Some(member @ Some(_)) = begun else { bail!(cause) };
            taken += 1;
            if take(member, Err(cause)).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }

    /// A worker that has been sent the file.
    fn order(&mut self, order: &Order, bytes: &[u8]) -> Result<Worker> {
        // One that was killed while it was idle is no fault of this file.
        if let Some(mut worker) = self.worker.take()
            && worker.send(order, bytes).is_ok()
        {
            return Ok(worker);
        }
        let mut worker = Worker::start()?;
        worker.send(order, bytes).map_err(|_| anyhow!(PARSER_FAILED))?;
        Ok(worker)
    }
}

/// A child process, or else a thread, that runs [`serve`].
struct Worker {
    orders: PipeWriter,
    reports: Receiver<Report>,
    process: Option<Child>,
}

impl Worker {
    fn start() -> Result<Self> {
        let ((its_input, orders), (lines, its_output)) = (std::io::pipe()?, std::io::pipe()?);
        let process = if let Some(program) = PROGRAM.get() {
            let mut command = Command::new(program);
            Some(command.env(WORKER_VARIABLE, "1").stdin(its_input).stdout(its_output).stderr(Stdio::null()).spawn()?)
        } else {
            std::thread::Builder::new().spawn(move || serve(its_input, its_output))?;
            None
        };
        // A pipe cannot be read with a time limit, so a thread does the waiting.
        let (sender, reports) = sync_channel(0);
        std::thread::Builder::new().spawn(move || {
            let lines = BufReader::new(lines).lines();
            lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()).all(|report| sender.send(report).is_ok())
        })?;
        Ok(Self { orders, reports, process })
    }

    fn send(&mut self, order: &Order, bytes: &[u8]) -> Result<()> {
        write_line(&mut self.orders, order)?;
        Ok(self.orders.write_all(bytes)?)
    }
}

impl Drop for Worker {
    /// A thread cannot be killed. It ends at its next report.
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

/// Returns as soon as the orders end, even in the middle of a file, so that the process does not outlive its parent.
fn serve(orders: impl Read, reports: impl Write + Send + 'static) -> Result<()> {
    let ((sender, files), (ocr_sender, ocr_setups)) = (channel(), channel());
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let mut context = Context::new(Box::new(reports), ocr_setups);
        files.iter().try_for_each(|(request, skip, bytes)| {
            context.file(skip, |context| formats::parse_file(request, bytes, context))
        })
    })?;
    let mut orders = BufReader::new(orders);
    while let Some(line) = (&mut orders).lines().next() {
        match serde_json::from_str(&line?)? {
            Order::Parse { request, skip, length } => {
                let mut bytes = vec![0; length];
                orders.read_exact(&mut bytes)?;
                sender.send((request, skip, bytes))?;
            }
            Order::Ocr(setup) => ocr_sender.send(setup)?,
        }
    }
    Ok(())
}
