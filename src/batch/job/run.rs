//! Gets each document its result, from the state or from the model, and hands them on in order.

use super::Event;
use super::feed::{Arrival, Step};
use super::fingerprint::this_version;
use super::ledger::Match;
use super::migration;
use super::row::Row;
use super::summary::{Effort, Summary};
use super::writer::Writer;
use crate::extract::{Extractor, Failure, Reason, Task};
use crate::provider::Model;
use crate::record::Record;
use anyhow::{Context, Result};
use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::time::Instant;

/// How much text may wait behind a slow document.
const MAX_WAITING_BYTES: usize = 32 << 20;

/// An extractor whose model is loaded when it is first needed.
pub struct LazyExtractor {
    unloaded: Option<(Model, Option<Model>, Task)>,
    loaded: Option<Extractor>,
    effort: Effort,
}

impl LazyExtractor {
    pub fn new(model: Model, stronger: Option<Model>, task: Task) -> Self {
        let effort = Effort { device: model.processor(), ..Effort::default() };
        Self { unloaded: Some((model, stronger, task)), loaded: None, effort }
    }

    pub fn get(&mut self) -> Result<&mut Extractor> {
        if let Some((model, stronger, task)) = self.unloaded.take() {
            let started = Instant::now();
            let extractor = Extractor::new(model.load()?, task);
            self.loaded = Some(match stronger {
                Some(stronger) => stronger.back_up(extractor)?,
                None => extractor,
            });
            self.effort.in_model += started.elapsed();
        }
        self.loaded.as_mut().context("the model did not load")
    }
}

/// A document whose row is not written yet.
struct Waiting {
    arrival: Box<Arrival>,
    /// What the extractor knows it by, if it went to the model.
    number: Option<u64>,
    result: Option<Row>,
    /// Whether its row in the output, which format 1 wrote, is still right.
    is_as_shown: bool,
}

pub struct Run<'a> {
    extractor: LazyExtractor,
    writer: Writer,
    retried_with: Option<String>,
    report: &'a mut dyn FnMut(Event) -> std::io::Result<()>,
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
}

fn text_bytes(arrival: &Arrival) -> usize {
    arrival.input.document.as_ref().map_or(0, |document| document.text.len())
}

impl<'a> Run<'a> {
    pub fn new(
        extractor: LazyExtractor,
        writer: Writer,
        retried_with: Option<String>,
        report: &'a mut dyn FnMut(Event) -> std::io::Result<()>,
    ) -> Self {
        Self { extractor, writer, retried_with, report, waiting: VecDeque::new(), waiting_bytes: 0 }
    }

    pub fn finish(mut self, steps: &Receiver<Step>, started: Instant) -> Result<Summary> {
        let mut end = None;
        loop {
            while let Some(ready) = self.waiting.pop_front_if(|first| first.result.is_some()) {
                self.write(ready)?;
            }
            if self.waiting.is_empty()
                && let Some(unmatched) = end
            {
                return self.writer.finish(unmatched, self.extractor.effort, started);
            }
            // Input is waited for only when nothing is running, so results flow while a pipe stays open.
            let step = if self.waiting.is_empty() {
                Some(steps.recv().context("the reading of the inputs broke off")?)
            } else {
                self.has_room().then(|| steps.try_recv().ok()).flatten()
            };
            match step {
                Some(Step::Kept(documents)) => (self.report)(Event::Kept(documents))?,
                Some(Step::Read(arrival)) => self.accept(arrival)?,
                Some(Step::End(unmatched)) => end = Some(unmatched),
                None => self.poll()?,
            }
        }
    }

    fn has_room(&self) -> bool {
        let has_room =
            |extractor: &Extractor| extractor.has_room() && self.waiting.len() < extractor.runner.reorder_window();
        self.waiting_bytes < MAX_WAITING_BYTES && self.extractor.loaded.as_ref().is_none_or(has_room)
    }

    fn accept(&mut self, mut arrival: Box<Arrival>) -> Result<()> {
        let (mut result, mut is_as_shown) = (None, false);
        if let Match::TakenOver(index) = arrival.found {
            (result, is_as_shown) = self.take_over(&mut arrival, index)?;
            // The row's own warnings say what the model was not shown, whatever today's reader leaves out.
            if let (Some(_), Ok(document)) = (&result, &mut arrival.input.document) {
                document.warnings.clear();
            }
        }
        match arrival.found {
            Match::Same(_) if !self.writer.is_update => return Ok((self.report)(Event::Kept(1))?),
            Match::Changed(index) if !self.writer.is_update => {
                self.writer.note_changed(index);
                return Ok(());
            }
            _ => {}
        }
        let mut number = None;
        match &arrival.input.document {
            Err(cause) => {
                result = Some(Row { record: Err(Failure::new(Reason::BadInput, cause)).into(), ..Row::default() })
            }
            Ok(document) => {
                if result.is_none() {
                    result = self.stored(&arrival, &document.text)?;
                }
                if result.is_none() {
                    self.extractor.get()?.push(Ok(document.text.clone()));
                    number = Some(self.extractor.effort.documents);
                    self.extractor.effort.documents += 1;
                }
            }
        }
        self.waiting_bytes += text_bytes(&arrival);
        self.waiting.push_back(Waiting { arrival, number, result, is_as_shown });
        Ok(())
    }

