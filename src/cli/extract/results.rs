//! Every file that a job writes. Each is written from its start on every run, from stored results where there are any.

use super::journal::{self, Job, Journal, Mode};
use super::record::{Record, whole_value, with_id};
use super::sheet::{Sheet, plain};
use super::summary::Summary;
use crate::cli::output::{Output, OutputFile};
use anyhow::{Result, ensure};
use formwork::document::Input as Document;
use formwork::{Outline, json_line};
use serde_json::{Value, json};
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

const REVIEW_PAGE: &str = concat!(include_str!("review.html"), "<script>\n", include_str!("review.js"), "</script>\n");

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
pub struct ResultArgs {
    #[command(flatten)]
    output: Output,
    /// Bring OUT up to date with changed inputs, keeping the results of unchanged documents
    #[arg(long, requires = "path", conflicts_with = "overwrite")]
    update: bool,
    /// Redo the failures in OUT, if wanted with another model, other examples or other limits
    #[arg(long, requires = "path", conflicts_with = "overwrite")]
    retry_failed: bool,
    /// Add to each result the text that its sources point into
    #[arg(long)]
    with_text: bool,
    /// Write a page on which to check and correct the results
    #[arg(long, value_name = "FILE.html")]
    review: Option<PathBuf>,
    /// Write the closing summary as JSON
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
    /// Write each rejected reply, raw and with its errors, to this file
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
}

impl ResultArgs {
    pub fn paths(&self) -> [Option<PathBuf>; 5] {
        [self.output.path.clone(), self.state(), self.review.clone(), self.summary.clone(), self.rejects.clone()]
    }

    /// The output of a retry that may drop no row of it.
    pub fn output_to_keep(&self) -> Option<&Path> {
        self.output.path.as_deref().filter(|_| self.retry_failed && !self.update)
    }

    fn state(&self) -> Option<PathBuf> {
        journal::path_beside(self.output.path.as_ref()?)
    }

    fn mode(&self) -> Mode {
        match self {
            Self { retry_failed: true, .. } => Mode::RetryFailed,
            Self { update: true, .. } => Mode::Update,
            Self { output: Output { overwrite: true, .. }, .. } => Mode::Overwrite,
            _ => Mode::Continue,
        }
    }
}

enum Form {
    Lines,
    Sheet(Sheet),
    /// For a person to read.
    Indented,
}

pub struct Results {
    form: Form,
    with_text: bool,
    outline: Outline,
    pub journal: Option<Journal>,
    /// Without one, results go to standard output.
    output: Option<OutputFile>,
    review: Option<OutputFile>,
    rejects: Option<OutputFile>,
    summary: Option<OutputFile>,
}

