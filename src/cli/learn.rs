//! `formwork learn`.

use super::Status;
use super::inputs::{InputArgs, id_text, json_rows, read_file};
use super::models::ModelArgs;
use super::read::ReadArgs;
use super::schema::SchemaArgs;
use anyhow::{Result, anyhow, bail};
use formwork::document::{self, Inputs};
use formwork::{Example, LearnError, LearnOptions, Learnt, Progress};
use indicatif::{DecimalBytes, HumanDuration, ProgressBar, ProgressStyle};
use serde_json::Value;
use std::collections::{HashMap, VecDeque};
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
        prepare_process(self.model.options().threads);
        let schema = self.schema_options.open_with_rules(&self.schema)?;
        let (places, examples): (Vec<_>, Vec<_>) = self.read_examples()?.into_iter().unzip();
        let Self { epochs, rank, learning_rate, seed, overwrite, .. } = self;
        let (options, model) = (LearnOptions { epochs, rank, learning_rate, seed, overwrite }, self.model.options());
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
        eprintln!(
            "F1 on the examples set aside: {f1_before:.3} before, with examples in the prompt, and {f1_after:.3} after"
        );
        if f1_after <= f1_before {
            eprintln!(
                "Training did not help on them. Check the examples for mistakes, add more, or keep to the base model."
            );
        }
        eprintln!(
            "The adapter then learnt from all {} examples. Use it with --model {}",
            examples.len(),
            self.folder.display()
        );
        Ok(Status::AllSucceeded)
    }

    /// Each with its place in the file.
    fn read_examples(&self) -> Result<Vec<(String, Example)>> {
        let (lines, mut documents, mut examples) =
            (read_file(&self.examples)?, self.documents(&self.inputs.named())?, Vec::new());
        for row in json_rows(&self.examples.display().to_string(), &lines) {
            let (place, row) = row?;
            // Taken even for a failure, so that rows which share an id stay paired.
            let given = documents.get_mut(&id_text(&row["id"])).and_then(VecDeque::pop_front);
            let gold = match row.get("gold").or(row.get("value")) {
                Some(gold) => gold.clone(),
                None if row["ok"] == false => {
                    eprintln!("{place} is a failure without a value, and is left out");
                    continue;
                }
                None => bail!("{place}: the line has neither \"gold\" nor \"value\""),
            };
            let text = row["text"]
                .as_str()
                .map(|text| Ok(text.to_owned()))
                .or(given)
                .map_or_else(|| self.file_named(&row["id"]), Ok)?;
            examples.push((place.clone(), Example { text: text.map_err(|cause| anyhow!("{place}: {cause}"))?, gold }));
        }
        Ok(examples)
    }

    fn documents(&self, inputs: &Inputs) -> Result<HashMap<String, VecDeque<Result<String, String>>>> {
        let mut documents = HashMap::<_, VecDeque<_>>::new();
        for input in document::read(inputs, &self.reading.options())? {
            documents.entry(id_text(&input.id)).or_default().push_back(input.document.map(|document| document.text));
        }
        Ok(documents)
    }

    /// A document that was a file of its own has its path for an id.
    fn file_named(&self, id: &Value) -> Result<Result<String, String>> {
        let file = id.as_str().map(PathBuf::from).filter(|path| path.is_file());
        let text = self
            .documents(&Inputs { paths: Vec::from_iter(file), ..self.inputs.named() })?
            .remove(&id_text(id))
            .and_then(|mut texts| texts.pop_front());
        Ok(text.unwrap_or_else(|| {
            Err(format!("the line has no \"text\", and no input has the id {id}; name the documents after the options"))
        }))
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

fn show(progress: Progress, bar: &ProgressBar, processor: &str) {
    match progress {
        Progress::Planned { steps, tokens, set_aside, memory_bytes } => {
            let memory = DecimalBytes(memory_bytes as u64);
            eprintln!(
                "Training for {steps} steps on {processor}, in about {memory} of memory. Set aside at first: {set_aside} of the examples."
            );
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
                eprintln!("{}%, {} left, loss {loss:.3}", lines() * 100 / PROGRESS_LINES, HumanDuration(bar.eta()));
            }
        }
        _ => {}
    }
}
