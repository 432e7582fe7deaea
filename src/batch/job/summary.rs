//! How a job went.

use super::fingerprint::this_version;
use super::row::Row;
use crate::record::Health;
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::Duration;

/// Above this repair rate, the schema is more likely at fault than the documents.
const HIGH_REPAIR_RATE: f64 = 0.15;
const FIELDS_SHOWN: usize = 5;
/// The keys of a map are the model's choice, so there is no end to them.
const FIELDS_COUNTED: usize = 1000;

/// The counts are those of the whole job, and the times and speeds those of this run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    pub documents: u64,
    pub succeeded: u64,
    pub failed: u64,
    /// By `kind`, or by `reason` where there is none.
    pub failures: BTreeMap<String, u64>,
    /// Succeeded, but not at the first attempt.
    pub repaired: u64,
    /// Of the documents that the model answered, the share with a rejected reply.
    pub repair_rate: f64,
    pub failing_fields: Vec<FieldCount>,
    pub advice: Option<String>,
    pub prompt_tokens: usize,
    pub reply_tokens: usize,
    /// Taken from an earlier run.
    pub resumed: u64,
    /// Those of them that another version of formwork made, perhaps with other prompts.
    pub from_other_versions: u64,
    /// Rows whose files have left the inputs. An update has dropped them, and any other run has kept them.
    pub gone: usize,
    pub seconds: f64,
    pub model_seconds: f64,
    pub documents_per_second: f64,
    pub tokens_per_second: f64,
    pub device: String,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FieldCount {
    pub field: String,
    pub documents: u64,
}

/// Counts the rows of a job.
#[derive(Default)]
pub struct Tally {
    summary: Summary,
    health: Health,
    fields: BTreeMap<String, u64>,
    readable: u64,
}

/// What this run did.
#[derive(Default)]
pub struct Effort {
    /// Those that went to the model.
    pub documents: u64,
    pub tokens: usize,
    pub in_model: Duration,
    pub device: String,
}

impl Tally {
    pub fn add(&mut self, Row { record, key, version, .. }: &Row) {
        let summary = &mut self.summary;
        summary.documents += 1;
        summary.succeeded += u64::from(record.is_ok());
        summary.repaired += u64::from(record.is_ok() && !record.rejects.is_empty());
        summary.from_other_versions += u64::from(key.is_some() && version.as_deref() != Some(this_version()));
        self.readable += u64::from(key.is_some());
        self.health.add(record);
        for field in &record.faulty_fields {
            if self.fields.len() < FIELDS_COUNTED || self.fields.contains_key(field) {
                *self.fields.entry(field.clone()).or_default() += 1;
            }
        }
    }

    pub fn finish(self, effort: Effort, gone: usize, elapsed: Duration) -> Summary {
        let mut failing_fields: Vec<_> =
            self.fields.into_iter().map(|(field, documents)| FieldCount { field, documents }).collect();
        failing_fields.sort_by_key(|field| std::cmp::Reverse(field.documents));
        failing_fields.truncate(FIELDS_SHOWN);
        let repair_rate = self.health.repair_rate();
        let advice = (repair_rate > HIGH_REPAIR_RATE).then(|| match failing_fields.first() {
            Some(FieldCount { field, .. }) => format!("Reword the description of {field:?}, or add an example of it"),
            None => "No one field is at fault; the log of rejected replies shows each with its errors".into(),
        });
        let (seconds, resumed) = (elapsed.as_secs_f64(), self.readable.saturating_sub(effort.documents));
        Summary {
            failed: self.summary.documents - self.summary.succeeded,
            failures: self.health.failures,
            repair_rate,
            failing_fields,
            advice,
            prompt_tokens: self.health.usage.prompt_tokens,
            reply_tokens: self.health.usage.reply_tokens,
            resumed,
            gone,
            seconds,
            model_seconds: effort.in_model.as_secs_f64(),
            documents_per_second: (self.summary.documents - resumed) as f64 / seconds,
            tokens_per_second: effort.tokens as f64 / seconds,
            device: effort.device,
            ..self.summary
        }
    }
}
