//! From messages to tokens and back: a model's chat template and its tokenizer.
//!
//! Only the template can write control tokens. Their spellings inside a message are broken up by a
//! mark before the template runs, and mended once the real ones have been found.

mod added;
mod pieces;
mod template;
mod vocabulary;

pub use pieces::PieceScores;

use crate::generate::Message;
use added::{AddedToken, AddedTokens};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;
use std::sync::Arc;
use template::ChatTemplate;
use vocabulary::Vocabulary;

/// A noncharacter, and what follows it: whether it is ours or was in the text.
const MARK: &str = "\u{fdd0}";
const BREAK: &str = "\u{fdd0}b";
const KEPT_MARK: &str = "\u{fdd0}k";

/// What a model's files say about its text.
pub struct TextSpec {
    /// In the form of `tokenizer.json`.
    pub tokenizer: Value,
    /// For SentencePiece from GGUF, which has these in place of merges.
    pub scores: Option<PieceScores>,
    pub template: String,
    pub bos_token: String,
    /// Whether a prompt gets `bos_token` if the template does not write it.
    pub starts_with_bos: bool,
    pub eos_token: String,
    /// Tokens that end a reply, beside `eos_token`.
    pub stop_tokens: Vec<u32>,
    pub context: usize,
}

/// Tokenised passages between control tokens, for prompts that repeat them.
pub type Passages = HashMap<String, Vec<u32>>;

/// A model's chat template and tokenizer, without its weights.
pub struct Prompter {
    template: ChatTemplate,
    vocabulary: Arc<Vocabulary>,
    controls: AddedTokens,
    context: usize,
}

impl Prompter {
    pub(crate) fn new(spec: TextSpec) -> Result<Self> {
        let mut added =
            Vec::<AddedToken>::deserialize(&spec.tokenizer["added_tokens"]).context("its added tokens are invalid")?;
        added.retain(|token| !token.content.is_empty());
        let eos = added.iter().find(|token| token.content == spec.eos_token).map(|token| token.id);
        let stop_tokens: indexmap::IndexSet<_> = eos.iter().chain(&spec.stop_tokens).copied().collect();
        ensure!(!stop_tokens.is_empty(), "it names no token that ends a reply");
        // Runs of blanks and HTML tags are text, but a tag that the template writes, such as <think>, is not.
        let (controls, words) = added.into_iter().partition(|token| {
            let is_tag = token.content.starts_with(['<', '[']) && token.content.ends_with(['>', ']']);
            token.special || stop_tokens.contains(&token.id) || (is_tag && spec.template.contains(&token.content))
        });
        Ok(Self {
            template: ChatTemplate::new(&spec)?,
            context: spec.context,
            vocabulary: Arc::new(Vocabulary::new(spec, AddedTokens::new(words)?, &Vec::from_iter(stop_tokens))?),
            controls: AddedTokens::new(controls)?,
        })
    }

    /// The longest prompt and reply that the model takes, in tokens.
    pub fn context(&self) -> usize {
        self.context
    }

    /// The prompt as the model reads it, and the number of its tokens.
    pub fn preview(&self, messages: &[Message]) -> Result<(String, usize), String> {
        let both = || Ok((self.template.render(messages)?, self.encode_with(messages.iter(), &Passages::new())?.len()));
        both().map_err(|error: anyhow::Error| format!("{error:#}"))
    }

    pub(crate) fn encode_with<'a>(
        &self,
        messages: impl Iterator<Item = &'a Message>,
        known: &Passages,
    ) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        for (passage, control) in self.split(messages)? {
            tokens.extend(
                known.get(&passage).map_or_else(|| self.vocabulary.encode(&passage), |known| Ok(known.clone()))?,
            );
            tokens.extend(control);
        }
        ensure!(!tokens.is_empty(), "the chat template gave an empty prompt");
        Ok(tokens)
    }

    pub(crate) fn passages<'a>(&self, messages: impl Iterator<Item = &'a Message>) -> Result<Passages> {
        self.split(messages)?
            .into_iter()
            .map(|(passage, _)| self.vocabulary.encode(&passage).map(|tokens| (passage, tokens)))
            .collect()
    }

    /// The prompt as passages of plain text, each with the control token after it.
    fn split<'a>(&self, messages: impl Iterator<Item = &'a Message>) -> Result<Vec<(String, Option<u32>)>> {
        let messages: Vec<_> =
            messages.map(|message| Message::new(message.role, self.break_up(&message.content))).collect();
        let prompt = self.template.render(&messages)?;
        let mend = |passage: &str| passage.replace(BREAK, "").replace(KEPT_MARK, MARK);
        Ok(self.controls.split(&prompt).into_iter().map(|(passage, control)| (mend(passage), control)).collect())
    }

    fn break_up(&self, text: &str) -> String {
        let text = text.replace(MARK, KEPT_MARK);
        let (mut broken, mut rest) = (String::new(), &text[..]);
        while let Some(start) = self.controls.find(rest) {
            let (before, after) = rest.split_at(rest.ceil_char_boundary(start + 1));
            broken.extend([before, BREAK]);
            rest = after;
        }
        broken + rest
    }

    #[doc(hidden)]
    pub fn token_environment(&self) -> llguidance::toktrie::TokEnv {
        self.vocabulary.clone()
    }

    pub(crate) fn longest_token(&self) -> usize {
        self.vocabulary.trie.max_token_len()
    }

    /// A model may have more logits than its tokenizer has tokens.
    pub(crate) fn is_token(&self, token: u32) -> bool {
        (token as usize) < self.vocabulary.trie.vocab_size()
    }

    pub(crate) fn is_stop(&self, token: u32) -> bool {
        self.vocabulary.trie.eos_tokens().contains(&token)
    }

    pub(crate) fn bytes(&self, token: u32) -> &[u8] {
        match self.vocabulary.trie.token(token) {
            [llguidance::toktrie::TokTrie::SPECIAL_TOKEN_MARKER, spelling @ ..] if !spelling.is_empty() => spelling,
            bytes => bytes,
        }
    }
}
