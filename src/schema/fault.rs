//! What is wrong with a reply or a value, and where.

use crate::json::Path;
use std::fmt;

/// Why a reply or a value was rejected, for programs to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// The reply holds no JSON.
    NoJson,
    /// The JSON is malformed, and could be mended in more than one way.
    Syntax,
    /// The reply was cut off, or stopped for repeating itself.
    Truncated,
    /// The reply holds several different answers.
    Ambiguous,
    /// The value breaks the schema.
    Schema,
    /// The value breaks a business rule.
    Rule,
    /// The document does not support the value: it lacks it, or states another.
    Ungrounded,
}

/// One thing that is wrong. It displays as `tags: expected array, got string`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub path: Path,
    pub message: String,
}

/// Everything that is wrong with one reply or value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Rejection {
    pub kind: Kind,
    pub faults: Vec<Fault>,
}

impl Fault {
    pub fn new(path: Path, message: impl Into<String>) -> Self {
        Self { path, message: message.into() }
    }
}

impl Rejection {
    /// A rejection with one fault, at the root.
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, faults: vec![Fault::new(Path::default(), message)] }
    }

    /// `Ok` if there are no faults.
    pub(crate) fn unless_empty(kind: Kind, faults: Vec<Fault>) -> Result<(), Self> {
        if faults.is_empty() { Ok(()) } else { Err(Self { kind, faults }) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.path.write_before(&self.message, formatter)
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.faults.iter().map(Fault::to_string).collect::<Vec<_>>().join("; "))
    }
}
