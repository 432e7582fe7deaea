//! Takes over a job whose state is in format 1.
//!
//! That format holds results under a hash of id and text, and nothing of the rows. So the rows are read back from the
//! output, and each gets its text and its file when its document is next seen.

use super::feed::WholeFile;
use super::outline::Outline;
use super::results_file::ResultsFile;
use super::row::{Columns, Row};
use super::sheet::{Sheet, error_cell, is_sheet};
use super::state::{Checkpoint, Offset, State, key_of};
use crate::document::Format;
use crate::evidence::IndexedText;
use crate::extract::{Failure, Reason};
use crate::json::{Path, excerpt, inline, parse_value};
use crate::record::Record;
use crate::warning::{Warning, WarningKind};
use anyhow::Result;
use serde_json::Value;
use sha2::Digest;
use std::collections::HashMap;
use std::io::Read;
use std::time::SystemTime;

/// Format 1 has only the sentences of warnings. Any other than these is about a part that was not read.
const KINDS: [(&str, WarningKind); 11] = [
    ("has no evidence in the text", WarningKind::NoEvidence),
    (", so it is null", WarningKind::Withdrawn),
    (" is left out", WarningKind::Withdrawn),
    ("is ambiguous, and may also mean", WarningKind::AmbiguousDate),
    ("was listed more than once", WarningKind::Repeated),
    ("more often than the text states it", WarningKind::Repeated),
    ("a repair ", WarningKind::Repaired),
    ("other pieces of the document gave", WarningKind::Rival),
    ("was composed from one piece", WarningKind::OnePiece),
    ("was found only on a second look", WarningKind::Retrieved),
    ("", WarningKind::Unread),
];

pub fn old_key(id: &Value, text: &str) -> String {
    key_of(&format!("{}\n{text}", inline(id)))
}

/// Gives a record of format 1 its `doubts`.
pub fn add_doubts(record: &mut Record) {
    if !record.doubts.is_empty() {
        return;
    }
    for sentence in std::mem::take(&mut record.warnings) {
        let (_, kind) = *KINDS.iter().find(|(words, _)| sentence.contains(words)).expect("the last fits any");
        let (path, message) = match sentence.split_once(": ") {
            Some((path, message)) if kind != WarningKind::Unread && !path.contains('"') => (parse_path(path), message),
            _ => (Path::default(), &*sentence),
        };
        let warning = Warning::new(path, kind, message);
        let is_faithful = warning.to_string() == sentence;
        record.warn(&if is_faithful { warning } else { Warning::new(Path::default(), kind, &sentence) });
    }
}

/// From `lines[2].price`.
fn parse_path(shown: &str) -> Path {
    let steps = shown.split(['.', '[']).filter(|step| !step.is_empty());
    steps.fold(Path::default(), |path, step| match step.strip_suffix(']').map(str::parse) {
        Some(Ok(index)) => path.index(index),
        _ => path.key(step),
    })
}

/// Adds the output's rows to the state, as far as they are whole and stand for stored results.
pub fn take_over_rows(state: &mut State, results: &mut ResultsFile, outline: &Outline, wanted: &Columns) -> Result<()> {
    let mut output = Vec::new();
    results.file.reader(0)?.read_to_end(&mut output)?;
    if let (Some(checkpoint), true) = (&state.standing.checkpoint, state.standing.is_finished && !output.is_empty())
        && format!("{:x}", results.hash_of_start(u64::MAX)?.finalize()) != checkpoint.written
    {
        return Err(results.edited());
    }
    state.end_format_1()?;
    let sheet = is_sheet(&results.file.path).then(|| Sheet::new(outline, &Columns::default()));
    let mut stored = HashMap::new();
    for offset in state.result_offsets() {
        stored.extend(state.result(offset)?.map(|result| (gist(&result.record, sheet.as_ref()), offset)));
    }
    let mut taken = Takeover { state, stored, rows: Vec::new(), columns: wanted.clone(), bytes: 0 };
    match &sheet {
        Some(sheet) => taken.read_sheet(&output, sheet)?,
        None => taken.read_lines(&output)?,
    }
    let Takeover { rows, columns, bytes, .. } = taken;
    state.set_rows(&rows, &columns, bytes == 0)?;
    if bytes > 0 {
        let written = format!("{:x}", results.hash_of_start(bytes)?.finalize());
        state.add_checkpoint(&Checkpoint { written, bytes, documents: rows.len() })?;
    }
    Ok(())
}

/// What the output shows of a result, by which its row leads back to it.
fn gist(record: &Record, sheet: Option<&Sheet>) -> Vec<String> {
    match sheet {
        Some(sheet) => sheet.fields(record).0.into_iter().chain([error_cell(record)]).map(unarmed).collect(),
        None => vec![inline(&(&record.value, &record.error, &record.sources, record.usage))],
    }
}

fn unarmed(cell: impl AsRef<str>) -> String {
    cell.as_ref().trim_start_matches('\'').to_owned()
}

struct Takeover<'a> {
    state: &'a mut State,
    stored: HashMap<Vec<String>, Offset>,
    rows: Vec<Offset>,
    columns: Columns,
    /// How much of the output is accounted for.
    bytes: u64,
}

