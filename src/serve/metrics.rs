//! What the server has done, in Prometheus's text format.

use crate::{Outcome, Usage};
use hyper::StatusCode;
use serde_json::json;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    statuses: BTreeMap<u16, usize>,
    /// By `kind`, or by `reason` where there is none, quoted.
    failures: BTreeMap<String, usize>,
    answered: usize,
    rejected: usize,
    abandoned: usize,
    usage: Usage,
}

impl Metrics {
    pub fn count_response(&self, status: StatusCode) {
        *self.0.lock().unwrap().statuses.entry(status.as_u16()).or_default() += 1;
    }

    pub fn count_abandoned(&self, requests: usize) {
        self.0.lock().unwrap().abandoned += requests;
    }

    pub fn count_usage(&self, usage: Usage) {
        self.0.lock().unwrap().usage += usage;
    }

    pub fn count_outcome(&self, outcome: &Outcome) {
        let counts = &mut *self.0.lock().unwrap();
        let (usage, rejected) = match outcome {
            Ok(found) => (found.usage, &found.rejected),
            Err(failure) => {
                let label = failure.kind.map_or(json!(failure.reason), |kind| json!(kind));
                *counts.failures.entry(label.to_string()).or_default() += 1;
                (failure.usage, &failure.rejected)
            }
        };
        counts.usage += usage;
        counts.answered += usize::from(outcome.is_ok() || !rejected.is_empty());
        counts.rejected += usize::from(!rejected.is_empty());
    }

    pub fn text(&self, open_requests: usize) -> String {
        let Counts { statuses, failures, answered, rejected, abandoned, usage } = &*self.0.lock().unwrap();
        let mut text = String::new();
        let mut family = |name: &str, help: &str, samples: Vec<(String, f64)>| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = writeln!(text, "# HELP formwork_{name} {help}\n# TYPE formwork_{name} {kind}");
            samples.iter().for_each(|(labels, value)| text += &format!("formwork_{name}{labels} {value}\n"));
        };
        let one = |count: usize| vec![(String::new(), count as f64)];
        let statuses = statuses.iter().map(|(status, &count)| (format!(r#"{{status="{status}"}}"#), count as f64));
        let failures = failures.iter().map(|(kind, &count)| (format!("{{kind={kind}}}"), count as f64));
        family("requests_total", "Chat requests that got a response.", statuses.collect());
        family("abandoned_total", "Chat requests whose client left.", one(*abandoned));
        family("open_requests", "Chat requests that run or wait.", one(open_requests));
        family("failures_total", "Structured requests that failed.", failures.collect());
        family("answered_total", "Structured requests that the model answered.", one(*answered));
        family("rejected_total", "Those of them with a rejected reply.", one(*rejected));
        let rate = *rejected as f64 / *answered.max(&1) as f64;
        family("repair_rate", "Rejected over answered, since the start.", vec![(String::new(), rate)]);
        family("prompt_tokens_total", "Prompt tokens, counted as if nothing were cached.", one(usage.prompt_tokens));
        family("reply_tokens_total", "Reply tokens, rejected ones included.", one(usage.reply_tokens));
        text
    }
}