    fn stored(&mut self, arrival: &Arrival, text: &str) -> Result<Option<Row>> {
        let (Some(store), Some(key)) = (&self.writer.store, &arrival.key) else { return Ok(None) };
        match store.find(key)? {
            None if store.state.has_results() => self.stored_by_format_1(&arrival.input.id, text, key),
            found => Ok(found),
        }
    }

    /// It is stored again under today's key, by which it is found wherever its file goes.
    fn stored_by_format_1(&mut self, id: &serde_json::Value, text: &str, key: &str) -> Result<Option<Row>> {
        let Some(store) = &mut self.writer.store else { return Ok(None) };
        let Some(mut result) = store.find(&migration::old_key(id, text))? else { return Ok(None) };
        migration::add_doubts(&mut result.record);
        store.state.add_result(key, &result.record, None)?;
        Ok(Some(result))
    }

    /// Settles how a document stands to its row of format 1. Returns any result, and whether the row still shows it.
    fn take_over(&mut self, arrival: &mut Arrival, index: usize) -> Result<(Option<Row>, bool)> {
        let earlier = self.writer.earlier(index)?.0.record;
        let (Ok(document), Some(key)) = (&arrival.input.document, &arrival.key) else {
            if earlier.is_ok() {
                arrival.found = Match::Same(index);
            }
            return Ok((None, true));
        };
        // A sheet shows the number 7 and the string "7" alike.
        for id in [&earlier.id, &arrival.input.id] {
            if let Some(mut result) = self.stored_by_format_1(id, &document.text, key)? {
                (result.record.warnings, result.record.doubts) = (earlier.warnings, earlier.doubts);
                return Ok((Some(result), true));
            }
        }
        if !earlier.is_ok() {
            return Ok((None, false));
        }
        let store = self.writer.store.as_mut().expect("only a stored job has rows");
        let (has_own_text, stored_at) = (earlier.text.is_some(), store.state.standing.format_1_ended);
        let carry_over = |file| migration::carry_over(earlier, &document.text, file, stored_at);
        let Some(record) = arrival.file.as_ref().and_then(carry_over) else {
            arrival.found = Match::Changed(index);
            return Ok((None, false));
        };
        if store.find(key)?.is_none() {
            store.state.add_result(key, &record, None)?;
        }
        // Its sources fit the text that it shows.
        if has_own_text {
            arrival.found = Match::Same(index);
        }
        Ok((Some(Row { record, ..Row::default() }), false))
    }

    fn poll(&mut self) -> Result<()> {
        let started = Instant::now();
        let done = self.extractor.get()?.poll_unordered();
        self.extractor.effort.in_model += started.elapsed();
        let Some((number, outcome)) = done else { return Ok(()) };
        let record = Record { retried_with: self.retried_with.clone(), ..outcome.into() };
        self.extractor.effort.tokens += record.usage.unwrap_or_default().total();
        let done = self.waiting.iter_mut().find(|entry| entry.number == Some(number)).expect("it was pushed");
        // Stored at once, so that a kill does not lose what waits behind a slow document.
        if let (Some(store), Some(key)) = (&mut self.writer.store, &done.arrival.key) {
            store.state.add_result(key, &record, Some(this_version()))?;
        }
        done.result = Some(Row { record, version: Some(this_version().into()), ..Row::default() });
        Ok(())
    }

    fn write(&mut self, Waiting { arrival, number, result, is_as_shown }: Waiting) -> Result<()> {
        self.waiting_bytes -= text_bytes(&arrival);
        let Arrival { input, key, origin, found, must_wait, .. } = *arrival;
        let is_resumed = number.is_none() && key.is_some();
        let mut row = Row { key, origin: Some(origin), ..result.expect("it is ready") };
        (row.record.id, row.record.input) = (input.id, input.carried);
        if let Ok(document) = input.document {
            row.record.attach(document);
        }
        self.writer.add(&mut row, found, must_wait, is_as_shown)?;
        row.record.text.take_if(|_| !self.writer.columns.with_text);
        Ok((self.report)(Event::Finished { record: &row.record, is_resumed })?)
    }
}
