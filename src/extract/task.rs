//! What is the same for every document: the schema, the examples and the limits.

use super::form::{Extent, Form};
use super::pieces::{self, Excerpt};
use super::prompt;
use crate::evidence::{DateOrder, Span};
use crate::generate::{Asker, Message, Role};
use crate::schema::shape::{Shape, Variant};
use crate::{Schema, SchemaError, json};
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

/// A document is read whole up to this many times the size of a piece.
const PIECES_READ_WHOLE: usize = 3;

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
    #[error("line {number}: {cause}")]
    Line { number: usize, cause: String },
    #[error("{0}")]
    Options(&'static str),
}

impl Example {
    /// Reads JSONL of `{"text", "gold"}`.
    pub fn read_lines(lines: &str) -> Result<Vec<Self>, TaskError> {
        let example = |(number, row): (usize, Result<Value, String>)| {
            let bad = |cause| TaskError::Line { number, cause };
            let row = row.map_err(bad)?;
            match (row["text"].as_str(), row.get("gold")) {
                (Some(text), Some(gold)) => Ok(Self { text: text.to_owned(), gold: gold.clone() }),
                _ => Err(bad(r#"expected {"text": "...", "gold": ...}"#.into())),
            }
        };
        json::rows(lines).map(example).collect()
    }
}

/// A schema, its examples and the options, checked and turned into the prompt's opening.
#[derive(Clone)]
pub struct Task {
    pub(super) schema: Schema,
    whole: Arc<Form>,
    piece: Arc<Form>,
    pub(crate) options: Options,
    /// Roughly the tokens of the keys that a reply must write.
    key_tokens: usize,
    pub(super) asker: Asker,
}

impl Task {
    pub fn new(schema: Schema, examples: &[Example], options: Options) -> Result<Self, TaskError> {
        if options.max_attempts == 0 {
            return Err(TaskError::Options("a document needs at least one attempt"));
        }
        if !(0.0..=100.0).contains(&options.temperature) {
            return Err(TaskError::Options("the temperature must be from 0 to 100"));
        }
        if options.piece_bytes < pieces::MIN_BYTES {
            return Err(TaskError::Options("a piece needs at least 200 bytes"));
        }
        for (number, Example { gold, .. }) in (1..).zip(examples) {
            let bad =
                |rejection| TaskError::Example { number, cause: format!("its gold value is not valid: {rejection}") };
            schema.validate(gold).map_err(bad)?;
        }
        let form = |extent| Form::new(&schema, examples, &options, extent).map(Arc::new);
        let (whole, piece) = (form(Extent::Whole)?, form(Extent::Piece)?);
        let key_tokens = whole.shapes.variants().map(|variant| match variant {
            Variant::Record(record) => record.fields.iter().map(|field| 8 + field.name.len() / 2).sum(),
            _ => 0,
        });
        Ok(Self { key_tokens: key_tokens.sum(), schema, whole, piece, options, asker: Asker::User })
    }

    /// The task of answering the next message of a chat. `system` goes before our own instructions.
    pub(crate) fn after_chat(self, system: &str, turns: &[Message]) -> Result<Self, SchemaError> {
        let form = |extent| {
            let form = Form::new(&self.schema, &[], &self.options, extent)?;
            let instructions = match self.options.grounded {
                true => form.opening[0].content.clone(),
                false => prompt::chat_instructions(&self.schema.replied_as((*form.shapes).clone()))?,
            };
            let system = Message::new(Role::System, format!("{system}\n\n{instructions}").trim_start());
            let opening = [system].into_iter().chain(turns.iter().cloned()).collect();
            Ok::<_, SchemaError>(Arc::new(Form { opening, ..form }))
        };
        let asker = if system.is_empty() && turns.is_empty() { Asker::Client } else { Asker::Chat };
        Ok(Self { whole: form(Extent::Whole)?, piece: form(Extent::Piece)?, asker, ..self })
    }

    /// `masked` and `grounded` have shaped the prompt, and stay as they are.
    pub(crate) fn with_limits(self, limits: Options) -> Self {
        Self { options: Options { masked: self.options.masked, grounded: self.options.grounded, ..limits }, ..self }
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub(super) fn form(&self, extent: Extent) -> Arc<Form> {
        Arc::clone(if extent == Extent::Whole { &self.whole } else { &self.piece })
    }

    /// The texts that a document is first read as. One that then does not fit the context is split again.
    pub(super) fn spans(&self, text: &str) -> Vec<Span> {
        // Small models overlook facts in a long text, and attention slows down. But a summary needs all that fits.
        let composes = self.whole.shapes.nodes.iter().any(Shape::is_inferred);
        let whole = self.options.piece_bytes.saturating_mul(PIECES_READ_WHOLE << (2 * usize::from(composes)));
        let size = if self.options.grounded && text.len() > whole { self.options.piece_bytes } else { text.len() };
        pieces::split(text, 0..text.len(), size)
    }

    /// The messages of the first attempt at a document that is read whole.
    pub fn prompt(&self, text: &str) -> Vec<Message> {
        self.whole.opening.iter().cloned().chain([prompt::document(text)]).collect()
    }

    /// The messages of the first attempt at each piece of a document. A short one is a single piece.
    pub fn prompts(&self, text: &str) -> Vec<Vec<Message>> {
        let prompt = |span: Span| {
            let form = if span.len() == text.len() { &self.whole } else { &self.piece };
            form.opening.iter().cloned().chain([prompt::document(&Excerpt::new(text, span).text(text))]).collect()
        };
        self.spans(text).into_iter().map(prompt).collect()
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
