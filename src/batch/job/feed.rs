//! Reads a job's documents on a thread of its own, a little ahead of the model, and says which have rows already.

use super::ledger::{Ledger, Match, Unmatched};
use super::row::Origin;
use super::state::key_of;
use crate::document::{Format, Input, InputFile, ReadOptions, Reader};
use crate::extract::Task;
use crate::json::Path;
use crate::warning::{Warning, WarningKind};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::SystemTime;

const READ_AHEAD: usize = 16;

pub enum Step {
    /// This many documents have their rows, and were not read.
    Kept(usize),
    Read(Box<Arrival>),
    End(Unmatched),
}

pub struct Arrival {
    pub input: Input,
    pub key: Option<String>,
    pub origin: Origin,
    pub found: Match,
    /// Whether a row for it must wait until the inputs have proved to be the job's.
    pub must_wait: bool,
    /// `None` for rows and pipes.
    pub file: Option<WholeFile>,
}

#[derive(Clone)]
pub struct WholeFile {
    pub format: Format,
    pub modified: Option<SystemTime>,
    copy_of: Option<String>,
}

pub struct Feed {
    pub ledger: Ledger,
    pub task: Task,
    pub options: ReadOptions,
    /// Whether files are read even if they have their rows.
    pub reads_all: bool,
}

struct Feeder {
    feed: Feed,
    steps: SyncSender<Step>,
    /// The first file with each hash.
    originals: HashMap<String, Origin>,
}

impl Feed {
    pub fn start(
        self,
        text: Option<String>,
        files: impl Iterator<Item = InputFile> + Send + 'static,
    ) -> Receiver<Step> {
        let (steps, received) = sync_channel(READ_AHEAD);
        let originals = if self.reads_all { HashMap::new() } else { self.ledger.originals() };
        std::thread::spawn(move || Feeder { feed: self, steps, originals }.run(text, files));
        received
    }
}

impl Feeder {
    fn run(mut self, text: Option<String>, files: impl Iterator<Item = InputFile>) -> ControlFlow<()> {
        if let Some(text) = text {
            let origin = Origin { name: "text".into(), ..Origin::default() };
            self.feed.ledger.visit(&origin);
            self.deliver(Input::new("text", Ok(text)), origin, None)?;
        }
        let mut reader = Reader::new(&self.feed.options);
        for file in files {
            self.read(&file, &mut reader)?;
        }
        self.send(Step::End(self.feed.ledger.unmatched()))
    }

    fn read(&mut self, file: &InputFile, reader: &mut Reader) -> ControlFlow<()> {
        let location = file.location.as_ref().and_then(|path| self.feed.ledger.location_of(path));
        let origin = Origin { name: file.name.clone(), location, hash: self.hash(file), documents: None };
        self.feed.ledger.visit(&origin);
        let Some(hash) = origin.hash.clone() else {
            return reader.read(file, &mut |input| self.deliver(input, origin.clone(), None));
        };
        let original = self.originals.entry(hash).or_insert_with(|| origin.clone());
        let copy_of = (original.location != origin.location).then(|| original.name.clone());
        if !self.feed.reads_all
            && let Some(documents) = self.feed.ledger.match_file(&origin)
        {
            return self.send(Step::Kept(documents));
        }
        let modified = file.location.as_ref().and_then(|path| path.metadata().ok()?.modified().ok());
        let whole = WholeFile { format: file.format, modified, copy_of };
        // Each is held until the next is read, so that the last can say that the file is complete.
        let (mut held, mut documents) = (None, 0);
        reader.read(file, &mut |input| {
            documents += 1;
            let Some(earlier) = held.replace(input) else { return ControlFlow::Continue(()) };
            self.deliver(earlier, origin.clone(), Some(whole.clone()))
        })?;
        let Some(last) = held else { return ControlFlow::Continue(()) };
        self.deliver(last, Origin { documents: Some(documents), ..origin }, Some(whole))
    }

    /// Files of rows have none, as they may be endless, and are cheap to read.
    fn hash(&self, file: &InputFile) -> Option<String> {
        file.location.as_ref().filter(|_| !file.format.has_rows())?;
        let ReadOptions { text_field, id_field, carry, separator, .. } = &self.feed.options;
        let reading = serde_json::json!([file.format, text_field, id_field, carry, separator]).to_string();
        let mut hash = Sha256::new().chain_update(reading);
        std::io::copy(&mut file.open().ok()?, &mut hash).ok()?;
        Some(format!("{:x}", hash.finalize())[..32].to_owned())
    }

    fn deliver(&mut self, mut input: Input, origin: Origin, file: Option<WholeFile>) -> ControlFlow<()> {
        // A text that is too long is dropped here, before any queue holds it.
        input.document = input.document.and_then(|document| self.feed.task.admit(&document.text).map(|()| document));
        if let (Ok(document), Some(WholeFile { copy_of: Some(original), .. })) = (&mut input.document, &file) {
            let message = format!("the file is a copy of {original}");
            document.warnings.push(Warning::new(Path::default(), WarningKind::Duplicate, message));
        }
        let key = input.document.as_ref().ok().map(|document| key_of(&document.text));
        let found = self.feed.ledger.match_document(&input, key.as_deref(), &origin);
        let must_wait = self.feed.ledger.awaits_rows();
        self.send(Step::Read(Box::new(Arrival { input, key, origin, found, must_wait, file })))
    }

    fn send(&self, step: Step) -> ControlFlow<()> {
        self.steps.send(step).map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }
}
