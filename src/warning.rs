//! What a person should look at in a result.

use crate::json::Path;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// Why a value is in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// The document does not state the value.
    NoEvidence,
    /// An invented value was made null or left out.
    Withdrawn,
    /// Nothing settles whether the day or the month comes first.
    AmbiguousDate,
    /// A list had an item more often than the document states it.
    Repeated,
    /// A repair changed the value.
    Repaired,
    /// Other pieces of a long document gave another value.
    Rival,
    /// The value was composed from one piece of a long document.
    OnePiece,
    /// The value was found only when a passage was asked for it alone.
    Retrieved,
    /// A part of the file was not read.
    Unread,
    /// The file is a copy of another in the job.
    Duplicate,
    /// OCR was unsure of a word that the value rests on.
    Illegible,
    /// An earlier version made the result, and the file may have changed since.
    Stale,
}

/// For a JSON Pointer, the kinds of the warnings about that value. `""` is the whole document.
pub type Doubts = BTreeMap<String, Vec<WarningKind>>;

/// It displays as `total: 12.5 has no evidence in the text`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Warning {
    pub path: Path,
    pub kind: WarningKind,
    pub message: String,
}

impl Warning {
    pub fn new(path: Path, kind: WarningKind, message: impl Into<String>) -> Self {
        Self { path, kind, message: message.into() }
    }

    /// Says that a part of a file was not read.
    pub fn unread(message: impl Into<String>) -> Self {
        Self::new(Path::default(), WarningKind::Unread, message)
    }

    /// Adds this warning to the two members by which a result gives it.
    pub(crate) fn add_to(&self, sentences: &mut Vec<String>, doubts: &mut Doubts) {
        sentences.push(self.to_string());
        let kinds = doubts.entry(self.path.pointer()).or_default();
        if !kinds.contains(&self.kind) {
            kinds.push(self.kind);
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.path.write_before(&self.message, formatter)
    }
}
