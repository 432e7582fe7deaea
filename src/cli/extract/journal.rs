//! The stored state of a job: a file beside the output, to which each finished document is added before its result
//! is written anywhere else. docs/batches.md gives the format.

use super::record::Record;
use crate::cli::output::{OutputFile, is_stream};
use anyhow::{Context, Result, ensure};
use formwork::document::Input as Document;
use formwork::{json_line, parse_json};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

const FORMAT_VERSION: u64 = 1;

/// What to do with an earlier run's work.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Continue,
    Update,
    RetryFailed,
    Overwrite,
}

/// Hashes of all that decides a result, besides its document.
pub struct Job {
    schema: String,
    /// The model, the examples and the limits, which a retry may change.
    method: String,
}

impl Job {
    pub fn new(schema: &str, method: &Value) -> Self {
        Self {
            schema: format!("{:x}", Sha256::digest(schema)),
            method: format!("{:x}", Sha256::digest(method.to_string())),
        }
    }
}

pub struct Journal {
    output: PathBuf,
    path: PathBuf,
    file: BufReader<File>,
    earlier: Earlier,
    /// The line that this run starts with, once it is sure to run.
    opening: Option<Value>,
    /// Failures above this offset are to be tried again.
    retry_above: u64,
    pub is_resumed: bool,
    pub has_other_method: bool,
}

#[derive(Default)]
struct Earlier {
    /// The start of each record's key, and its offset, in order.
    index: Vec<(u64, u64)>,
    /// Where the last whole line ends.
    length: u64,
    /// The hash of the output, if the last run finished.
    finished: Option<Value>,
    /// The length of that output, if a later run has gone on from its end.
    appended_from: Option<u64>,
    /// The method and the offset of a retry that did not finish.
    open_retry: Option<(Value, u64)>,
    was_retried: bool,
    /// How many the job had when it last finished.
    documents: Option<u64>,
}

pub fn path_beside(output: &Path) -> Option<PathBuf> {
    (!is_stream(output)).then(|| output.canonicalize().unwrap_or(output.into()).with_added_extension("state"))
}

fn key(document: &Document) -> Option<String> {
    let hash =
        Sha256::new().chain_update(json_line(&document.id) + "\n").chain_update(&document.document.as_ref().ok()?.text);
    Some(format!("{:x}", hash.finalize())[..32].to_owned())
}

fn key_start(key: &str) -> Option<u64> {
    u64::from_str_radix(key.get(..16)?, 16).ok()
}

fn hash_of(path: &Path, max_bytes: Option<u64>) -> Result<Value> {
    let mut hash = Sha256::new();
    std::io::copy(&mut File::open(path)?.take(max_bytes.unwrap_or(u64::MAX)), &mut hash)?;
    Ok(format!("{:x}", hash.finalize()).into())
}

/// The next line and its length, unless it is torn. One that is damaged reads as null.
fn read_entry(file: &mut impl BufRead) -> Result<Option<(Value, u64)>> {
    let mut line = Vec::new();
    file.read_until(b'\n', &mut line)?;
    let entry = str::from_utf8(&line).ok().and_then(|line| parse_json(line).ok());
    Ok(line.ends_with(b"\n").then(|| (entry.unwrap_or_default(), line.len() as u64)))
}

impl Earlier {
    fn read(file: &mut impl BufRead, start: u64) -> Result<Self> {
        let mut earlier = Self { length: start, ..Self::default() };
        let mut finished_bytes = None;
        while let Some((entry, length)) = read_entry(file)? {
            earlier.index.extend(entry["document"].as_str().and_then(key_start).map(|key| (key, earlier.length)));
            if let Some(method) = entry.get("retry") {
                (earlier.open_retry, earlier.was_retried) = (Some((method.clone(), earlier.length)), true);
            }
            if entry.get("document").is_none() {
                earlier.finished = entry.get("finished").cloned();
                earlier.documents = entry["documents"].as_u64().or(earlier.documents);
                earlier.open_retry.take_if(|_| earlier.finished.is_some());
                (finished_bytes, earlier.appended_from) = (entry["bytes"].as_u64(), None);
            } else {
                earlier.appended_from = finished_bytes;
            }
            earlier.length += length;
        }
        earlier.index.sort_unstable();
        Ok(earlier)
    }
}

