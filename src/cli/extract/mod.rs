//! `formwork extract`.

mod journal;
mod record;
mod results;
mod sheet;
mod summary;

use super::Status;
use super::documents::{Document, Reading};
use super::inputs::{Input, Inputs};
use super::models::ModelArgs;
use super::task::TaskArgs;
use anyhow::{Result, bail, ensure};
use formwork::{Extractor, ModelOptions, Outline, Task};
use journal::Job;
use record::Record;
use results::{ResultArgs, Results};
use serde_json::json;
use std::collections::VecDeque;
use std::io::Write;
use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, sync_channel};
use summary::Tally;

/// How many documents may wait for one before them, for each document in the batch.
const WAITING: usize = 64;

#[derive(clap::Args)]
pub struct Extract {
    #[command(flatten)]
    inputs: Inputs,
    /// A document given right here
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    #[command(flatten)]
    reading: Reading,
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

fn rate(text: &str) -> Result<f64> {
    let rate =
        text.strip_suffix('%').map_or(text.parse(), |percent| percent.parse().map(|percent: f64| percent / 100.0))?;
    ensure!((0.0..=1.0).contains(&rate), "it must be from 0 to 1, or from 0% to 100%");
    Ok(rate)
}

impl Extract {
    pub fn run(self) -> Result<Status> {
        let (task, options) = (self.task.task()?, self.model.options()?);
        let documents = self.documents()?;
        if self.dry_run {
            return self.preview(&task, &options, documents);
        }
        let mut tally = Tally::start();
        let (job, outline) = (|| self.job(&options), Outline::of(task.schema())?);
        let mut results = Results::open(&self.results, job, outline, &self.reading.carry, self.is_one_document()?)?;
        if let Some(before) = results.documents_to_keep
            && let Some(now) = self.counter()?().filter(|&now| now < before)
        {
            bail!("--retry-failed needs the job's {before} documents, and has {now}; add --update to drop the others");
        }
        let mut extractor = tally.time_model(|| self.extractor(task, &options))?;
        results.begin()?;
        tally.show_progress(self.counter()?);
        self.work(&mut extractor, &documents, WAITING * options.batch, &mut results, &mut tally)?;

        let summary = tally.finish(options.processor());
        results.finish(&summary)?;
        write!(std::io::stderr(), "{summary}")?;
        if let Some(limit) = self.max_repair_rate.filter(|&limit| summary.repair_rate > limit) {
            writeln!(std::io::stderr(), "formwork: the repair rate is above the limit of {:.1}%", 100.0 * limit)?;
            return Ok(Status::SomeFailed);
        }
        Ok(Status::after(summary.failed as usize))
    }

    fn job(&self, options: &ModelOptions) -> Result<Job> {
        let names = [self.model.model.clone()].into_iter().chain(self.task.stronger_model());
        let models = names.map(|name| formwork::model_identity(&name, options)).collect::<Result<Vec<_>, _>>()?;
        Ok(Job::new(&self.task.schema_fingerprint()?, &json!([self.task.fingerprint()?, models, options.context])))
    }

    fn extractor(&self, task: Task, options: &ModelOptions) -> Result<Extractor> {
        let extractor = Extractor::new(formwork::load_model(&self.model.model, options)?, task);
        let Some(stronger) = self.task.stronger_model() else { return Ok(extractor) };
        // A misspelt name should not wait for the first hard document to be noticed.
        formwork::load_prompter(&stronger, options)?;
        let options = options.clone();
        Ok(extractor
            .with_escalation(move || formwork::load_model(&stronger, &options).map_err(|error| error.to_string())))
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
        let mut waiting = VecDeque::<(Document, Option<Record>)>::new();
        loop {
            // Input is waited for only when nothing is running, so results flow while a pipe stays open.
            while extractor.has_room()
                && waiting.len() < max_waiting
                && let Some(document) =
                    if waiting.is_empty() { documents.recv().ok() } else { documents.try_recv().ok() }
            {
                let stored = results.journal.as_mut().map_or(Ok(None), |journal| journal.find(&document))?;
                if stored.is_none() {
                    extractor.push(document.text.clone());
                }
                waiting.push_back((document, stored));
            }
            let Some((document, stored)) = waiting.front_mut() else { return Ok(()) };
            let is_resumed = stored.is_some();
            let record = match stored.take() {
                Some(record) => record,
                None => {
                    let Some(outcome) = tally.time_model(|| extractor.poll()) else { continue };
                    let record = Record::new(outcome, retried_with.filter(|_| document.text.is_ok()));
                    results.journal.iter_mut().try_for_each(|journal| journal.add(document, &record))?;
                    record
                }
            };
            tally.bar.suspend(|| results.write(document, &record))?;
            tally.add(&record, is_resumed);
            waiting.pop_front();
        }
    }

    fn files(&self) -> Result<impl Iterator<Item = Input> + Send + use<>> {
        let are_wanted = self.text.is_none() || !self.inputs.paths.is_empty();
        let files = are_wanted.then(|| self.inputs.files(&self.results.paths().each_ref())).transpose()?;
        Ok(files.into_iter().flatten())
    }

    fn is_one_document(&self) -> Result<bool> {
        let at_least: usize = self.files()?.take(2).map(|input| if input.layout.has_rows() { 2 } else { 1 }).sum();
        Ok(at_least + usize::from(self.text.is_some()) == 1)
    }

    /// Counts the documents, unless some are rows on a pipe.
    fn counter(&self) -> Result<impl FnOnce() -> Option<u64> + Send + use<>> {
        let (files, reading) = (self.files()?, self.reading.clone());
        let (are_stored, given) = (self.inputs.are_stored(), u64::from(self.text.is_some()));
        let count = move |input: Input| match input.layout.has_rows() {
            true => are_stored.then(|| reading.count_rows(&input)),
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
        let (mut files, reading) = (self.files()?, self.reading.clone());
        let mut send = move |document| sender.send(document).map_or(ControlFlow::Break(()), ControlFlow::Continue);
        std::thread::spawn(move || files.try_for_each(|input| reading.read(&input, &mut send)));
        Ok(documents)
    }

    fn preview(&self, task: &Task, options: &ModelOptions, documents: Receiver<Document>) -> Result<Status> {
        let prompter = formwork::load_prompter(&self.model.model, options)?;
        let context = prompter.context().min(options.context.unwrap_or(usize::MAX));
        let (mut out, mut total, mut unreadable) = (std::io::stdout().lock(), 0, 0);
        for Document { id, text, .. } in documents {
            match text.and_then(|text| Ok((prompter.preview(&task.prompt(&text))?, text))) {
                Ok(((prompt, tokens), text)) => {
                    let worst = task.worst_case_tokens(&text, tokens, context);
                    total += worst;
                    writeln!(
                        out,
                        "--- {id}: {tokens} prompt tokens, in a context of {context}; worst case {worst} tokens over all attempts\n{prompt}"
                    )?;
                }
                Err(cause) => {
                    unreadable += 1;
                    writeln!(out, "--- {id}: {cause}")?;
                }
            }
        }
        writeln!(out, "--- worst case in all: {total} tokens")?;
        Ok(Status::after(unreadable))
    }
}
