//! `formwork extract`.

mod journal;
mod preview;
mod record;
mod results;
mod retry;
mod sheet;
mod summary;

use super::Status;
use super::generator::Model;
use super::inputs::InputArgs;
use super::models::ModelArgs;
use super::read::ReadArgs;
use super::task::TaskArgs;
use anyhow::{Result, ensure};
use formwork::document::{Input as Document, InputFile as Input, Reader};
use formwork::{Extractor, ModelOptions, Outline};
use journal::Job;
use record::Record;
use results::{ResultArgs, Results};
use serde_json::json;
use std::collections::VecDeque;
use std::io::Write;
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, channel, sync_channel};
use summary::Tally;

/// How many documents may wait for one before them, for each document in the batch.
const WAITING: usize = 64;

#[derive(clap::Args)]
pub struct Extract {
    #[command(flatten)]
    inputs: InputArgs,
    /// A document given right here
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    #[command(flatten)]
    reading: ReadArgs,
    /// Print each prompt and the most tokens that it could cost, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Exit with 1 if more than this share of the documents needed a repair: 0.15 or 15%
    #[arg(long, value_name = "RATE", value_parser = rate)]
    max_repair_rate: Option<f64>,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    results: ResultArgs,
    #[command(flatten)]
    model: ModelArgs,
}

/// A document whose result is not written yet.
struct Waiting {
    document: Document,
    /// What the extractor knows it by, unless an earlier run made its record.
    number: Option<u64>,
    record: Option<Record>,
}

fn rate(text: &str) -> Result<f64> {
    let rate =
        text.strip_suffix('%').map_or(text.parse(), |percent| percent.parse().map(|percent: f64| percent / 100.0))?;
    ensure!((0.0..=1.0).contains(&rate), "it must be from 0 to 1, or from 0% to 100%");
    Ok(rate)
}

impl Extract {
    pub fn run(self) -> Result<Status> {
        let (task, options) = (self.task.task()?, self.model.options());
        let adapter_opening = formwork::adapter_opening(&self.model.model, &task)?;
        let mut documents = self.documents()?;
        if self.dry_run {
            return preview::print(&task, adapter_opening.as_deref(), &self.model.model, &options, documents);
        }
        let mut tally = Tally::start();
        let model = Model::main(&self.model.model, &options)?;
        let stronger = Model::stronger(self.task.stronger_model(), &options)?;
        let (job, outline) = (|| self.job(&task, &model, stronger.as_ref(), &options), Outline::of(task.schema())?);
        let mut results =
            Results::open(&self.results, job, outline, &self.reading.options().carry, self.is_one_document()?)?;
        if let (Some(output), Some(journal)) = (self.results.output_to_keep(), &mut results.journal) {
            // A pipe cannot be read twice, so its documents wait in memory.
            let (are_stored, (keep, kept)) = (self.inputs.or_standard_input().are_stored(), channel());
            retry::check(output, journal, documents, |document| {
                if !are_stored {
                    keep.send(document).expect("the receiver is here");
                }
            })?;
            documents = if are_stored { self.documents()? } else { kept };
        }
        let processor = model.processor();
        let mut extractor = tally.time_model(|| model.load(stronger, |generator| Extractor::new(generator, task)))?;
        results.begin()?;
        tally.show_progress(self.counter()?);
        self.work(&mut extractor, &documents, WAITING * options.batch, &mut results, &mut tally)?;

        let summary = tally.finish(processor);
        results.finish(&summary)?;
        write!(std::io::stderr(), "{summary}")?;
        if let Some(limit) = self.max_repair_rate.filter(|&limit| summary.repair_rate > limit) {
            writeln!(std::io::stderr(), "formwork: the repair rate is above the limit of {:.1}%", 100.0 * limit)?;
            return Ok(Status::SomeFailed);
        }
        Ok(Status::after(summary.failed as usize))
    }

    fn job(
        &self,
        task: &formwork::Task,
        model: &Model,
        stronger: Option<&Model>,
        options: &ModelOptions,
    ) -> Result<Job> {
        let models = [model].into_iter().chain(stronger).map(Model::identity).collect::<Result<Vec<_>>>()?;
        Ok(Job::new(
            &self.task.schema_fingerprint(task.schema()),
            &json!([self.task.fingerprint(task.schema()), models, options.context]),
        ))
    }

