//! A row of a job's output, with what a later run needs to know its document again.

use crate::record::Record;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Default, PartialEq)]
pub struct Row {
    /// With the document's text, so that its sources always have the text that they point into.
    pub record: Record,
    /// The key of its text, unless it could not be read.
    pub key: Option<String>,
    /// `None` in a row taken over from format 1, until its document is seen again.
    pub origin: Option<Origin>,
    /// The version of formwork that made the result. Format 1 did not say.
    pub version: Option<String>,
}

/// The file that a document came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// As it was typed. Ids that are not a row's own begin with it.
    pub name: String,
    /// As a URL from the state's folder, so that the two can move together. A pipe has none.
    pub location: Option<String>,
    /// Of its bytes and of how they were read. A file of rows has none.
    pub hash: Option<String>,
    /// How many documents a file with a hash gave. Only the last of them says.
    pub documents: Option<usize>,
}

/// What an output shows besides the results themselves.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Columns {
    pub carried: Vec<String>,
    pub with_text: bool,
}

impl Row {
    /// All that is no part of the result line.
    pub fn details(&self) -> Value {
        let Self { record, key, origin, version } = self;
        json!({"key": key, "file": origin, "version": version, "rejects": record.rejects, "fields": record.faulty_fields})
    }

    pub fn from_entry(line: Value, mut details: Value) -> Option<Self> {
        let details = ["key", "file", "version", "rejects", "fields"].map(|name| details[name].take());
        let (key, origin, version, rejects, faulty_fields) = serde_json::from_value(details.into()).ok()?;
        Some(Self { record: Record { rejects, faulty_fields, ..Record::from_line(line)? }, key, origin, version })
    }
}
