//! `formwork extract`.

use super::Status;
use super::documents::{Columns, Document};
use super::inputs::Inputs;
use super::models::ModelArgs;
use super::output::{Output, failure_line};
use super::task::TaskArgs;
use anyhow::Result;
use formwork::{Extraction, Extractor, ModelOptions, Outcome, Task, Usage, json_line};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Extract {
    #[command(flatten)]
    inputs: Inputs,
    /// A document given right here
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    #[command(flatten)]
    columns: Columns,
    #[command(flatten)]
    output: Output,
    /// Write each rejected reply, raw and with its errors, to this file
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// Print each prompt and the most tokens that it could cost, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    model: ModelArgs,
}

impl Extract {
    pub fn run(self) -> Result<Status> {
        let (task, options) = (self.task.task()?, self.model.options()?);
        let documents = self.documents()?;
        if self.dry_run {
            return self.preview(&task, &options, documents);
        }
        [&self.output.path, &self.rejects].into_iter().try_for_each(|path| self.output.check(path.as_deref()))?;
        let started = Instant::now();
        let mut extractor = Extractor::new(formwork::load_model(&self.model.model, &options)?, task);
        if let Some(stronger) = self.task.stronger_model() {
            // A misspelt name should not wait for the first hard document to be noticed.
            formwork::load_prompter(&stronger, &options)?;
            let options = options.clone();
            extractor = extractor
                .with_escalation(move || formwork::load_model(&stronger, &options).map_err(|error| error.to_string()));
        }
        let rejects = self.rejects.as_deref().map(|path| self.output.create(path)).transpose()?;
        let mut results = Results::new(self.output.open()?, rejects)?;

        let mut ids = VecDeque::new();
        loop {
            // Input is waited for only when nothing is running, so results flow while a pipe stays open.
            while extractor.has_room()
                && let Some(Document { id, text }) =
                    if ids.is_empty() { documents.recv().ok() } else { documents.try_recv().ok() }
            {
                ids.push_back(id);
                extractor.push(text);
            }
            let Some(id) = ids.front() else { break };
            if let Some(outcome) = extractor.poll() {
                results.write(id, &outcome)?;
                ids.pop_front();
            }
        }
        results.summarise(started.elapsed(), &options);
        Ok(Status::after(results.failed))
    }

    /// Reads on a thread of its own, a little ahead of the model.
    fn documents(&self) -> Result<Receiver<Document>> {
        let (sender, documents) = sync_channel(16);
        if let Some(text) = &self.text {
            sender.send(Document { id: "text".into(), text: Ok(text.clone()) })?;
        }
        if self.text.is_none() || !self.inputs.paths.is_empty() {
            let (mut files, columns) = (self.inputs.files(&[&self.output.path, &self.rejects])?, self.columns.clone());
            std::thread::spawn(move || files.try_for_each(|input| columns.send_documents(&input, &sender)));
        }
        Ok(documents)
    }

    fn preview(&self, task: &Task, options: &ModelOptions, documents: Receiver<Document>) -> Result<Status> {
        let prompter = formwork::load_prompter(&self.model.model, options)?;
        let context = prompter.context().min(options.context.unwrap_or(usize::MAX));
        let (mut out, mut total, mut unreadable) = (std::io::stdout().lock(), 0, 0);
        for Document { id, text } in documents {
            match text.and_then(|text| Ok((prompter.preview(&task.prompt(&text))?, text))) {
                Ok(((prompt, tokens), text)) => {
                    let worst = task.worst_case_tokens(&text, tokens, context);
                    total += worst;
                    writeln!(
                        out,
                        "--- {id}: {tokens} prompt tokens, in a context of {context}; worst case {worst} tokens over all attempts\n{prompt}"
                    )?;
                }
                Err(cause) => {
                    unreadable += 1;
                    writeln!(out, "--- {id}: {cause}")?;
                }
            }
        }
        writeln!(out, "--- worst case in all: {total} tokens")?;
        Ok(Status::after(unreadable))
    }
}

/// Writes each outcome, and counts them.
struct Results {
    output: Box<dyn Write>,
    rejects: Option<Box<dyn Write>>,
    progress: ProgressBar,
    succeeded: usize,
    repaired: usize,
    failed: usize,
    usage: Usage,
}

impl Results {
    fn new(output: Box<dyn Write>, rejects: Option<Box<dyn Write>>) -> Result<Self> {
        let progress = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} {pos} documents done in {elapsed}")?);
        progress.enable_steady_tick(Duration::from_millis(250));
        Ok(Self { output, rejects, progress, succeeded: 0, repaired: 0, failed: 0, usage: Usage::default() })
    }

    fn write(&mut self, id: &Value, outcome: &Outcome) -> Result<()> {
        #[derive(serde::Serialize)]
        struct Success<'a> {
            id: &'a Value,
            ok: bool,
            #[serde(flatten)]
            extraction: &'a Extraction,
        }
        let (line, usage, rejected) = match outcome {
            Ok(extraction) => {
                self.succeeded += 1;
                self.repaired += usize::from(extraction.attempts > 1);
                (json_line(&Success { id, ok: true, extraction }) + "\n", extraction.usage, &extraction.rejected)
            }
            Err(failure) => {
                self.failed += 1;
                (failure_line(id, failure), failure.usage, &failure.rejected)
            }
        };
        self.usage += usage;
        if let Some(log) = &mut self.rejects {
            for reply in rejected {
                let errors: Vec<_> = reply.rejection.faults.iter().map(ToString::to_string).collect();
                let entry = json!({"id": id, "attempt": reply.attempt, "kind": reply.rejection.kind, "errors": errors, "reply": reply.reply});
                log.write_all((json_line(&entry) + "\n").as_bytes())?;
            }
        }
        self.progress.suspend(|| self.output.write_all(line.as_bytes()))?;
        self.progress.inc(1);
        Ok(())
    }

    fn summarise(&self, time: Duration, options: &ModelOptions) {
        let Self { succeeded, repaired, failed, usage, .. } = self;
        self.progress.finish_and_clear();
        eprintln!(
            "{succeeded} succeeded ({repaired} after repair), {failed} failed, in {:.1} s; {} prompt and {} reply tokens on the CPU ({} × {})",
            time.as_secs_f64(),
            usage.prompt_tokens,
            usage.reply_tokens,
            options.threads,
            options.kernel.name(),
        );
    }
}
