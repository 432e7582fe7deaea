//! The result record: what the command prints, a job stores, and the server reports.

use crate::document::{DOUBTFUL_CONFIDENCE, Document, Region};
use crate::extract::{Failure, Outcome, RejectedReply};
use crate::generate::Usage;
use crate::json::{self, Path};
use crate::schema::fault::Kind;
use crate::warning::{Doubts, Warning, WarningKind};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};

/// One document's result. It serialises as a result line; docs/commands.md explains the members.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Record {
    pub id: Value,
    pub tool: Option<String>,
    /// Null if there is an `error`.
    pub value: Value,
    pub error: Option<Failure>,
    pub attempts: usize,
    pub sources: BTreeMap<String, (usize, usize)>,
    /// Only for a document with pages.
    pub regions: Option<BTreeMap<String, Vec<Region>>>,
    /// For a JSON Pointer, the attachment that its source lies in.
    pub parts: BTreeMap<String, String>,
    pub confidence: BTreeMap<String, f64>,
    pub warnings: Vec<String>,
    pub doubts: Doubts,
    pub usage: Option<Usage>,
    pub retried_with: Option<String>,
    /// The columns that were carried over from the input's row.
    pub input: Map<String, Value>,
    pub text: Option<String>,
    /// No part of the line.
    #[serde(skip)]
    pub rejects: Vec<Reject>,
    /// The fields that any attempt got wrong, as `lines[].price`. No part of the line.
    #[serde(skip)]
    pub faulty_fields: BTreeSet<String>,
}

/// A rejected reply, as it is logged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reject {
    pub attempt: usize,
    pub kind: Kind,
    pub errors: Vec<String>,
    pub reply: String,
}

impl From<RejectedReply> for Reject {
    fn from(RejectedReply { attempt, reply, rejection }: RejectedReply) -> Self {
        Self {
            attempt,
            kind: rejection.kind,
            errors: rejection.faults.iter().map(ToString::to_string).collect(),
            reply,
        }
    }
}

impl From<Outcome> for Record {
    fn from(outcome: Outcome) -> Self {
        let (record, rejected) = match outcome {
            Ok(found) => {
                let record = Self {
                    tool: found.tool,
                    value: found.value,
                    attempts: found.attempts,
                    sources: found.sources,
                    confidence: found.confidence,
                    warnings: found.warnings,
                    doubts: found.doubts,
                    usage: Some(found.usage),
                    ..Self::default()
                };
                (record, found.rejected)
            }
            Err(mut failure) => {
                let (usage, rejected) = (std::mem::take(&mut failure.usage), std::mem::take(&mut failure.rejected));
                let usage = (usage.total() > 0).then_some(usage);
                (Self { error: Some(failure), usage, ..Self::default() }, rejected)
            }
        };
        let faults = rejected.iter().flat_map(|reply| &reply.rejection.faults).filter(|fault| !fault.path.is_root());
        let faulty_fields = faults.map(|fault| fault.path.field()).collect();
        Self { faulty_fields, rejects: rejected.into_iter().map(Reject::from).collect(), ..record }
    }
}

impl Serialize for Record {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut line, is_ok) = (serializer.serialize_map(None)?, self.is_ok());
        macro_rules! members {
            ($($member:ident if $is_there:expr,)*) => {$(
                if $is_there {
                    line.serialize_entry(stringify!($member), &self.$member)?;
                }
            )*};
        }
        members!(id if !self.id.is_null(),);
        line.serialize_entry("ok", &is_ok)?;
        members!(
            tool if self.tool.is_some(),
            value if is_ok,
            error if !is_ok,
            attempts if is_ok,
            sources if is_ok,
            regions if self.regions.is_some(),
            parts if !self.parts.is_empty(),
            confidence if !self.confidence.is_empty(),
            warnings if is_ok || !self.warnings.is_empty(),
            doubts if is_ok || !self.warnings.is_empty(),
            usage if self.usage.is_some(),
            retried_with if self.retried_with.is_some(),
            input if !self.input.is_empty(),
            text if self.text.is_some(),
        );
        line.end()
    }
}

