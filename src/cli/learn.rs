//! `formwork learn`.

use super::Status;
use super::inputs::InputArgs;
use super::models::ModelArgs;
use super::read::ReadArgs;
use super::schema::SchemaArgs;
use super::terminal::say;
use anyhow::{Result, anyhow};
use formwork::batch::{Solved, TextFile};
use formwork::{LearnError, LearnOptions, Learnt, Progress};
use indicatif::{DecimalBytes, HumanDuration, ProgressBar, ProgressStyle};
use std::path::PathBuf;

/// Without a terminal, progress is this many lines.
const PROGRESS_LINES: u64 = 10;

#[derive(clap::Args)]
#[command(mut_arg("carry", |carry| carry.hide(true)))]
#[command(mut_arg("model", |model| model.help("The base model: a name from `formwork models list`, a Hugging Face repository, a folder or a GGUF file")))]
pub struct Learn {
    /// A JSON Schema file, a ready schema, or a field list
    #[arg(long, short)]
    schema: String,
    /// Solved documents: JSONL of {"text", "gold"}, or corrected results of `extract`
    #[arg(long, value_name = "FILE")]
    examples: PathBuf,
    /// The folder to write the adapter to
    #[arg(short = 'o', long = "output", value_name = "DIR")]
    folder: PathBuf,
    /// Replace an adapter that is there
    #[arg(long)]
    overwrite: bool,
    /// How often each example is learnt from
    #[arg(long, default_value_t = LearnOptions::default().epochs)]
    epochs: usize,
    /// The adapter's width; a higher one is larger and slower to train
    #[arg(long, default_value_t = LearnOptions::default().rank)]
    rank: usize,
    /// The size of a step, at its peak
    #[arg(long, default_value_t = LearnOptions::default().learning_rate)]
    learning_rate: f64,
    /// Settles the adapter's start, the order of the examples, and which are set aside
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten, next_help_heading = "The documents of results that hold no text")]
    inputs: InputArgs,
    #[command(flatten)]
    reading: ReadArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    schema_options: SchemaArgs,
}

impl Learn {
    pub fn run(self) -> Result<Status> {
        prepare_process(self.model.cpu_options().threads);
        let schema = self.schema_options.open_with_rules(&self.schema)?;
        let Solved { examples, places, left_out, .. } =
            Solved::read(&TextFile::read(&self.examples)?, &self.inputs.named(), &self.reading.options())?;
        for place in left_out {
            say(format!("{place} is a failure without a value, and is left out"))?;
        }
        let Self { epochs, rank, learning_rate, seed, overwrite, .. } = self;
        let (options, model) = (LearnOptions { epochs, rank, learning_rate, seed, overwrite }, self.model.options()?);
        let bar = ProgressBar::no_length()
            .with_style(ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left, {msg}")?);
        let report = |progress| show(progress, &bar, &model.processor());
        let learnt = formwork::learn(&self.model.model, &schema, &examples, &self.folder, &options, &model, report);
        bar.finish_and_clear();
        let Learnt { f1_before, f1_after, .. } = learnt.map_err(|error| match error {
            LearnError::Example { index, cause } => anyhow!("{}: {cause}", places[index]),
            LearnError::Exists(_) => anyhow!("{error}; pass --overwrite to replace it"),
            other => other.into(),
        })?;
        say(format!(
            "F1 on the examples set aside: {f1_before:.3} before, with examples in the prompt, and {f1_after:.3} after"
        ))?;
        if f1_after <= f1_before {
            say(
                "Training did not help on them. Check the examples for mistakes, add more, or keep to the base model.",
            )?;
        }
        say(format!(
            "The adapter then learnt from all {} examples. Use it with --model {}",
            examples.len(),
            self.folder.display()
        ))?;
        Ok(Status::AllSucceeded)
    }
}

#[allow(unsafe_code)]
fn prepare_process(threads: usize) {
    // SAFETY: no other thread of ours has started yet. This is the only way to size candle's pools.
    unsafe { std::env::set_var("RAYON_NUM_THREADS", threads.to_string()) };
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, value) in [(libc::M_MMAP_MAX, 0), (libc::M_TRIM_THRESHOLD, i32::MAX)] {
        // SAFETY: it only tunes malloc, which would hand every tensor's pages back and fault them in again.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Progress that cannot be shown is no reason to lose the training.
fn show(progress: Progress, bar: &ProgressBar, processor: &str) {
    match progress {
        Progress::Planned { steps, tokens, set_aside, memory_bytes } => {
            let memory = DecimalBytes(memory_bytes as u64);
            let _ = say(format!(
                "Training for {steps} steps on {processor}, in about {memory} of memory. Set aside at first: {set_aside} of the examples."
            ));
            bar.set_length(tokens as u64);
        }
        Progress::Stepped { tokens, loss } => {
            let lines = || bar.position() * PROGRESS_LINES / bar.length().unwrap_or(1);
            let before = lines();
            if bar.position() == 0 {
                // Loading and the first score say nothing of the pace.
                bar.reset_eta();
            }
            bar.inc(tokens as u64);
            bar.set_message(format!("loss {loss:.3}"));
            if bar.is_hidden() && lines() > before {
                let _ = say(format!(
                    "{}%, {} left, loss {loss:.3}",
                    lines() * 100 / PROGRESS_LINES,
                    HumanDuration(bar.eta())
                ));
            }
        }
        _ => {}
    }
}
