//! The limits and settings of a task.

use crate::evidence::DateOrder;
use crate::schema::SchemaError;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Options {
    /// Attempts at one document, the first included.
    pub max_attempts: usize,
    /// Zero is greedy. The last of several attempts always is.
    pub temperature: f32,
    pub seed: u64,
    /// With `false`, only the prompt asks for the schema.
    pub masked: bool,
    /// The longest reply. By default it grows with the schema and the document.
    pub max_reply_tokens: Option<usize>,
    /// Prompt and reply tokens for one document, over all its attempts.
    pub token_budget: Option<usize>,
    /// Time for one document, not counting its wait for a place in the batch.
    pub deadline: Option<Duration>,
    /// With `false`, a text is a request and not a document: values need no evidence in it, and it is never split.
    pub grounded: bool,
    /// How to read 03/04/2026 in a document that does not settle it.
    pub date_order: Option<DateOrder>,
    /// Whether a result says how sure the model was of each value.
    pub confidence: bool,
    /// The size of the pieces that a long document is read in.
    pub piece_bytes: usize,
    pub max_document_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            temperature: 0.0,
            seed: 0,
            masked: true,
            max_reply_tokens: None,
            token_budget: None,
            deadline: None,
            grounded: true,
            date_order: None,
            confidence: false,
            piece_bytes: 6000,
            max_document_bytes: 5_000_000,
        }
    }
}

/// Why a task cannot be made.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    #[error(transparent)]
    Schema(#[from] SchemaError),
    #[error("example {number}: {cause}")]
    Example { number: usize, cause: String },
    #[error("line {number}: {cause}")]
    Line { number: usize, cause: String },
    #[error("it holds no examples")]
    NoExamples,
    #[error("{0}")]
    Options(&'static str),
}