impl Journal {
    /// Locks the output, and decides whether its job goes on. Nothing is changed until [`Self::begin`].
    pub fn open(output: &Path, path: PathBuf, job: &Job, mode: Mode) -> Result<(Self, OutputFile)> {
        let (name, was_deleted) = (output.display(), !output.exists());
        let mut results = OutputFile::lock(output)?;
        if !path.exists() {
            ensure!(mode != Mode::RetryFailed, "there is nothing to retry, since {} is missing", path.display());
            results = results.unless_occupied(mode == Mode::Overwrite)?;
        }
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let mut file = BufReader::new(file.with_context(|| format!("cannot write {}", path.display()))?);
        let header = json!({"formwork_state": FORMAT_VERSION, "schema": job.schema, "method": job.method});
        let may_be_ours = file.fill_buf()?.iter().zip(br#"{"formwork_state": "#).all(|(found, ours)| found == ours);
        let (found, start) = read_entry(&mut file)?.unwrap_or_default();
        ensure!(
            mode == Mode::Overwrite || (may_be_ours && (start == 0 || found["formwork_state"] == FORMAT_VERSION)),
            "{} is not a state that this version can read; upgrade formwork, or pass --overwrite to start again",
            path.display()
        );
        let earlier = Earlier::read(&mut file, start)?;
        let is_resumed = match mode {
            Mode::Continue => found == header && !was_deleted,
            Mode::Update => found == header,
            Mode::RetryFailed => found["schema"] == header["schema"],
            // The same command must go on after a kill, even with this option in it.
            Mode::Overwrite => found == header && !was_deleted && earlier.finished.is_none() && !earlier.was_retried,
        };
        if !is_resumed && mode != Mode::Overwrite {
            let (what, or_retry) = if found["schema"] == header["schema"] {
                ("model, examples or limits", ", or --retry-failed to redo only its failures")
            } else {
                ("schema or rules", "")
            };
            ensure!(
                results.is_empty() && mode != Mode::RetryFailed,
                "{name} was made with a different {what}; choose another output, or pass --overwrite to start again{or_retry}"
            );
        }
        let is_revised = matches!(mode, Mode::Update | Mode::RetryFailed);
        if let (true, false, Some(hash)) = (is_revised, results.is_empty(), &earlier.finished) {
            ensure!(
                *hash == hash_of(output, earlier.appended_from)?,
                "{name} has been edited; rename it, and it will be written anew"
            );
        }
        let open_retry = earlier.open_retry.as_ref().filter(|(method, _)| *method == job.method);
        let (opening, retry_above) = match (mode, open_retry) {
            _ if !is_resumed => (Some(header.clone()), 0),
            (Mode::RetryFailed, Some(&(_, offset))) => (None, offset),
            (Mode::RetryFailed, None) => (Some(json!({"retry": job.method})), earlier.length),
            (Mode::Update, _) => (Some(json!({"update": true})), 0),
            _ => (None, 0),
        };
        results.may_replace = mode != Mode::Continue;
        let earlier = if is_resumed { earlier } else { Earlier::default() };
        let (output, has_other_method) = (output.into(), is_resumed && found != header);
        Ok((Self { output, path, file, earlier, opening, retry_above, is_resumed, has_other_method }, results))
    }

    pub fn begin(&mut self) -> Result<()> {
        self.file.get_ref().set_len(self.earlier.length)?;
        self.opening.take().map_or(Ok(()), |entry| self.append(&entry))
    }

    /// What an earlier run made of this very document, unless that is to be tried again.
    pub fn find(&mut self, document: &Document) -> Result<Option<Record>> {
        let index = &self.earlier.index;
        let Some(key) = index.first().and_then(|_| key(document)) else { return Ok(None) };
        let latest = index[..index.partition_point(|&(start, _)| Some(start) <= key_start(&key))].last();
        let Some(&(_, offset)) = latest else { return Ok(None) };
        self.file.seek(SeekFrom::Start(offset))?;
        let (mut entry, _) = read_entry(&mut self.file)?.unwrap_or_default();
        let record = match ["document", "result", "rejects", "fields"].map(|name| entry[name].take()) {
            [found, Value::Object(result), Value::Array(rejects), Value::Array(faulty_fields)] if found == key => {
                Record { result, rejects, faulty_fields }
            }
            _ => return Ok(None),
        };
        Ok((record.is_ok() || offset >= self.retry_above).then_some(record))
    }

    /// A document that could not be read is not stored, so each run tries it again.
    pub fn add(&mut self, document: &Document, record: &Record) -> Result<()> {
        #[derive(serde::Serialize)]
        struct Entry<'a> {
            document: String,
            result: &'a serde_json::Map<String, Value>,
            rejects: &'a [Value],
            fields: &'a [Value],
        }
        let Record { result, rejects, faulty_fields: fields } = record;
        key(document).map_or(Ok(()), |document| self.append(&Entry { document, result, rejects, fields }))
    }

    pub fn documents(&self) -> Option<u64> {
        self.earlier.documents
    }

    pub fn never_finished(&self) -> bool {
        self.earlier.finished.is_none()
    }

    pub fn finish(&mut self, documents: u64) -> Result<()> {
        let (hash, bytes) = (hash_of(&self.output, None)?, self.output.metadata()?.len());
        self.append(&json!({"finished": hash, "bytes": bytes, "documents": documents}))
    }

    fn append(&mut self, entry: &impl serde::Serialize) -> Result<()> {
        self.file.seek(SeekFrom::End(0))?;
        self.file.get_ref().write_all((json_line(entry) + "\n").as_bytes()).with_context(|| {
            format!("cannot write {}; when that is put right, the same command goes on", self.path.display())
        })
    }
}
