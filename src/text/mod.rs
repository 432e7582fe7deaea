//! From messages to tokens and back: a model's chat template and its tokenizer.
//!
//! Only the template can write control tokens. Their spellings inside a message are broken up by a
//! mark before the template runs, and mended once the real ones have been found.

mod template;
mod vocabulary;

use crate::generate::Message;
use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::{Result, ensure};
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
    pub template: String,
    pub bos_token: String,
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
    control_spellings: AhoCorasick,
    control_tokens: Vec<u32>,
    context: usize,
}

impl Prompter {
    pub(crate) fn new(spec: TextSpec) -> Result<Self> {
        let added = spec.tokenizer["added_tokens"].as_array().into_iter().flatten();
        let (spellings, control_tokens): (Vec<_>, Vec<_>) = added
            .filter_map(|token| Some((token["content"].as_str()?.to_owned(), token["id"].as_u64()? as u32)))
            .unzip();
        let eos = spellings.iter().position(|spelling| *spelling == spec.eos_token).map(|index| control_tokens[index]);
        let stop_tokens: indexmap::IndexSet<_> = eos.into_iter().chain(spec.stop_tokens).collect();
        ensure!(!stop_tokens.is_empty(), "it names no token that ends a reply");
        Ok(Self {
            template: ChatTemplate::new(spec.template, spec.bos_token, spec.eos_token)?,
            vocabulary: Arc::new(Vocabulary::new(spec.tokenizer, &Vec::from_iter(stop_tokens))?),
            control_spellings: AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(spellings)?,
            control_tokens,
            context: spec.context,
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
        let (mut parts, mut start) = (Vec::new(), 0);
        for control in self.control_spellings.find_iter(&prompt) {
            parts.push((mend(&prompt[start..control.start()]), Some(self.control_tokens[control.pattern()])));
            start = control.end();
        }
        parts.push((mend(&prompt[start..]), None));
        Ok(parts)
    }

    fn break_up(&self, text: &str) -> String {
        let text = text.replace(MARK, KEPT_MARK);
        let (mut broken, mut rest) = (String::new(), &text[..]);
        while let Some(control) = self.control_spellings.find(rest) {
            let (before, after) = rest.split_at(rest.ceil_char_boundary(control.start() + 1));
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