impl Takeover<'_> {
    /// Documents that could not be read were never stored, so such a failure stands for itself.
    fn result(&self, gist: &[String], unreadable: Option<&str>) -> Result<Option<Row>> {
        match self.stored.get(gist) {
            Some(&offset) => self.state.result(offset),
            None => {
                let record = unreadable.map(|cause| Record::from(Err(Failure::new(Reason::BadInput, cause))));
                Ok(record.map(|record| Row { record, ..Row::default() }))
            }
        }
    }

    fn add(&mut self, mut row: Row, end: u64) -> Result<()> {
        add_doubts(&mut row.record);
        self.rows.push(self.state.add_draft(&row)?);
        self.bytes = end;
        Ok(())
    }

    fn read_lines(&mut self, output: &[u8]) -> Result<()> {
        for line in output.split_inclusive(|&byte| byte == b'\n').take_while(|line| line.ends_with(b"\n")) {
            let record = str::from_utf8(line).ok().and_then(|line| Record::from_line(parse_value(line).ok()?));
            let Some(record) = record else { break };
            let unreadable = record.error.as_ref().filter(|failure| failure.reason == Reason::BadInput);
            let Some(row) = self.result(&gist(&record, None), unreadable.map(|failure| &*failure.detail))? else {
                break;
            };
            if row.key.is_some() {
                self.columns.with_text = record.text.is_some();
            }
            if !record.input.is_empty() {
                self.columns.carried = record.input.keys().cloned().collect();
            }
            let Record { rejects, faulty_fields, .. } = row.record;
            let end = self.bytes + line.len() as u64;
            self.add(Row { record: Record { rejects, faulty_fields, ..record }, ..row }, end)?;
        }
        Ok(())
    }

    fn read_sheet(&mut self, output: &[u8], sheet: &Sheet) -> Result<()> {
        let mut reader = csv::Reader::from_reader(output);
        let Ok(header) = reader.headers().cloned() else { return Ok(()) };
        let fields = 2..2 + sheet.fields(&Record::default()).0.len();
        let error = header.iter().position(|name| name == "error").filter(|&error| error >= fields.end);
        let Some(error) = error.filter(|_| output[..reader.position().byte() as usize].ends_with(b"\n")) else {
            return Ok(());
        };
        let carried = header.iter().take(error).skip(fields.end);
        let carried = carried.map(|name| name.strip_prefix("input.").unwrap_or(name).to_owned()).collect();
        self.columns = Columns { carried, with_text: header.len() > error + 2 };
        self.bytes = reader.position().byte();
        let mut cells = csv::StringRecord::new();
        while reader.read_record(&mut cells).unwrap_or(false) {
            let end = reader.position().byte();
            let gist: Vec<_> = fields.clone().chain([error]).map(|column| unarmed(&cells[column])).collect();
            let row = self.result(&gist, cells[error].strip_prefix("bad_input: "))?;
            let Some(mut row) = row.filter(|_| output[..end as usize].ends_with(b"\n")) else { break };
            let record = &mut row.record;
            let carried = cells.iter().skip(fields.end).map(|cell| unarmed(cell).into());
            record.input = self.columns.carried.iter().cloned().zip(carried).collect();
            (record.id, record.text) = (unarmed(&cells[0]).into(), cells.get(error + 2).map(String::from));
            let is_added_by_sheet = |line: &&str| line.ends_with(" has no column") || line.starts_with("retried with ");
            record.warnings =
                cells[error + 1].lines().filter(|line| !is_added_by_sheet(line)).map(String::from).collect();
            self.add(row, end)?;
        }
        Ok(())
    }
}

/// A stored value with its sources moved into the text that today's reader gives, unless it is the file that has changed.
pub fn carry_over(old: Record, text: &str, file: &WholeFile, stored_at: Option<SystemTime>) -> Option<Record> {
    let is_untouched = file.modified.zip(stored_at).is_some_and(|(modified, stored)| modified <= stored);
    if !is_untouched && file.format == Format::Text {
        return None;
    }
    let evidence = IndexedText::new(text.to_owned());
    let mut record = Record { id: Value::Null, input: Default::default(), text: None, ..old };
    // What was not read then may have been read now, and the model still has not seen it. So those warnings stay.
    for (pointer, (old_start, _)) in std::mem::take(&mut record.sources) {
        let value = record.value.pointer(&pointer).cloned().unwrap_or_default();
        let places = evidence.places(&value);
        let places = places.iter().map(|place| evidence.characters(place.clone()));
        match places.min_by_key(|(start, _)| start.abs_diff(old_start)) {
            Some(place) => drop(record.sources.insert(pointer, place)),
            None if is_untouched => {
                let message = format!("{} has no evidence in the text", excerpt(&value));
                record.warn(&Warning::new(Path::from_pointer(&pointer), WarningKind::NoEvidence, message));
            }
            None => return None,
        }
    }
    if !is_untouched && record.sources.is_empty() {
        let message = "the result was made by an earlier version, and the file may have changed since";
        record.warn(&Warning::new(Path::default(), WarningKind::Stale, message));
    }
    Some(record)
}
