//! A job's output. It is only ever added to, or written anew once it is known to hold nothing that a person typed.

use super::outline::Outline;
use super::row::Columns;
use super::sheet::{Sheet, is_sheet};
use super::state::{Checkpoint, State};
use crate::batch::BatchError;
use crate::batch::output_file::OutputFile;
use crate::record::Record;
use anyhow::Result;
use sha2::{Digest, Sha256};
use std::io::{self, Read};

pub struct ResultsFile {
    pub file: OutputFile,
    sheet: Option<Sheet>,
    with_text: bool,
    /// The bytes that are known to be ours, their hash, and the rows in them.
    confirmed: u64,
    hash: Sha256,
    rows: usize,
    /// More than `confirmed` while what a stopped run left is still being compared.
    length: u64,
}

impl ResultsFile {
    pub fn new(file: OutputFile) -> io::Result<Self> {
        Ok(Self {
            length: file.len()?,
            file,
            sheet: None,
            with_text: false,
            confirmed: 0,
            hash: Sha256::new(),
            rows: 0,
        })
    }

    pub fn lay_out(&mut self, outline: &Outline, columns: &Columns) {
        self.sheet = is_sheet(&self.file.path).then(|| Sheet::new(outline, columns));
        self.with_text = columns.with_text;
    }

    pub fn edited(&self) -> anyhow::Error {
        BatchError::Edited(self.file.path.clone()).into()
    }

    /// Empties it, and writes a sheet's header.
    pub fn restart(&mut self) -> Result<()> {
        self.file.truncate(0)?;
        (self.confirmed, self.hash, self.rows, self.length) = (0, Sha256::new(), 0, 0);
        self.write_header()
    }

    /// Checks it against the state, and adds the rows that a stopped run had stored and not written.
    pub fn catch_up(&mut self, state: &State) -> Result<()> {
        let standing = &state.standing;
        let checkpoint = standing.checkpoint.as_ref().filter(|_| self.length > 0);
        let is_intact = checkpoint.map_or(Ok(false), |checkpoint| self.skip_to(checkpoint))?;
        if standing.is_rewriting && is_intact && self.confirmed == self.length {
            self.restart()?;
        } else if standing.is_rewriting || checkpoint.is_none() {
            (self.confirmed, self.hash, self.rows) = (0, Sha256::new(), 0);
            self.write_header()?;
        } else if !is_intact {
            return Err(self.edited());
        }
        for &offset in standing.rows.iter().skip(self.rows) {
            self.add(&state.row(offset)?.record)?;
        }
        if self.has_surplus() && standing.is_finished {
            return Err(self.edited());
        }
        self.drop_torn_line()
    }

    /// Takes the start of the file as confirmed, if it is as the checkpoint says.
    fn skip_to(&mut self, checkpoint: &Checkpoint) -> io::Result<bool> {
        let hash = self.hash_of_start(checkpoint.bytes)?;
        let is_intact = format!("{:x}", hash.clone().finalize()) == checkpoint.written;
        if is_intact {
            (self.confirmed, self.hash, self.rows) = (checkpoint.bytes, hash, checkpoint.documents);
        }
        Ok(is_intact)
    }

    pub fn hash_of_start(&self, bytes: u64) -> io::Result<Sha256> {
        let mut hash = Sha256::new();
        io::copy(&mut self.file.reader(0)?.take(bytes), &mut hash)?;
        Ok(hash)
    }

    /// Whether it holds more than the state accounts for, as after a power cut or an edit.
    pub fn has_surplus(&self) -> bool {
        self.confirmed < self.length
    }

    /// Half a result line is nothing that a person typed.
    fn drop_torn_line(&mut self) -> Result<()> {
        let mut rest = Vec::new();
        self.file.reader(self.confirmed)?.read_to_end(&mut rest)?;
        if self.sheet.is_none() && !rest.contains(&b'\n') && crate::json::is_cut_off(&rest) {
            self.file.truncate(self.confirmed)?;
            self.length = self.confirmed;
        }
        Ok(())
    }

    fn write_header(&mut self) -> Result<()> {
        let header = self.sheet.as_ref().map(Sheet::header).unwrap_or_default();
        self.write(header.as_bytes())
    }

    pub fn add(&mut self, record: &Record) -> Result<()> {
        let row = match &self.sheet {
            Some(sheet) => sheet.row(record),
            None if self.with_text || record.text.is_none() => record.line(),
            None => Record { text: None, ..record.clone() }.line(),
        };
        self.rows += 1;
        self.write(row.as_bytes())
    }

    /// What is there already is compared, and not written again.
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let mut found = vec![0; (self.length - self.confirmed).min(bytes.len() as u64) as usize];
        if !self.file.has_length(self.length) {
            return Err(self.edited());
        }
        if !found.is_empty() {
            self.file.reader(self.confirmed)?.read_exact(&mut found)?;
        }
        let Some(rest) = bytes.strip_prefix(&found[..]) else { return Err(self.edited()) };
        self.file.append(rest)?;
        self.hash.update(bytes);
        self.confirmed += bytes.len() as u64;
        self.length = self.length.max(self.confirmed);
        Ok(())
    }

    /// Fails unless the file, as it is now, holds just what this job wrote.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let hash = self.hash.clone().finalize();
        if !self.file.is_in_place()? || self.hash_of_start(u64::MAX)?.finalize() != hash {
            return Err(self.edited());
        }
        Ok(Checkpoint { written: format!("{hash:x}"), bytes: self.confirmed, documents: self.rows })
    }
}
