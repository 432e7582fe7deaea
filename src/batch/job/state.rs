//! The stored state of a job: a log beside its output, to which everything is added before it is written anywhere
//! else. docs/batches.md gives the format.

use super::row::{Columns, Row};
use crate::batch::BatchError;
use crate::batch::output_file::{Access, OutputFile};
use crate::digest::sha256;
use crate::json::{inline, parse_value};
use crate::record::Record;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub const FORMAT_VERSION: u64 = 2;

/// Where an entry begins in the log.
pub type Offset = u64;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub formwork_state: u64,
    pub schema: String,
    pub method: String,
}

/// What the output held at some time: the first `documents` rows, in `bytes` with this hash.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(alias = "finished")]
    pub written: String,
    pub bytes: u64,
    pub documents: usize,
}

/// What the log says when it is read through.
#[derive(Default)]
pub struct Standing {
    /// The output's rows, in order.
    pub rows: Vec<Offset>,
    pub columns: Columns,
    pub checkpoint: Option<Checkpoint>,
    /// Whether the output was to be written anew after the checkpoint.
    pub is_rewriting: bool,
    /// Whether nothing follows the end of a run.
    pub is_finished: bool,
    pub ever_finished: bool,
    pub was_retried: bool,
    /// The method and the start of a retry that did not finish.
    pub open_retry: Option<(String, Offset)>,
    /// When the log was last written in format 1, if it was.
    pub format_1_ended: Option<SystemTime>,
    /// The start of each result's key, and its entry, sorted.
    results: Vec<(u64, Offset)>,
}

pub struct State {
    file: OutputFile,
    /// `None` if the log is empty.
    pub header: Option<Header>,
    pub standing: Standing,
    /// Where the last whole line ends.
    pub length: u64,
    /// When it had last been added to, before this run.
    modified: Option<SystemTime>,
}

/// What a result is stored under. Only the text counts, so a document may move or change its id.
pub fn key_of(text: &str) -> String {
    sha256(text)[..32].to_owned()
}

fn key_start(key: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(key.get(..16)?).ok()?, 16).ok()
}

/// The next line, unless it is torn.
fn next_line(log: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    log.read_until(b'\n', &mut line)?;
    Ok(line.ends_with(b"\n").then_some(line))
}

/// A line that is damaged reads as an empty entry.
fn parse(line: &[u8]) -> Value {
    let entry = str::from_utf8(line).ok().and_then(|line| parse_value(line).ok());
    entry.filter(Value::is_object).unwrap_or_else(|| json!({}))
}

impl Standing {
    fn follow(&mut self, line: &[u8], offset: Offset) {
        self.is_finished = false;
        // Nearly all lines are of these kinds, and need no parsing yet.
        if let Some(key) = line.strip_prefix(br#"{"document": ""#) {
            return self.results.extend(key_start(key).map(|key| (key, offset)));
        } else if line.starts_with(br#"{"row": "#) {
            return self.rows.push(offset);
        } else if line.starts_with(br#"{"draft": "#) {
            return;
        }
        let entry = parse(line);
        if let Ok((rows, columns)) = serde_json::from_value(json!([entry["rows"], entry["columns"]])) {
            (self.rows, self.columns) = (rows, columns);
            self.is_rewriting |= entry["rewrite"] == true;
        } else if let Some(time) = entry.get("format_1_ended") {
            self.format_1_ended = self.format_1_ended.or(SystemTime::deserialize(time).ok());
        } else if let Some(method) = entry["retry"].as_str() {
            (self.open_retry, self.was_retried) = (Some((method.to_owned(), offset)), true);
        } else if let Ok(checkpoint) = Checkpoint::deserialize(&entry) {
            (self.checkpoint, self.is_rewriting) = (Some(checkpoint), false);
            if entry.get("finished").is_some() {
                (self.is_finished, self.ever_finished, self.open_retry) = (true, true, None);
            }
        }
    }
}

impl State {
    pub fn path_beside(output: &Path) -> PathBuf {
        output.canonicalize().unwrap_or(output.into()).with_added_extension("state")
    }

