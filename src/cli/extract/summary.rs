//! How a job is going, and how it went.

use super::record::Record;
use super::sheet::plain;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

/// Above this repair rate, the schema is more likely at fault than the documents.
const HIGH_REPAIR_RATE: f64 = 0.15;
const FIELDS_SHOWN: usize = 5;
/// The keys of a map are the model's choice, so there is no end to them.
const FIELDS_COUNTED: usize = 1000;

/// The counts are those of the whole job, and the times and speeds those of this run.
#[derive(Default, Serialize)]
pub struct Summary {
    pub documents: u64,
    succeeded: u64,
    pub failed: u64,
    /// By `kind`, or by `reason` where there is none.
    failures: BTreeMap<String, u64>,
    /// Succeeded, but not at the first attempt.
    repaired: u64,
    /// Of the documents that the model answered, the share with a rejected reply.
    pub repair_rate: f64,
    failing_fields: Vec<FieldCount>,
    advice: Option<String>,
    prompt_tokens: u64,
    reply_tokens: u64,
    /// Taken from an earlier run.
    resumed: u64,
    seconds: f64,
    model_seconds: f64,
    documents_per_second: f64,
    tokens_per_second: f64,
    device: String,
}

#[derive(Serialize)]
struct FieldCount {
    field: String,
    documents: u64,
}

pub struct Tally {
    summary: Summary,
    fields: BTreeMap<String, u64>,
    answered: u64,
    rejected: u64,
    new_tokens: u64,
    started: Instant,
    in_model: Duration,
    /// It draws only on a terminal.
    pub bar: ProgressBar,
}

impl Tally {
    pub fn start() -> Self {
        Self {
            summary: Summary::default(),
            fields: BTreeMap::new(),
            answered: 0,
            rejected: 0,
            new_tokens: 0,
            started: Instant::now(),
            in_model: Duration::ZERO,
            bar: ProgressBar::no_length().with_finish(indicatif::ProgressFinish::AndClear),
        }
    }

    /// `count` runs beside the job, so that a large input does not hold up its start.
    pub fn show_progress(&self, count: impl FnOnce() -> Option<u64> + Send + 'static) {
        if self.bar.is_hidden() {
            return;
        }
        let style = |template| ProgressStyle::with_template(template).expect("the template is sound");
        self.bar.set_style(style("{spinner} {human_pos} documents {msg}"));
        self.bar.enable_steady_tick(Duration::from_millis(250));
        let bar = self.bar.clone();
        std::thread::spawn(move || {
            if let Some(total) = count() {
                bar.set_length(total);
                bar.set_style(style("{bar:24} {human_pos} of {human_len} documents {msg}"));
            }
        });
    }

    pub fn time_model<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let done = work();
        self.in_model += start.elapsed();
        done
    }

    pub fn add(&mut self, record: &Record, is_resumed: bool) {
        let summary = &mut self.summary;
        let usage = |name| record.result.get("usage").and_then(|usage| usage[name].as_u64()).unwrap_or(0);
        let (prompt_tokens, reply_tokens) = (usage("prompt_tokens"), usage("reply_tokens"));
        let was_rejected = !record.rejects.is_empty();
        summary.documents += 1;
        summary.resumed += u64::from(is_resumed);
        summary.prompt_tokens += prompt_tokens;
        summary.reply_tokens += reply_tokens;
        if let Some(error) = record.result.get("error") {
            summary.failed += 1;
            *summary.failures.entry(plain(error.get("kind").unwrap_or(&error["reason"]))).or_default() += 1;
        } else {
            summary.succeeded += 1;
            summary.repaired += u64::from(was_rejected);
        }
        self.answered += u64::from(was_rejected || record.is_ok());
        self.rejected += u64::from(was_rejected);
        self.new_tokens += if is_resumed { 0 } else { prompt_tokens + reply_tokens };
        for field in record.faulty_fields.iter().map(plain) {
            if self.fields.len() < FIELDS_COUNTED || self.fields.contains_key(&field) {
                *self.fields.entry(field).or_default() += 1;
            }
        }
        self.bar.inc(1);
        if !is_resumed && !self.bar.is_hidden() {
            let rate = (summary.documents - summary.resumed) as f64 / self.started.elapsed().as_secs_f64();
            let to_do = self.bar.length().map(|total| total.saturating_sub(summary.documents) as f64);
            let left = to_do.map(|to_do| format!(", {} left", HumanDuration(Duration::from_secs_f64(to_do / rate))));
            self.bar.set_message(format!("at {rate:.2}/s, {} failed{}", summary.failed, left.unwrap_or_default()));
        }
    }

    pub fn finish(self, device: String) -> Summary {
        self.bar.finish_and_clear();
        let mut failing_fields: Vec<_> =
            self.fields.into_iter().map(|(field, documents)| FieldCount { field, documents }).collect();
        failing_fields.sort_by_key(|field| std::cmp::Reverse(field.documents));
        failing_fields.truncate(FIELDS_SHOWN);
        let repair_rate = self.rejected as f64 / self.answered.max(1) as f64;
        let advice = (repair_rate > HIGH_REPAIR_RATE).then(|| match failing_fields.first() {
            Some(FieldCount { field, .. }) => format!("Reword the description of {field:?}, or add an example of it"),
            None => "No one field is at fault; --rejects FILE shows each reply and its errors".into(),
        });
        let seconds = self.started.elapsed().as_secs_f64();
        Summary {
            repair_rate,
            failing_fields,
            advice,
            seconds,
            model_seconds: self.in_model.as_secs_f64(),
            documents_per_second: (self.summary.documents - self.summary.resumed) as f64 / seconds,
            tokens_per_second: self.new_tokens as f64 / seconds,
            device,
            ..self.summary
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { succeeded, repaired, failed, seconds, prompt_tokens, reply_tokens, device, .. } = self;
        writeln!(
            out,
            "{succeeded} succeeded ({repaired} after repair), {failed} failed, in {seconds:.1} s; \
            {prompt_tokens} prompt and {reply_tokens} reply tokens on {device}"
        )?;
        let mut list = |label, items: Vec<String>| match &items[..] {
            [] => Ok(()),
            _ => writeln!(out, "  {label:<13}{}", items.join(", ")),
        };
        if self.documents == 0 {
            list("Note:", vec!["the inputs hold no documents".into()])?;
        }
        if self.documents > 1 {
            let mut speed =
                vec![format!("{:.2} documents/s, {:.0} tokens/s", self.documents_per_second, self.tokens_per_second)];
            speed.extend((self.resumed > 0).then(|| format!("not counting {} done in an earlier run", self.resumed)));
            list("Speed:", speed)?;
            list("Failures:", self.failures.iter().map(|(kind, count)| format!("{count} {kind}")).collect())?;
            list("Repair rate:", vec![format!("{:.1}%", 100.0 * self.repair_rate)])?;
        }
        let counted = |FieldCount { field, documents }: &FieldCount| format!("{} ({documents})", field.escape_debug());
        list("Often wrong:", self.failing_fields.iter().map(counted).collect())?;
        list("Advice:", self.advice.iter().cloned().collect())
    }
}
