//! A job's output and its state, kept in step so that a kill at any moment loses and mixes nothing.

use super::fingerprint::Fingerprint;
use super::migration;
use super::outline::Outline;
use super::results_file::ResultsFile;
use super::row::{Columns, Row};
use super::state::{FORMAT_VERSION, Header, Offset, State};
use crate::batch::BatchError;
use crate::batch::output_file::{Access, OutputFile};
use anyhow::{Result, ensure};
use std::path::Path;

/// What to do with an earlier run's output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Keep its rows, and add those of new documents.
    #[default]
    Continue,
    /// Make it hold just today's inputs, in their order. Only what has no stored result is extracted.
    Update,
    /// Start again, unless the same job was left unfinished.
    Overwrite,
}

pub struct Store {
    pub state: State,
    results: ResultsFile,
    header: Header,
    mode: Mode,
    is_retry: bool,
    /// Whether stored results are used.
    pub is_resumed: bool,
    /// Whether this run's model, examples or limits are not the job's own.
    pub has_other_method: bool,
    /// Failures that were stored before this offset are tried again.
    retry_before: Offset,
}

impl Store {
    /// Locks both files, and decides whether their job goes on. It changes nothing in them.
    pub fn open(path: &Path, fingerprint: &Fingerprint, mode: Mode, is_retry: bool) -> Result<Self> {
        let results = OutputFile::claim(path, Access::Usual)?;
        let state = State::open(&State::path_beside(path), mode == Mode::Overwrite)?;
        let has_schema = state.header.as_ref().is_some_and(|found| found.schema == fingerprint.schema);
        let has_method = state.header.as_ref().is_some_and(|found| fingerprint.methods.contains(&found.method));
        let (is_same, standing) = (has_schema && has_method, &state.standing);
        let is_resumed = match mode {
            // The same command must go on after a kill, even if it says to overwrite.
            Mode::Overwrite => is_same && !results.was_absent() && !standing.ever_finished && !standing.was_retried,
            _ if is_retry => has_schema,
            Mode::Update => is_same,
            Mode::Continue => is_same && !results.was_absent(),
        };
        if !is_resumed && mode != Mode::Overwrite {
            if state.header.is_none() {
                ensure!(!is_retry, "there is nothing to retry, since {} is missing", state.file().path.display());
                results.require_empty()?;
            }
            // Deleting the output is a way to start again. Asking for its update is not.
            let would_lose_results = state.has_results() && (mode == Mode::Update || !results.was_absent());
            if is_retry || would_lose_results || results.len()? > 0 {
                let refusal = if has_schema { BatchError::OtherMethod } else { BatchError::OtherSchema };
                return Err(refusal(path.into()).into());
            }
        }
        let (schema, method) = (fingerprint.schema.clone(), fingerprint.methods[0].clone());
        Ok(Self {
            state,
            results: ResultsFile::new(results)?,
            header: Header { formwork_state: FORMAT_VERSION, schema, method },
            mode,
            is_retry,
            is_resumed,
            has_other_method: is_resumed && !has_method,
            retry_before: 0,
        })
    }

    pub fn output(&self) -> &OutputFile {
        &self.results.file
    }

    /// Brings both files to where this run starts from.
    pub fn begin(&mut self, outline: &Outline, columns: &Columns) -> Result<()> {
        if !self.is_resumed || self.mode == Mode::Overwrite {
            return self.begin_without_rows(outline, columns);
        }
        self.state.resume()?;
        if let Some(found) = self.state.header.clone().filter(|found| found.formwork_state == 1) {
            migration::take_over_rows(&mut self.state, &mut self.results, outline, columns)?;
            self.state.replace_header(Header { formwork_state: FORMAT_VERSION, ..found })?;
        }
        if self.state.standing.rows.is_empty() && self.results.file.len()? == 0 {
            self.state.set_rows(&[], columns, true)?;
        }
        self.results.lay_out(outline, &self.state.standing.columns);
        self.results.catch_up(&self.state)?;
        if self.mode != Mode::Update && self.state.standing.columns != *columns {
            return Err(BatchError::OtherColumns(self.output().path.clone()).into());
        }
        if !self.results.has_surplus() {
            self.state.add_checkpoint(&self.results.checkpoint()?)?;
        } else if self.mode == Mode::Update || self.is_retry {
            return Err(self.results.edited());
        }
        if self.is_retry {
            self.begin_retry()?;
        }
        Ok(())
    }

    fn begin_without_rows(&mut self, outline: &Outline, columns: &Columns) -> Result<()> {
        // Old rows go before the old state does, so that a kill between the two mixes nothing.
        self.results.file.truncate(0)?;
        if self.is_resumed {
            self.state.resume()?;
            self.state.replace_header(self.header.clone())?;
        } else {
            self.state.restart(self.header.clone())?;
        }
        self.state.set_rows(&[], columns, true)?;
        self.results.lay_out(outline, columns);
        self.results.restart()
    }

    fn begin_retry(&mut self) -> Result<()> {
        match &self.state.standing.open_retry {
            Some((method, start)) if *method == self.header.method => self.retry_before = *start,
            _ => {
                self.retry_before = self.state.length;
                self.state.begin_retry(&self.header.method)?;
            }
        }
        Ok(())
    }

    /// What an earlier run made of a text, unless that is to be tried again.
    pub fn find(&self, key: &str) -> Result<Option<Row>> {
        let Some((result, offset)) = self.state.find(key)? else { return Ok(None) };
        Ok((result.record.is_ok() || offset >= self.retry_before).then_some(result))
    }

    pub fn append(&mut self, row: &Row) -> Result<Offset> {
        let offset = self.state.add_row(row)?;
        self.results.add(&row.record)?;
        Ok(offset)
    }

    /// Makes these the job's rows, and writes the output anew.
    pub fn rewrite(&mut self, rows: &[Offset], outline: &Outline, columns: &Columns) -> Result<()> {
        self.state.add_checkpoint(&self.results.checkpoint()?)?;
        self.state.set_rows(rows, columns, true)?;
        self.results.lay_out(outline, columns);
        self.results.restart()?;
        rows.iter().try_for_each(|&offset| self.results.add(&self.state.row(offset)?.record))
    }

    pub fn finish(&mut self) -> Result<()> {
        let checkpoint = self.results.checkpoint()?;
        self.results.file.sync()?;
        self.state.finish(&checkpoint)
    }
}