impl Results {
    /// Claims the files, and changes nothing in them yet.
    pub fn open(
        args: &ResultArgs,
        job: impl FnOnce() -> Result<Job>,
        outline: Outline,
        carried: &[String],
        is_one_document: bool,
    ) -> Result<Self> {
        let (path, overwrite) = (args.output.path.as_deref(), args.output.overwrite);
        let ending = path.and_then(Path::extension).unwrap_or_default().to_string_lossy().to_lowercase();
        ensure!(
            !["xlsx", "xls", "ods"].contains(&&*ending),
            "results cannot be written as .{ending}; for a spreadsheet, end OUT in .csv"
        );
        let (journal, output) = match (path, args.state()) {
            (Some(path), Some(state)) => Some(Journal::open(path, state, &job()?, args.mode())?).unzip(),
            _ => (None, path.map(OutputFile::lock).transpose()?),
        };
        let is_resumed = journal.as_ref().is_some_and(|journal| journal.is_resumed);
        let beside = |path: &PathBuf, is_ours: fn(&Path) -> Result<bool>| {
            let mut file = OutputFile::lock(path)?;
            file.may_replace = args.mode() != Mode::Continue;
            ensure!(
                overwrite || !file.may_replace || file.is_empty() || is_ours(path)?,
                "{} exists, and is not what this option writes; choose another name",
                path.display()
            );
            if is_resumed { Ok(file) } else { file.unless_occupied(overwrite) }
        };
        // A summary has timings, so an earlier one is never just continued.
        let summary = |path: &PathBuf| {
            let is_summary = || std::fs::read(path).is_ok_and(|found| found.starts_with(br#"{"documents": "#));
            OutputFile::lock(path)?.unless_occupied(overwrite || (is_resumed && path.is_file() && is_summary()))
        };
        let form = match path.map(is_sheet) {
            Some(true) => Form::Sheet(Sheet::new(&outline, carried, args.with_text)),
            None if is_one_document && std::io::stdout().is_terminal() => Form::Indented,
            _ => Form::Lines,
        };
        Ok(Self {
            form,
            with_text: args.with_text,
            outline,
            journal,
            output,
            review: args.review.as_ref().map(|path| beside(path, is_review_page)).transpose()?,
            rejects: args.rejects.as_ref().map(|path| beside(path, is_rejects_log)).transpose()?,
            summary: args.summary.as_ref().map(summary).transpose()?,
        })
    }

    pub fn begin(&mut self) -> Result<()> {
        // Old results go before the old state does, so that a kill between the two mixes nothing.
        if !self.journal.as_ref().is_some_and(|journal| journal.is_resumed) {
            self.drop_rests()?;
        }
        self.summary.iter_mut().try_for_each(OutputFile::drop_rest)?;
        self.journal.iter_mut().try_for_each(Journal::begin)?;
        if let (Form::Sheet(sheet), Some(output)) = (&self.form, &mut self.output) {
            output.write_all(&sheet.header()?)?;
        }
        if let Some(page) = &mut self.review {
            page.write_all((REVIEW_PAGE.to_owned() + &page_data("outline", &json!(self.outline))).as_bytes())?;
        }
        Ok(())
    }

    pub fn write(&mut self, document: &Document, record: &Record, was_stored: bool) -> Result<()> {
        let line = record.line(document, self.with_text);
        let bytes = match &self.form {
            Form::Lines => (json_line(&line) + "\n").into_bytes(),
            Form::Sheet(sheet) => sheet.row(&line)?,
            Form::Indented => indented(&line).into_bytes(),
        };
        match &mut self.output {
            Some(output) => {
                // A stored result's torn line is the start of these very bytes, so one that differs was edited.
                output.may_be_torn = !was_stored && self.journal.as_ref().is_some_and(Journal::never_finished);
                output.write_all(&bytes)?;
                output.may_be_torn = false;
            }
            None => std::io::stdout().write_all(&bytes)?,
        }
        if let Some(log) = &mut self.rejects {
            for reject in record.rejects.iter().filter_map(Value::as_object) {
                log.write_all((json_line(&with_id(document, reject)) + "\n").as_bytes())?;
            }
        }
        if let Some(page) = &mut self.review {
            // Ids and values travel as JSON text, since a browser would round their numbers.
            let mut shown = record.line(document, true);
            (shown["id"], shown["value"]) =
                (json!(json_line(&line["id"])), json!(whole_value(&line).as_ref().map(json_line)));
            page.write_all(page_data("document", &shown).as_bytes())?;
        }
        Ok(())
    }

    pub fn finish(mut self, summary: &Summary) -> Result<()> {
        self.drop_rests()?;
        self.summary.iter_mut().try_for_each(|file| file.write_all((json_line(summary) + "\n").as_bytes()))?;
        self.journal.iter_mut().try_for_each(|journal| journal.finish(summary.documents))
    }

    fn drop_rests(&mut self) -> std::io::Result<()> {
        [&mut self.output, &mut self.review, &mut self.rejects]
            .into_iter()
            .flatten()
            .try_for_each(OutputFile::drop_rest)
    }
}

pub fn is_sheet(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv"))
}

fn is_review_page(path: &Path) -> Result<bool> {
    let (head, _) = REVIEW_PAGE.split_once("</title>").expect("the page has a title");
    let mut found = Vec::new();
    File::open(path)?.take(head.len() as u64).read_to_end(&mut found)?;
    Ok(head.as_bytes().starts_with(&found))
}

/// Goes by the first line, which may be torn.
fn is_rejects_log(path: &Path) -> Result<bool> {
    let mut line = Vec::new();
    BufReader::new(File::open(path)?.take(1 << 16)).read_until(b'\n', &mut line)?;
    let start = regex::bytes::Regex::new(r#"^\{"id": .*, "attempt": \d+, "kind": "\w+", "errors": \["#)?;
    Ok(start.is_match(&line))
}

/// With no `<` in it, no text can end the element.
fn page_data(class: &str, data: &Value) -> String {
    format!(
        "<script type=\"application/json\" class=\"{class}\">{}</script>\n",
        data.to_string().replace('<', "\\u003c")
    )
}

fn indented(line: &Value) -> String {
    let mut lines = vec![match whole_value(line) {
        Some(value) => format!("{value:#}"),
        None => format!("Failed ({}): {}", plain(&line["error"]["reason"]), plain(&line["error"]["detail"])),
    }];
    lines.extend(
        line["warnings"].as_array().into_iter().flatten().map(|warning| format!("Warning: {}", plain(warning))),
    );
    lines.extend(line.get("text").map(|text| format!("Text:\n{}", plain(text))));
    // A document must not steer the terminal.
    lines.join("\n").replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "\u{fffd}")
        + "\n"
}
