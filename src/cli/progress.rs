//! A job's progress bar and its closing summary.

use formwork::batch::{Event, FieldCount, Job, Mode, Summary};
use formwork::document;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use std::time::{Duration, Instant};

/// It draws only on a terminal.
pub struct Progress {
    pub bar: ProgressBar,
    count: Option<Box<dyn FnOnce() -> Option<u64> + Send>>,
    started: Instant,
    extracted: u64,
    failed: u64,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is sound")
}

impl Progress {
    pub fn new(job: &Job) -> Self {
        let (inputs, reading, written) = (job.inputs.clone(), job.reading.clone(), job.written_paths());
        let given = u64::from(job.text.is_some());
        Self {
            bar: ProgressBar::no_length().with_finish(ProgressFinish::AndClear),
            count: Some(Box::new(move || Some(given + document::count(&inputs, &reading, &written)?))),
            started: Instant::now(),
            extracted: 0,
            failed: 0,
        }
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            _ if self.bar.is_hidden() => {}
            Event::Started => self.start(),
            Event::Kept(documents) => self.bar.inc(*documents as u64),
            Event::Finished { record, is_resumed } => {
                self.bar.inc(1);
                self.failed += u64::from(!record.is_ok());
                self.extracted += u64::from(!is_resumed);
                if !is_resumed {
                    self.show_pace();
                }
            }
            _ => {}
        }
    }

    /// Documents are counted beside the job, so that a large input does not hold up its start.
    fn start(&mut self) {
        self.started = Instant::now();
        self.bar.set_style(style("{spinner} {human_pos} documents {msg}"));
        self.bar.enable_steady_tick(Duration::from_millis(250));
        let (bar, count) = (self.bar.clone(), self.count.take());
        std::thread::spawn(move || {
            if let Some(total) = count.and_then(|count| count()) {
                bar.set_length(total);
                bar.set_style(style("{bar:24} {human_pos} of {human_len} documents {msg}"));
            }
        });
    }

    fn show_pace(&self) {
        let rate = self.extracted as f64 / self.started.elapsed().as_secs_f64();
        let to_do = self.bar.length().map(|total| total.saturating_sub(self.bar.position()) as f64);
        let left = to_do.map(|to_do| format!(", {} left", HumanDuration(Duration::from_secs_f64(to_do / rate))));
        self.bar.set_message(format!("at {rate:.2}/s, {} failed{}", self.failed, left.unwrap_or_default()));
    }
}

pub fn describe(summary: &Summary, mode: Mode) -> String {
    let Summary { succeeded, repaired, failed, seconds, prompt_tokens, reply_tokens, device, .. } = summary;
    let mut text = format!(
        "{succeeded} succeeded ({repaired} after repair), {failed} failed, in {seconds:.1} s; \
        {prompt_tokens} prompt and {reply_tokens} reply tokens on {device}"
    );
    let mut line = |label: &str, content: String| {
        if !content.is_empty() {
            text += &format!("\n  {label:<13}{content}");
        }
    };
    let Summary { documents, resumed, gone, from_other_versions, .. } = *summary;
    if documents == 0 {
        line("Note:", "the inputs hold no documents".into());
    }
    if gone > 0 {
        let fate = if mode == Mode::Update { "were dropped" } else { "stay" };
        line("Note:", format!("the rows of documents that have left the inputs {fate}: {gone}"));
    }
    if from_other_versions > 0 {
        line(
            "Note:",
            format!("results kept from another version of formwork, whose prompts may differ: {from_other_versions}"),
        );
    }
    if documents > 1 {
        let earlier =
            if resumed > 0 { format!(", not counting {resumed} done in an earlier run") } else { String::new() };
        line(
            "Speed:",
            format!(
                "{:.2} documents/s, {:.0} tokens/s{earlier}",
                summary.documents_per_second, summary.tokens_per_second
            ),
        );
        line(
            "Failures:",
            summary.failures.iter().map(|(kind, count)| format!("{count} {kind}")).collect::<Vec<_>>().join(", "),
        );
        line("Repair rate:", format!("{:.1}%", 100.0 * summary.repair_rate));
    }
    let counted = |FieldCount { field, documents, .. }: &FieldCount| format!("{} ({documents})", field.escape_debug());
    line("Often wrong:", summary.failing_fields.iter().map(counted).collect::<Vec<_>>().join(", "));
    line("Advice:", summary.advice.clone().unwrap_or_default());
    text
}
