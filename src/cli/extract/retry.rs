//! A retry rewrites the output as it goes, so its documents are first checked against the rows that are there.

use super::journal::Journal;
use super::results::is_sheet;
use super::sheet::plain;
use anyhow::{Result, bail, ensure};
use formwork::document::Input as Document;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

const ADVICE: &str = "give it the same inputs, or add --update to drop the others";

struct Row {
    id: String,
    is_ok: bool,
    /// Once it is mended, such a row may get another id, or become several.
    is_bad_input: bool,
}

/// Leaves out a torn row.
fn rows(output: &Path) -> Result<Box<dyn Iterator<Item = Row>>> {
    let file = BufReader::new(File::open(output)?);
    if is_sheet(output) {
        let mut reader = csv::Reader::from_reader(file);
        let error = reader.byte_headers()?.iter().position(|name| name == b"error");
        return Ok(Box::new(reader.into_records().map_while(Result::ok).filter_map(move |cells| {
            let is_bad_input = cells.get(error?)?.starts_with("bad_input");
            Some(Row { id: cells.get(0)?.into(), is_ok: cells.get(1)? == "true", is_bad_input })
        })));
    }
    Ok(Box::new(file.lines().map_while(Result::ok).filter_map(|line| {
        let line = formwork::parse_json(&line).ok()?;
        let is_bad_input = line["error"]["reason"] == "bad_input";
        Some(Row { id: plain(line.get("id")?), is_ok: line["ok"] == true, is_bad_input })
    })))
}

/// Fails if a row would vanish, or a good one change. `checked` takes each document back.
pub fn check(
    output: &Path,
    journal: &mut Journal,
    documents: impl IntoIterator<Item = Document>,
    mut checked: impl FnMut(Document),
) -> Result<()> {
    let before = journal.documents().unwrap_or(0).max(rows(output)?.count() as u64);
    let (mut to_keep, mut now) = (rows(output)?.filter(|row| !row.is_bad_input).peekable(), 0);
    for document in documents {
        let (id, is_ok) = (plain(&document.id), journal.find(&document)?.is_some_and(|record| record.is_ok()));
        // A sheet puts an apostrophe before an id that could run.
        to_keep.next_if(|row| (row.id == id || row.id.strip_prefix('\'') == Some(&id)) && (is_ok || !row.is_ok));
        now += 1;
        checked(document);
    }
    ensure!(now >= before, "--retry-failed needs the job's {before} documents, and has {now}; {ADVICE}");
    if let Some(Row { id, .. }) = to_keep.next() {
        bail!("--retry-failed needs the job's documents, and {id:?} is missing, moved or changed; {ADVICE}");
    }
    Ok(())
}
