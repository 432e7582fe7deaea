//! Decides what becomes of each row: it is added to the outputs at once, or waits for the rewrite that ends a run.

use super::Outputs;
use super::ledger::{Ledger, Match, Unmatched};
use super::outline::Outline;
use super::reports::{Replace, Reports};
use super::results_file::ResultsFile;
use super::row::{Columns, Row};
use super::state::Offset;
use super::store::{Mode, Store};
use super::summary::{Effort, Summary};
use crate::batch::BatchError;
use crate::batch::output_file::{Access, OutputFile};
use crate::document::Inputs;
use crate::json::plain;
use anyhow::{Result, ensure};
use std::collections::HashSet;
use std::time::Instant;

pub struct Writer {
    pub store: Option<Store>,
    /// The results, if they go to a pipe or a device, and so have no state.
    stream: Option<ResultsFile>,
    reports: Reports,
    outline: Outline,
    pub columns: Columns,
    pub is_update: bool,
    /// The rows that the job is to have when this run ends.
    planned: Vec<Offset>,
    /// Whether the output will have to be written anew for that.
    needs_rewrite: bool,
    /// Whether a new row is waiting, which those after it must then do too.
    is_holding: bool,
    changed: Vec<usize>,
}

impl Writer {
    pub fn claim(
        store: Option<Store>,
        outputs: &Outputs,
        mode: Mode,
        outline: Outline,
        columns: Columns,
    ) -> Result<Self> {
        let stream = outputs.results.as_ref().filter(|_| store.is_none());
        let stream = stream.map(|path| anyhow::Ok(ResultsFile::new(OutputFile::claim(path, Access::Usual)?)?));
        let results = store.as_ref().map(|store| store.output().metadata()).transpose()?;
        let replace = match (mode, &store) {
            (Mode::Overwrite, _) => Replace::Anything,
            (_, Some(store)) if store.is_resumed => Replace::Reports,
            _ => Replace::Nothing,
        };
        Ok(Self {
            reports: Reports::claim(outputs, results.as_ref().map_or(Access::Usual, Access::Like), replace)?,
            stream: stream.transpose()?,
            is_update: mode == Mode::Update && store.as_ref().is_some_and(|store| store.is_resumed),
            store,
            outline,
            columns,
            planned: Vec::new(),
            needs_rewrite: false,
            is_holding: false,
            changed: Vec::new(),
        })
    }

    pub fn is_resumed(&self) -> bool {
        self.store.as_ref().is_some_and(|store| store.is_resumed)
    }

    pub fn has_other_method(&self) -> bool {
        self.store.as_ref().is_some_and(|store| store.has_other_method)
    }

    /// Brings the outputs up to the stored rows, and returns what knows those rows' documents.
    pub fn begin(&mut self, inputs: &Inputs, is_retry: bool) -> Result<Ledger> {
        if let Some(stream) = &mut self.stream {
            stream.lay_out(&self.outline, &self.columns);
            stream.restart()?;
        }
        let mut ledger = Ledger::default();
        if let Some(store) = &mut self.store {
            store.begin(&self.outline, &self.columns)?;
            ledger = Ledger::read(&store.state, is_retry)?;
            if !self.is_update {
                self.planned = store.state.standing.rows.clone();
                // Said now, and not after hours of work on the wrong folder.
                self.refuse(&ledger.outside(&inputs.paths), |id, count| BatchError::Missing { id, count })?;
            }
        }
        self.write_reports()?;
        Ok(ledger)
    }

    fn write_reports(&mut self) -> Result<()> {
        self.reports.restart(&self.outline)?;
        let Some(Store { state, .. }) = &self.store else { return Ok(()) };
        state.standing.rows.iter().try_for_each(|&offset| self.reports.add(&state.row(offset)?))
    }

    /// One of the rows that the job had when this run began.
    pub fn earlier(&self, index: usize) -> Result<(Row, Offset)> {
        let state = &self.store.as_ref().expect("only a stored job has rows").state;
        let offset = state.standing.rows[index];
        Ok((state.row(offset)?, offset))
    }

    pub fn note_changed(&mut self, index: usize) {
        self.changed.push(index);
    }

    /// `is_as_shown` says that the output's row for it is still right, though the state had less of it.
    pub fn add(&mut self, row: &mut Row, found: Match, must_wait: bool, is_as_shown: bool) -> Result<()> {
        let earlier = found.index().map(|index| self.earlier(index)).transpose()?;
        if let (Some((earlier, _)), false) = (&earlier, self.is_update) {
            row.record.id = earlier.record.id.clone();
        }
        let Some(store) = &mut self.store else {
            self.stream.iter_mut().try_for_each(|stream| stream.add(&row.record))?;
            return self.reports.add(row);
        };
        self.is_holding |= must_wait && earlier.is_none();
        if earlier.is_none() && !self.is_holding && !self.is_update {
            self.planned.push(store.append(row)?);
            return self.reports.add(row);
        }
        let offset = match earlier {
            Some((earlier, offset)) if earlier == *row => offset,
            _ => {
                self.needs_rewrite |= !is_as_shown;
                store.state.add_draft(row)?
            }
        };
        match found.index().filter(|_| !self.is_update) {
            Some(index) => self.planned[index] = offset,
            None => self.planned.push(offset),
        }
        Ok(())
    }

    fn refuse(&self, rows: &[usize], refusal: fn(String, usize) -> BatchError) -> Result<()> {
        let Some(&first) = rows.first() else { return Ok(()) };
        Err(refusal(plain(&self.earlier(first)?.0.record.id), rows.len()).into())
    }

    pub fn finish(mut self, unmatched: Unmatched, effort: Effort, started: Instant) -> Result<Summary> {
        let Unmatched { gone, mended, missing } = unmatched;
        if !self.is_update {
            self.refuse(&self.changed, |id, count| BatchError::Changed { id, count })?;
            self.refuse(&missing, |id, count| BatchError::Missing { id, count })?;
            let mended: HashSet<_> = mended.iter().map(|&index| self.planned[index]).collect();
            self.planned.retain(|offset| !mended.contains(offset));
            self.needs_rewrite |= !mended.is_empty();
        }
        if let Some(store) = &mut self.store {
            let standing = &store.state.standing;
            ensure!(
                !self.is_update || !self.planned.is_empty() || standing.rows.is_empty(),
                "the inputs hold no documents, so an update would drop every row"
            );
            if self.planned != standing.rows || self.columns != standing.columns {
                if self.needs_rewrite || self.is_update {
                    store.rewrite(&self.planned, &self.outline, &self.columns)?;
                } else {
                    store.state.set_rows(&self.planned, &self.columns, false)?;
                }
                self.write_reports()?;
            }
        }
        self.store.iter_mut().try_for_each(Store::finish)?;
        let summary =
            std::mem::take(&mut self.reports.tally).finish(effort, gone.len() + missing.len(), started.elapsed());
        self.reports.finish(&summary)?;
        Ok(summary)
    }
}