    /// Writes each document's result in order: the stored one if there is one, and else a new one.
    fn work(
        &self,
        extractor: &mut Extractor,
        documents: &Receiver<Document>,
        max_waiting: usize,
        results: &mut Results,
        tally: &mut Tally,
    ) -> Result<()> {
        let retried_with =
            results.journal.as_ref().filter(|journal| journal.has_other_method).map(|_| &*self.model.model);
        let (mut waiting, mut pushed) = (VecDeque::<Waiting>::new(), 0);
        loop {
            // Input is waited for only when nothing is running, so results flow while a pipe stays open.
            while extractor.has_room()
                && waiting.len() < max_waiting
                && let Some(document) =
                    if waiting.is_empty() { documents.recv().ok() } else { documents.try_recv().ok() }
            {
                let record = results.journal.as_mut().map_or(Ok(None), |journal| journal.find(&document))?;
                let number = record.is_none().then_some(pushed);
                if number.is_some() {
                    extractor.push(document.document.clone().map(|document| document.text));
                    pushed += 1;
                }
                waiting.push_back(Waiting { document, number, record });
            }
            let Some(first) = waiting.front() else { return Ok(()) };
            if let Some(record) = &first.record {
                tally.bar.suspend(|| results.write(&first.document, record, first.number.is_none()))?;
                tally.add(record, first.number.is_none());
                waiting.pop_front();
            } else if let Some((number, outcome)) = tally.time_model(|| extractor.poll_unordered()) {
                // Stored at once, so that a kill does not lose what waits behind a slow document.
                let done = waiting.iter_mut().find(|entry| entry.number == Some(number)).expect("it was pushed");
                let record =
                    done.record.insert(Record::new(outcome, retried_with.filter(|_| done.document.document.is_ok())));
                results.journal.iter_mut().try_for_each(|journal| journal.add(&done.document, record))?;
            }
        }
    }

    fn files(&self) -> Result<impl Iterator<Item = Input> + Send + use<>> {
        let are_wanted = self.text.is_none() || !self.inputs.paths.is_empty();
        let files = are_wanted
            .then(|| self.inputs.or_standard_input().files(&Vec::from_iter(self.results.paths().into_iter().flatten())))
            .transpose()?;
        Ok(files.into_iter().flatten())
    }

    fn is_one_document(&self) -> Result<bool> {
        let at_least: usize = self.files()?.take(2).map(|input| if input.format.has_rows() { 2 } else { 1 }).sum();
        Ok(at_least + usize::from(self.text.is_some()) == 1)
    }

    /// Counts the documents, unless some are rows on a pipe.
    fn counter(&self) -> Result<impl FnOnce() -> Option<u64> + Send + use<>> {
        let (files, mut reading) = (self.files()?, Reader::new(&self.reading.options()));
        let (are_stored, given) = (self.inputs.or_standard_input().are_stored(), u64::from(self.text.is_some()));
        let count = move |input: Input| match input.format.has_rows() {
            true => are_stored.then(|| {
                let mut rows = 0;
                let _ = reading.read(&input, &mut |_| {
                    rows += 1;
                    ControlFlow::Continue(())
                });
                rows
            }),
            false => Some(1),
        };
        Ok(move || Some(given + files.map(count).sum::<Option<u64>>()?))
    }

    /// Reads on a thread of its own, a little ahead of the model.
    fn documents(&self) -> Result<Receiver<Document>> {
        let (sender, documents) = sync_channel(16);
        if let Some(text) = &self.text {
            sender.send(Document::new("text", Ok(text.clone())))?;
        }
        let (mut files, mut reading) = (self.files()?, Reader::new(&self.reading.options()));
        let mut send = move |document| sender.send(document).map_or(ControlFlow::Break(()), ControlFlow::Continue);
        std::thread::spawn(move || files.try_for_each(|file| reading.read(&file, &mut send)));
        Ok(documents)
    }
}
