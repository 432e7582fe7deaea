//! A job: extraction over many files, with outputs that survive a stop and grow with an inbox.

mod feed;
mod fingerprint;
mod ledger;
mod migration;
mod outline;
mod reports;
mod results_file;
mod row;
mod run;
mod sheet;
mod state;
mod store;
mod summary;
mod writer;

pub use store::Mode;
pub use summary::{FieldCount, Summary};

use super::output_file::{is_stream, refuse_to_replace_inputs};
use super::{BatchError, TaskSpec};
use crate::document::{Inputs, ReadOptions};
use crate::provider::Model;
use crate::record::Record;
use anyhow::{Result, ensure};
use feed::Feed;
use fingerprint::Fingerprint;
use outline::Outline;
use row::Columns;
use run::{LazyExtractor, Run};
use state::State;
use std::path::PathBuf;
use std::time::Instant;
use store::Store;
use writer::Writer;

/// The files that a job writes.
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    /// JSON lines, or CSV if it ends in `.csv`. With it, a job keeps a state and can be resumed.
    pub results: Option<PathBuf>,
    /// Whether each result has the text that its sources point into.
    pub with_text: bool,
    pub review: Option<PathBuf>,
    pub summary: Option<PathBuf>,
    pub rejects: Option<PathBuf>,
}

/// What a job reports as it goes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The outputs are claimed, and documents are about to be read.
    Started,
    /// This many more documents have their rows from an earlier run.
    Kept(usize),
    /// The next result, in the order of the inputs.
    Finished { record: &'a Record, is_resumed: bool },
}

/// Does what `formwork extract` does.
///
/// ```no_run
/// use formwork::batch::{Job, TaskSpec};
/// use formwork::{Model, ModelOptions, document::Inputs};
///
/// let model = Model::open("smollm2-360m", None, &ModelOptions::default())?;
/// let mut job = Job::new(TaskSpec::open("invoice", &Default::default())?, model, Inputs::new(["inbox"]));
/// job.outputs.results = Some("invoices.csv".into());
/// println!("{} failed", job.run(|_| Ok(()))?.failed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[non_exhaustive]
pub struct Job {
    pub spec: TaskSpec,
    pub model: Model,
    /// For the last attempt at each document.
    pub stronger: Option<Model>,
    pub inputs: Inputs,
    /// A document that comes before the inputs, with the id `text`.
    pub text: Option<String>,
    pub reading: ReadOptions,
    pub outputs: Outputs,
    pub mode: Mode,
    /// Whether stored failures are redone. The model, the examples and the limits may then differ from the job's.
    pub retry_failed: bool,
}

impl Job {
    pub fn new(spec: TaskSpec, model: Model, inputs: Inputs) -> Self {
        let (reading, outputs, mode) = Default::default();
        Self { spec, model, stronger: None, inputs, text: None, reading, outputs, mode, retry_failed: false }
    }

    /// All that it writes, none of which is read as a document.
    pub fn written_paths(&self) -> Vec<PathBuf> {
        let Outputs { results, review, summary, rejects, .. } = self.outputs.clone();
        let state = results.as_deref().filter(|path| !is_stream(path)).map(State::path_beside);
        [results, state, review, summary, rejects].into_iter().flatten().collect()
    }

    /// Runs it to its end. An error from `report` stops it, and loses no finished result.
    pub fn run(self, mut report: impl FnMut(Event) -> std::io::Result<()>) -> Result<Summary, BatchError> {
        Ok(self.start(&mut report)?)
    }

    fn start(self, report: &mut dyn FnMut(Event) -> std::io::Result<()>) -> Result<Summary> {
        let (started, task, written) = (Instant::now(), self.spec.task()?, self.written_paths());
        crate::learn::adapter_prefix(self.model.name(), &task)?;
        let files = self.inputs.document_files(&written)?;
        let read_too = [self.spec.files(), vec![self.model.name().into()]].concat();
        refuse_to_replace_inputs(&written, &self.inputs, &read_too)?;

        let columns = Columns { carried: self.reading.carry.clone(), with_text: self.outputs.with_text };
        let store = self.open_store(&written)?;
        let mut writer = Writer::claim(store, &self.outputs, self.mode, Outline::of(task.schema())?, columns)?;
        let retried_with = writer.has_other_method().then(|| self.model.name().to_owned());
        let mut extractor = LazyExtractor::new(self.model, self.stronger, task.clone());
        // A model that cannot be loaded should leave the outputs alone. But an inbox with nothing new needs none.
        if !writer.is_resumed() || self.mode == Mode::Overwrite {
            extractor.get()?;
        }
        let ledger = writer.begin(&self.inputs, self.retry_failed)?;
        report(Event::Started)?;
        let feed = Feed { ledger, task, options: self.reading, reads_all: self.mode == Mode::Update };
        Run::new(extractor, writer, retried_with, report).finish(&feed.start(self.text, files), started)
    }

    fn open_store(&self, written: &[PathBuf]) -> Result<Option<Store>> {
        let Some(path) = &self.outputs.results else { return Ok(None) };
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        ensure!(
            !["xlsx", "xls", "ods"].contains(&&*ending),
            "results cannot be written as .{ending}; for a spreadsheet, end OUT in .csv"
        );
        if is_stream(path) {
            return Ok(None);
        }
        let fingerprint = Fingerprint::new(&self.spec, &self.model, self.stronger.as_ref())?;
        let store = Store::open(path, &fingerprint, self.mode, self.retry_failed)?;
        if self.mode == Mode::Update && store.is_resumed {
            for input in &self.inputs.paths {
                let files = Inputs::new([input]).document_files(written);
                ensure!(
                    files.is_ok_and(|mut files| files.next().is_some()),
                    "{} holds no documents, as if it were not mounted, so an update would drop their rows",
                    input.display()
                );
            }
        }
        Ok(Some(store))
    }
}
