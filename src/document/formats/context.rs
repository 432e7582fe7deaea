//! What a parser has beside its bytes: a line to the reader that waits for it.

use super::Parsed;
use super::archive::Unpacked;
use crate::document::ocr::models::ModelFiles;
use crate::document::ocr::{Ocr, Scan};
use anyhow::{Result, anyhow};
use image::RgbImage;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;

pub const PARSER_FAILED: &str = "the file is damaged, or needs more than 2 GB to read";

/// What a parser tells the reader. Each one starts the time limit again.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Progress,
    /// The reader answers with an [`OcrSetup`], and its clock stands while it gets one.
    NeedsOcr,
    /// A document is begun. It has a name if it is a member of the file.
    Begun(Option<String>),
    Parsed(Result<Parsed, String>),
    /// The file is at its end, or the rest of it cannot be read.
    Finished(Result<(), String>),
}

/// The models and the number of threads, or why there are no models.
pub type OcrSetup = Result<(ModelFiles, usize), String>;

/// It lasts from file to file.
pub struct Context {
    /// How many files lie around the one that is being parsed.
    pub depth: usize,
    pub unpacked: Unpacked,
    /// How many of the file's next documents the reader has already, from a parser that then died.
    skip: usize,
    reports: Box<dyn Write>,
    ocr_setups: Receiver<OcrSetup>,
    ocr: Option<Result<Ocr, String>>,
}

impl Context {
    pub fn new(reports: Box<dyn Write>, ocr_setups: Receiver<OcrSetup>) -> Self {
        Self { depth: 0, unpacked: Unpacked::default(), skip: 0, reports, ocr_setups, ocr: None }
    }

    /// Runs the parser of a whole file, which hands over its documents with [`Self::document`].
    pub fn file(&mut self, skip: usize, parse: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        (self.depth, self.unpacked, self.skip) = (0, Unpacked::default(), skip);
        let end = self.guarded(parse);
        self.report(&Report::Finished(end))
    }

    /// Hands over one document: the file itself, or a `member` of it. Whatever happens in `parse`, be it an error, a
    /// crash or a hang, costs this document alone. Calls do not nest.
    ///
    /// # Errors
    /// Only if the reader has gone.
    pub fn document(&mut self, member: Option<&str>, parse: impl FnOnce(&mut Self) -> Result<Parsed>) -> Result<()> {
        if self.skip > 0 {
            self.skip -= 1;
            return self.progress();
        }
        self.report(&Report::Begun(member.map(str::to_owned)))?;
        let parsed = self.guarded(parse);
        self.report(&Report::Parsed(parsed))
    }

    /// Reads the picture of a page. The first call loads the models.
    pub fn ocr(&mut self, picture: &RgbImage, page_number: usize) -> Result<Scan> {
        let reports = &mut self.reports;
        let ocr = match &mut self.ocr {
            Some(ocr) => ocr,
            empty => {
                write_line(reports, &Report::NeedsOcr)?;
                let load = |(files, threads)| Ocr::load(&files, threads).map_err(|error| format!("{error:#}"));
                empty.insert(self.ocr_setups.recv()?.and_then(load))
            }
        };
        let ocr = ocr.as_ref().map_err(|cause| anyhow!("{cause}"))?;
        ocr.read(picture, page_number, &mut || write_line(reports, &Report::Progress))
    }

    /// Starts the time limit again. Call it for each page or attachment, and for nothing that can go on for ever.
    ///
    /// # Errors
    /// Only if the reader has gone.
    pub fn progress(&mut self) -> Result<()> {
        self.report(&Report::Progress)
    }

    /// Runs a parser, and takes its panic for an error.
    pub fn guarded<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T, String> {
        let depth = self.depth;
        let result = catch_unwind(AssertUnwindSafe(|| parse(self)));
        self.depth = depth;
        result.map_err(|_| PARSER_FAILED)?.map_err(|error| format!("{error:#}"))
    }

    fn report(&mut self, report: &Report) -> Result<()> {
        write_line(&mut self.reports, report)
    }
}

/// One message, as a line of JSON.
pub fn write_line(out: &mut dyn Write, message: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    out.write_all(&line)?;
    Ok(out.flush()?)
}
