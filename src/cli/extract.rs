//! `formwork extract`.

use super::inputs::InputArgs;
use super::models::ModelArgs;
use super::output::{OutputArgs, with_advice};
use super::progress::{Progress, describe};
use super::read::ReadArgs;
use super::task::TaskArgs;
use super::terminal::{self, say};
use super::{Status, preview};
use anyhow::{Result, ensure};
use formwork::Record;
use formwork::batch::{Event, Job, Mode, Outputs};
use formwork::document::{self, Input, Inputs};
use std::io::{IsTerminal, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Extract {
    #[command(flatten)]
    inputs: InputArgs,
    /// A document given right here
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    #[command(flatten)]
    reading: ReadArgs,
    /// Print each prompt and the most tokens that it could cost, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Exit with 1 if more than this share of the documents needed a repair: 0.15 or 15%
    #[arg(long, value_name = "RATE", value_parser = rate)]
    max_repair_rate: Option<f64>,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    results: ResultArgs,
    #[command(flatten)]
    model: ModelArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
struct ResultArgs {
    #[command(flatten)]
    output: OutputArgs,
    /// Make OUT hold just today's inputs, in their order, keeping the results of unchanged documents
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

fn rate(text: &str) -> Result<f64> {
    let rate =
        text.strip_suffix('%').map_or(text.parse(), |percent| percent.parse().map(|percent: f64| percent / 100.0))?;
    ensure!((0.0..=1.0).contains(&rate), "it must be from 0 to 1, or from 0% to 100%");
    Ok(rate)
}

impl Extract {
    pub fn run(self) -> Result<Status> {
        let inputs = if self.text.is_some() { self.inputs.named() } else { self.inputs.or_standard_input() };
        if self.dry_run {
            let given = self.text.map(|text| Input::new("text", Ok(text)));
            let documents = given.into_iter().chain(document::read(&inputs, &self.reading.options())?);
            return preview::print(&self.task.spec()?.task()?, &self.model.model, &self.model.cpu_options(), documents);
        }
        let max_repair_rate = self.max_repair_rate;
        let job = self.job(inputs)?;
        let (mode, is_printed) = (job.mode, job.outputs.results.is_none());
        let is_indented = is_printed && std::io::stdout().is_terminal() && is_one_document(&job)?;
        let (mut progress, mut out) = (Progress::new(&job), terminal::stdout());
        let summary = job.run(|event| {
            if let (Event::Finished { record, .. }, true) = (&event, is_printed) {
                let text = if is_indented { indented(record) } else { record.line() };
                progress.bar.suspend(|| out.write_all(text.as_bytes()))?;
            }
            progress.show(&event);
            Ok(())
        });
        progress.bar.finish_and_clear();
        let summary = summary.map_err(with_advice)?;
        say(describe(&summary, mode))?;
        if let Some(limit) = max_repair_rate.filter(|&limit| summary.repair_rate > limit) {
            say(format!("formwork: the repair rate is above the limit of {:.1}%", 100.0 * limit))?;
            return Ok(Status::SomeFailed);
        }
        Ok(Status::after(summary.failed as usize))
    }

    fn job(self, inputs: Inputs) -> Result<Job> {
        let ResultArgs { output, update, retry_failed, with_text, review, summary, rejects } = self.results;
        let mut job = Job::new(self.task.spec()?, self.model.open()?, inputs);
        job.stronger = self.model.open_stronger(self.task.stronger_model())?;
        (job.text, job.reading, job.retry_failed) = (self.text, self.reading.options(), retry_failed);
        job.reading.threads = self.model.options()?.threads;
        job.outputs = Outputs { results: output.path, with_text, review, summary, rejects };
        job.mode = match (update, output.overwrite) {
            (true, _) => Mode::Update,
            (_, true) => Mode::Overwrite,
            _ => Mode::Continue,
        };
        Ok(job)
    }
}

fn is_one_document(job: &Job) -> Result<bool> {
    let files = job.inputs.document_files(&job.written_paths())?.take(2);
    let at_least: usize = files.map(|file| if file.format.has_many() { 2 } else { 1 }).sum();
    Ok(at_least + usize::from(job.text.is_some()) == 1)
}

/// For a person to read.
fn indented(record: &Record) -> String {
    let mut lines = vec![match &record.error {
        None => format!("{:#}", record.whole_value().unwrap_or_default()),
        Some(failure) => format!("Failed ({}): {failure}", formwork::json_line(&failure.reason).trim_matches('"')),
    }];
    lines.extend(record.warnings.iter().map(|warning| format!("Warning: {warning}")));
    lines.extend(record.text.iter().map(|text| format!("Text:\n{text}")));
    lines.join("\n") + "\n"
}
