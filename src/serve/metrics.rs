//! What the server has done, in Prometheus's text format.

use crate::generate::Usage;
use crate::record::{Health, Record};
use hyper::StatusCode;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    statuses: BTreeMap<u16, usize>,
    abandoned: usize,
    health: Health,
}

impl Metrics {
    pub fn count_response(&self, status: StatusCode) {
        *self.0.lock().unwrap().statuses.entry(status.as_u16()).or_default() += 1;
    }

    pub fn count_abandoned(&self, requests: usize) {
        self.0.lock().unwrap().abandoned += requests;
    }

    pub fn count_usage(&self, usage: Usage) {
        self.0.lock().unwrap().health.usage += usage;
    }

    pub fn count_result(&self, record: &Record) {
        self.0.lock().unwrap().health.add(record);
    }

    pub fn text(&self, open_requests: usize) -> String {
        let Counts { statuses, abandoned, health } = &*self.0.lock().unwrap();
        let Health { failures, answered, rejected, usage } = health;
        let mut text = String::new();
        let mut family = |name: &str, help: &str, samples: Vec<(String, f64)>| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = writeln!(text, "# HELP formwork_{name} {help}\n# TYPE formwork_{name} {kind}");
            samples.iter().for_each(|(labels, value)| text += &format!("formwork_{name}{labels} {value}\n"));
        };
        let one = |count: usize| vec![(String::new(), count as f64)];
        let statuses = statuses.iter().map(|(status, &count)| (format!(r#"{{status="{status}"}}"#), count as f64));
        let failures = failures.iter().map(|(kind, &count)| (format!(r#"{{kind="{kind}"}}"#), count as f64));
        family("requests_total", "Chat requests that got a response.", statuses.collect());
        family("abandoned_total", "Chat requests whose client left.", one(*abandoned));
        family("open_requests", "Chat requests that run or wait.", one(open_requests));
        family("failures_total", "Structured requests that failed.", failures.collect());
        family("answered_total", "Structured requests that the model answered.", one(*answered as usize));
        family("rejected_total", "Those of them with a rejected reply.", one(*rejected as usize));
        family("repair_rate", "Rejected over answered, since the start.", vec![(String::new(), health.repair_rate())]);
        family("prompt_tokens_total", "Prompt tokens, counted as if nothing were cached.", one(usage.prompt_tokens));
        family("reply_tokens_total", "Reply tokens, rejected ones included.", one(usage.reply_tokens));
        text
    }
}
