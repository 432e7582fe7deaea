//! What a job writes besides its results: the review page, the log of rejected replies, and the summary.
//! They follow from the rows alone, so each run writes them anew.

use super::Outputs;
use super::outline::Outline;
use super::row::Row;
use super::summary::{Summary, Tally};
use crate::batch::output_file::{Access, OutputFile};
use crate::document::JobFile;
use crate::json::{inline, is_cut_off};
use crate::record::{Record, Reject};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use std::io::{BufRead, Read};
use std::path::PathBuf;

const REVIEW_PAGE: &str = concat!(include_str!("review.html"), "<script>\n", include_str!("review.js"), "</script>\n");

pub struct Reports {
    review: Option<OutputFile>,
    rejects: Option<OutputFile>,
    summary: Option<OutputFile>,
    pub tally: Tally,
}

/// Which files that exist may be replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Replace {
    Nothing,
    /// Those of the same kind.
    Reports,
    Anything,
}

impl Reports {
    /// Locks the files, and changes nothing in them yet.
    pub fn claim(outputs: &Outputs, access: Access, replace: Replace) -> Result<Self> {
        let claim = |path: &Option<PathBuf>, kind, access| {
            let Some(path) = path else { return Ok(None) };
            let file = OutputFile::claim(path, access)?;
            match replace {
                Replace::Nothing => file.require_empty()?,
                Replace::Reports => ensure!(
                    file.len()? == 0 || is_unedited(&file, kind)?,
                    "{} exists, and is not as a job wrote it; choose another name",
                    path.display()
                ),
                Replace::Anything => {}
            }
            file.restrict(access);
            Ok(Some(file))
        };
        Ok(Self {
            review: claim(&outputs.review, JobFile::ReviewPage, access)?,
            rejects: claim(&outputs.rejects, JobFile::Rejects, Access::Owner)?,
            summary: claim(&outputs.summary, JobFile::Summary, access)?,
            tally: Tally::default(),
        })
    }

    pub fn restart(&mut self, outline: &Outline) -> Result<()> {
        self.tally = Tally::default();
        for file in [&mut self.review, &mut self.rejects, &mut self.summary].into_iter().flatten() {
            file.truncate(0)?;
        }
        if let Some(page) = &mut self.review {
            page.append((REVIEW_PAGE.to_owned() + &page_data("outline", &json!(outline))).as_bytes())?;
        }
        Ok(())
    }

    pub fn add(&mut self, row: &Row) -> Result<()> {
        self.tally.add(row);
        let record = &row.record;
        if let Some(log) = &mut self.rejects {
            for reject in &record.rejects {
                log.append(reject_line(&record.id, reject).as_bytes())?;
            }
        }
        if let Some(page) = &mut self.review {
            page.append(page_data("document", &for_browser(record)).as_bytes())?;
        }
        Ok(())
    }

    pub fn finish(&mut self, summary: &Summary) -> Result<()> {
        if let Some(file) = &mut self.summary {
            file.append((inline(summary) + "\n").as_bytes())?;
        }
        Ok(())
    }
}

fn reject_line(id: &Value, reject: &Reject) -> String {
    format!("{{\"id\": {}, {}\n", inline(id), &inline(reject)[1..])
}

/// Whether a job wrote it. A full disk may have cut it off.
fn is_unedited(file: &OutputFile, kind: JobFile) -> Result<bool> {
    let mut start = Vec::new();
    file.reader(0)?.take(REVIEW_PAGE.len() as u64).read_to_end(&mut start)?;
    let is_of_kind = JobFile::of_content(&start[..]) == Some(kind);
    if kind == JobFile::ReviewPage {
        return Ok(is_of_kind || REVIEW_PAGE.as_bytes().starts_with(&start));
    }
    for line in file.reader(0)?.split(b'\n') {
        let line = line?;
        let is_ours = match serde_json::from_slice::<Value>(&line) {
            Ok(entry) if kind == JobFile::Rejects => serde_json::from_value(entry.clone())
                .is_ok_and(|reject| reject_line(&entry["id"], &reject).trim_end().len() == line.len()),
            Ok(_) => is_of_kind,
            Err(_) => is_cut_off(&line),
        };
        if !is_ours {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Ids and values travel as JSON text, since a browser would round their numbers.
fn for_browser(record: &Record) -> Value {
    let mut shown = json!(record);
    shown["id"] = inline(&record.id).into();
    shown["value"] = record.whole_value().map(|value| inline(&value)).into();
    shown
}

/// With no `<` in it, no text can end the element.
fn page_data(class: &str, data: &Value) -> String {
    let data = data.to_string().replace('<', "\\u003c");
    format!("<script type=\"application/json\" class=\"{class}\">{data}</script>\n")
}
