//! What is the same for every document: the schema, the examples and the limits.

use super::prompt;
use crate::generate::{Message, Role};
use crate::schema::shape::{Shapes, Variant};
use crate::{Schema, SchemaError, json};
use serde_json::Value;
use std::sync::Arc;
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
        }
    }
}

/// A solved document.
#[derive(Clone, Debug)]
pub struct Example {
    pub text: String,
    pub gold: Value,
}

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    #[error(transparent)]
    Schema(#[from] SchemaError),
    #[error("example {number}: {cause}")]
    Example { number: usize, cause: String },
    #[error("{0}")]
    Options(&'static str),
}

impl Example {
    /// Reads JSONL of `{"text", "gold"}`.
    pub fn read_lines(lines: &str) -> Result<Vec<Self>, TaskError> {
        let example = |(index, line): (usize, &str)| {
            let bad = |cause| TaskError::Example { number: index + 1, cause };
            let row = json::parse_value(line).map_err(bad)?;
            match (row["text"].as_str(), row.get("gold")) {
                (Some(text), Some(gold)) => Ok(Self { text: text.to_owned(), gold: gold.clone() }),
                _ => Err(bad(r#"expected {"text": "...", "gold": ...}"#.into())),
            }
        };
        lines.lines().filter(|line| !line.trim().is_empty()).enumerate().map(example).collect()
    }
}

/// A schema, its examples and the options, checked and turned into the prompt's opening.
#[derive(Clone)]
pub struct Task {
    pub(super) schema: Schema,
    pub(super) shapes: Arc<Shapes>,
    pub(super) opening: Arc<[Message]>,
    pub(super) options: Options,
    /// Roughly the tokens of the keys that a reply must write.
    key_tokens: usize,
}

impl Task {
    pub fn new(schema: Schema, examples: &[Example], options: Options) -> Result<Self, TaskError> {
        if options.max_attempts == 0 {
            return Err(TaskError::Options("a document needs at least one attempt"));
        }
        if !(0.0..=100.0).contains(&options.temperature) {
            return Err(TaskError::Options("the temperature must be from 0 to 100"));
        }
        let shapes = schema.shapes()?;
        let mut opening = vec![Message::new(Role::System, prompt::instructions(&schema, options.masked)?)];
        for (index, Example { text, gold }) in examples.iter().enumerate() {
            let bad = |rejection| TaskError::Example {
                number: index + 1,
                cause: format!("its gold value is not valid: {rejection}"),
            };
            schema.validate(gold).map_err(bad)?;
            let reply = if options.masked { shapes.spell(gold) } else { json::inline(gold) };
            opening.extend([prompt::document(text), Message::new(Role::Assistant, reply)]);
        }
        let key_tokens = shapes.variants().map(|variant| match variant {
            Variant::Record(record) => record.fields.iter().map(|field| 8 + field.name.len() / 2).sum(),
            _ => 0,
        });
        Ok(Self { key_tokens: key_tokens.sum(), schema, shapes, opening: opening.into(), options })
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The messages of the first attempt at a document.
    pub fn prompt(&self, text: &str) -> Vec<Message> {
        self.opening.iter().cloned().chain([prompt::document(text)]).collect()
    }

    pub fn max_reply_tokens(&self, text: &str) -> usize {
        // A table's every short row may become an object, so the allowance for keys grows with the text.
        let default = || 512 + text.len() + self.key_tokens * (1 + text.len() / 50);
        self.options.max_reply_tokens.unwrap_or_else(default)
    }

    /// The most tokens that a document can take, given its first prompt's tokens and the model's context.
    pub fn worst_case_tokens(&self, text: &str, prompt_tokens: usize, context: usize) -> usize {
        let reply = self.max_reply_tokens(text).min(context);
        let repair = prompt_tokens + 2 * reply + prompt::MAX_REPAIR_BYTES;
        let all = (prompt_tokens + reply)
            .min(context)
            .saturating_add(repair.min(context).saturating_mul(self.options.max_attempts - 1));
        all.min(self.options.token_budget.unwrap_or(usize::MAX))
    }
}
