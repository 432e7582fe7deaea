//! What a document comes to.

use crate::generate::Usage;
use crate::schema::fault::{Kind, Rejection};
use crate::warning::Doubts;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

pub type Outcome<T = Value> = Result<Extraction<T>, Failure>;

/// A value that passed the whole schema and every rule.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Extraction<T = Value> {
    /// The tool that the model chose, if the schema is a choice of tools. `value` holds its arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    pub value: T,
    pub attempts: usize,
    /// For a JSON Pointer, the start and end of that value's evidence in the document, in characters.
    pub sources: BTreeMap<String, (usize, usize)>,
    /// For a JSON Pointer, the model's probability of that value, if [`Options::confidence`](super::Options) asks for it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub confidence: BTreeMap<String, f64>,
    /// Values with no evidence or in doubt, and what grounding and repairs changed.
    pub warnings: Vec<String>,
    /// The kinds of those warnings, for programs.
    pub doubts: Doubts,
    pub usage: Usage,
    #[serde(skip)]
    pub rejected: Vec<RejectedReply>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    ValidationFailed,
    DeadlineExceeded,
    BudgetExceeded,
    BadInput,
    ModelError,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
#[non_exhaustive]
pub struct Failure {
    pub reason: Reason,
    /// How the last attempt failed, if the reason is [`Reason::ValidationFailed`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    pub attempts: usize,
    pub detail: String,
    #[serde(skip)]
    pub usage: Usage,
    #[serde(skip)]
    pub rejected: Vec<RejectedReply>,
}

/// A reply as the model wrote it, and what was wrong with it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RejectedReply {
    pub attempt: usize,
    pub reply: String,
    pub rejection: Rejection,
}

impl<T> Extraction<T> {
    pub(super) fn with_value<U>(self, value: U) -> Extraction<U> {
        let Self { tool, attempts, sources, confidence, warnings, doubts, usage, rejected, .. } = self;
        Extraction { tool, value, attempts, sources, confidence, warnings, doubts, usage, rejected }
    }
}

impl Failure {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, kind: None, attempts: 0, detail: detail.into(), usage: Usage::default(), rejected: Vec::new() }
    }
}

impl From<&Rejection> for Failure {
    fn from(rejection: &Rejection) -> Self {
        Self { kind: Some(rejection.kind), attempts: 1, ..Self::new(Reason::ValidationFailed, rejection.to_string()) }
    }
}
