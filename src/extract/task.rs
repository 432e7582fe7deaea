//! What is the same for every document: the schema, the examples and the limits.

use super::example::Example;
use super::guide::weights::pieces::{READ_WHOLE, READ_WHOLE_TO_INFER};
use super::long::pieces::{self, Excerpt};
use super::options::{Options, TaskError};
use super::prompt::{self, Extent};
use super::reply_spec::ReplySpec;
use crate::evidence::Span;
use crate::generate::{Asker, Message};
use crate::schema::shape::{Shape, Variant};
use crate::schema::{Schema, SchemaError};
use std::sync::Arc;

/// A schema, its examples and the options, checked and turned into the prompt's prefix.
#[derive(Clone)]
pub struct Task {
    pub(super) schema: Schema,
    whole: Arc<ReplySpec>,
    piece: Arc<ReplySpec>,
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
        let spec = |extent| ReplySpec::new(&schema, examples, &options, extent).map(Arc::new);
        let (whole, piece) = (spec(Extent::Whole)?, spec(Extent::Piece)?);
        let key_tokens = whole.fields.shapes.variants().map(|variant| match variant {
            Variant::Record(record) => record.fields.iter().map(|field| 8 + field.name.len() / 2).sum(),
            _ => 0,
        });
        Ok(Self { key_tokens: key_tokens.sum(), schema, whole, piece, options, asker: Asker::User })
    }

    /// The task of answering the `last` message of a chat.
    pub(crate) fn after_chat(self, system: &str, turns: &[Message], last: &str) -> Result<Self, SchemaError> {
        let (schema, options) = (&self.schema, &self.options);
        let spec = |extent| {
            ReplySpec::new(schema, &[], options, extent)?.in_chat(schema, options, (system, turns, last)).map(Arc::new)
        };
        let whole = spec(Extent::Whole)?;
        // A request is never split.
        let piece = if options.grounded { spec(Extent::Piece)? } else { Arc::clone(&whole) };
        let asker = if system.is_empty() && turns.is_empty() { Asker::Client } else { Asker::Chat };
        Ok(Self { whole, piece, asker, ..self })
    }

    /// `masked` and `grounded` have shaped the prompt, and stay as they are.
    pub(crate) fn with_limits(self, limits: Options) -> Self {
        Self { options: Options { masked: self.options.masked, grounded: self.options.grounded, ..limits }, ..self }
    }

    /// Fails for a text that is no document, or is past the limit.
    pub(crate) fn admit(&self, text: &str) -> Result<(), String> {
        if text.trim().is_empty() {
            return Err("the document is empty".into());
        }
        if text.contains('\0') {
            return Err("the document is binary data, not text".into());
        }
        if text.len() > self.options.max_document_bytes {
            let (bytes, limit) = (text.len(), self.options.max_document_bytes);
            return Err(format!("the document has {bytes} bytes of text, and the limit is {limit}"));
        }
        Ok(())
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub(super) fn spec(&self, extent: Extent) -> Arc<ReplySpec> {
        Arc::clone(if extent == Extent::Whole { &self.whole } else { &self.piece })
    }

    /// The texts that a document is first read as. One that then does not fit the context is split again.
    pub(super) fn spans(&self, text: &str) -> Vec<Span> {
        let composes = self.whole.fields.shapes.nodes.iter().any(Shape::is_inferred);
        let whole = self.options.piece_bytes.saturating_mul(if composes { READ_WHOLE_TO_INFER } else { READ_WHOLE });
        let size = if self.options.grounded && text.len() > whole { self.options.piece_bytes } else { text.len() };
        pieces::split(text, 0..text.len(), size)
    }

    /// The messages of the first attempt at a document that is read whole.
    pub fn prompt(&self, text: &str) -> Vec<Message> {
        self.whole.prefix.iter().cloned().chain([prompt::document(text)]).collect()
    }

    /// The messages of the first attempt at each piece of a document. A short one is a single piece.
    pub fn prompts(&self, text: &str) -> Vec<Vec<Message>> {
        let prompt = |span: Span| {
            let spec = if span.len() == text.len() { &self.whole } else { &self.piece };
            spec.prefix.iter().cloned().chain([prompt::document(&Excerpt::new(text, span).text(text))]).collect()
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