impl Record {
    pub fn is_ok(&self) -> bool {
        self.error.is_none()
    }

    /// The result line, with its line feed.
    pub fn line(&self) -> String {
        json::inline(self) + "\n"
    }

    /// Reads a result line that has been parsed. Unlike `Deserialize`, it keeps the spelling of a number such as 1E5.
    pub(crate) fn from_line(mut line: Value) -> Option<Self> {
        let members = line.as_object_mut()?;
        let [id, value, input] = ["id", "value", "input"].map(|name| members.shift_remove(name).unwrap_or_default());
        let input = if let Value::Object(input) = input { input } else { Map::new() };
        let says_ok = members.get("ok")?.as_bool()?;
        let record = Self { id, value, input, ..serde_json::from_value(line).ok()? };
        (record.is_ok() == says_ok).then_some(record)
    }

    /// The value as the schema sees it, which for a tool is with its name.
    pub fn whole_value(&self) -> Option<Value> {
        self.is_ok().then(|| match &self.tool {
            Some(tool) => [("name", tool.as_str().into()), ("arguments", self.value.clone())].into_iter().collect(),
            None => self.value.clone(),
        })
    }

    pub(crate) fn warn(&mut self, warning: &Warning) {
        warning.add_to(&mut self.warnings, &mut self.doubts);
    }

    /// Adds what only the document knows: its text, what was not read of it, and where on it the sources lie.
    pub(crate) fn attach(&mut self, document: Document) {
        let own_warnings = std::mem::take(&mut self.warnings);
        for warning in &document.warnings {
            self.warn(warning);
        }
        // A record that was carried over from an earlier reading has some of them already.
        let own_warnings: Vec<_> = own_warnings.into_iter().filter(|own| !self.warnings.contains(own)).collect();
        self.warnings.extend(own_warnings);
        if self.is_ok() && !(document.pages.is_empty() && document.parts.is_empty()) {
            self.place_sources(&document);
        }
        self.text = Some(document.text);
    }

    fn place_sources(&mut self, document: &Document) {
        let text = &document.text;
        let bytes_before: Vec<_> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
        let mut regions = BTreeMap::new();
        for (pointer, (start, end)) in self.sources.clone() {
            let Some((&start, &end)) = bytes_before.get(start).zip(bytes_before.get(end)) else { continue };
            if document.confidence(start..end).is_some_and(|confidence| confidence < DOUBTFUL_CONFIDENCE) {
                let message = format!("{} is hard to read on the page", json::excerpt(&text[start..end]));
                self.warn(&Warning::new(Path::from_pointer(&pointer), WarningKind::Illegible, message));
            }
            if let Some(part) = document.part(start..end) {
                self.parts.insert(pointer.clone(), part.to_owned());
            }
            regions.insert(pointer, document.regions(start..end));
        }
        regions.retain(|_, boxes| !boxes.is_empty());
        self.regions = (!document.pages.is_empty()).then_some(regions);
    }
}

/// What many records come to, for a job's summary and the server's metrics.
#[derive(Default)]
pub(crate) struct Health {
    /// By `kind`, or by `reason` where there is none.
    pub failures: BTreeMap<String, u64>,
    /// The documents that the model answered, and those of them with a rejected reply.
    pub answered: u64,
    pub rejected: u64,
    pub usage: Usage,
}

impl Health {
    pub fn add(&mut self, record: &Record) {
        if let Some(failure) = &record.error {
            let label = failure.kind.map_or_else(|| json::name_of(failure.reason), json::name_of);
            *self.failures.entry(label).or_default() += 1;
        }
        self.usage += record.usage.unwrap_or_default();
        self.answered += u64::from(record.is_ok() || !record.rejects.is_empty());
        self.rejected += u64::from(!record.rejects.is_empty());
    }

    pub fn repair_rate(&self) -> f64 {
        self.rejected as f64 / self.answered.max(1) as f64
    }
}