    /// Locks and reads it, and changes nothing yet. If `may_discard`, one that cannot be read counts as empty.
    pub fn open(path: &Path, may_discard: bool) -> Result<Self> {
        let file = OutputFile::claim(path, Access::Owner)?;
        let (mut log, mut standing) = (file.reader(0)?, Standing::default());
        let may_be_ours = log.fill_buf()?.iter().zip(br#"{"formwork_state": "#).all(|(found, ours)| found == ours);
        let first = next_line(&mut log)?;
        let header = first.as_ref().and_then(|line| serde_json::from_slice::<Header>(line).ok());
        let header = header.filter(|header| (1..=FORMAT_VERSION).contains(&header.formwork_state));
        if header.is_none() && !may_discard && (first.is_some() || !may_be_ours) {
            return Err(BatchError::UnknownState(path.into()).into());
        }
        let mut length = first.map_or(0, |line| line.len() as u64);
        while let Some(line) = next_line(&mut log)?.filter(|_| header.is_some()) {
            standing.follow(&line, length);
            length += line.len() as u64;
        }
        standing.results.sort_unstable();
        Ok(Self { modified: file.metadata()?.modified().ok(), file, header, standing, length })
    }

    pub fn file(&self) -> &OutputFile {
        &self.file
    }

    /// Makes it ready to be added to.
    pub fn resume(&mut self) -> Result<()> {
        self.file.restrict(Access::Owner);
        Ok(self.file.truncate(self.length)?)
    }

    /// Drops all that it holds.
    pub fn restart(&mut self, header: Header) -> Result<()> {
        (self.length, self.standing) = (0, Standing::default());
        self.resume()?;
        self.append(&header)?;
        self.header = Some(header);
        Ok(())
    }

    /// Headers of all formats are of one length.
    pub fn replace_header(&mut self, header: Header) -> Result<()> {
        self.file.sync()?;
        self.file.reader(0)?.into_inner().write_all(inline(&header).as_bytes())?;
        self.header = Some(header);
        Ok(())
    }

    pub fn has_results(&self) -> bool {
        !self.standing.results.is_empty()
    }

    /// The entries of all results that earlier runs stored.
    pub fn result_offsets(&self) -> impl Iterator<Item = Offset> {
        self.standing.results.iter().map(|&(_, offset)| offset)
    }

    /// The latest result that an earlier run stored under a key, and where.
    pub fn find(&self, key: &str) -> Result<Option<(Row, Offset)>> {
        let (results, wanted) = (&self.standing.results, key_start(key.as_bytes()));
        let latest = results[..results.partition_point(|&(start, _)| Some(start) <= wanted)].last();
        let Some(&(_, offset)) = latest.filter(|(start, _)| Some(*start) == wanted) else { return Ok(None) };
        Ok(self.result(offset)?.filter(|row| row.key.as_deref() == Some(key)).map(|row| (row, offset)))
    }

    /// `None` if the entry is damaged.
    pub fn result(&self, offset: Offset) -> Result<Option<Row>> {
        let mut entry = self.entry(offset)?;
        entry["key"] = entry["document"].take();
        Ok(Row::from_entry(entry["result"].take(), entry))
    }

    pub fn row(&self, offset: Offset) -> Result<Row> {
        let mut entry = self.entry(offset)?;
        let kind = if entry.get("row").is_some() { "row" } else { "draft" };
        let line = entry[kind].take();
        Row::from_entry(line, entry).ok_or_else(|| BatchError::UnknownState(self.file.path.clone()).into())
    }

    fn entry(&self, offset: Offset) -> io::Result<Value> {
        Ok(parse(&next_line(&mut self.file.reader(offset)?)?.unwrap_or_default()))
    }

    pub fn add_result(&mut self, key: &str, result: &Record, version: Option<&str>) -> Result<()> {
        let start = format!(r#""document": "{key}", "result": {}"#, inline(result));
        self.append_after(
            &start,
            &json!({"version": version, "rejects": result.rejects, "fields": result.faulty_fields}),
        )?;
        Ok(())
    }

    /// Adds a row at the end of the output.
    pub fn add_row(&mut self, row: &Row) -> Result<Offset> {
        self.append_after(&format!(r#""row": {}"#, inline(&row.record)), &row.details())
    }

    /// Stores a row that counts only once [`Self::set_rows`] names it.
    pub fn add_draft(&mut self, row: &Row) -> Result<Offset> {
        self.append_after(&format!(r#""draft": {}"#, inline(&row.record)), &row.details())
    }

    /// With `rewrite`, the output is about to be written anew.
    pub fn set_rows(&mut self, rows: &[Offset], columns: &Columns, rewrite: bool) -> Result<()> {
        self.append(&json!({"rows": rows, "columns": columns, "rewrite": rewrite}))?;
        Ok(self.file.sync()?)
    }

    pub fn add_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.append(checkpoint)
    }

    pub fn end_format_1(&mut self) -> Result<()> {
        self.append(&json!({"format_1_ended": self.modified}))
    }

    pub fn begin_retry(&mut self, method: &str) -> Result<()> {
        self.append(&json!({"retry": method}))
    }

    pub fn finish(&mut self, Checkpoint { written, bytes, documents }: &Checkpoint) -> Result<()> {
        self.append(&json!({"finished": written, "bytes": bytes, "documents": documents}))
    }

    fn append(&mut self, entry: &impl Serialize) -> Result<()> {
        self.append_line(inline(entry)).map(drop)
    }

    /// Records are written straight to text, since a detour through a `Value` would respell their numbers.
    fn append_after(&mut self, first_members: &str, others: &Value) -> Result<Offset> {
        self.append_line(format!("{{{first_members}, {}", &inline(others)[1..]))
    }

    fn append_line(&mut self, entry: String) -> Result<Offset> {
        let (line, offset) = (entry + "\n", self.length);
        let resumable = |error| BatchError::Other(format!("{error}; when that is put right, the same job goes on"));
        self.file.append(line.as_bytes()).map_err(resumable)?;
        self.length += line.len() as u64;
        // Results of this run are not looked up again, and would unsort the index.
        if !line.starts_with(r#"{"document""#) {
            self.standing.follow(line.as_bytes(), offset);
        }
        Ok(offset)
    }
}
