//! The start of the prompt that all documents of a task share, computed once.

use super::sequence::{Past, common_length};
use crate::engine::tokenizer::{Passages, Prompter};
use crate::generate::{Asker, Message, Request, Role};
use crate::lru::Lru;
use crate::model::lm::{Cache, Feed, LanguageModel};
use anyhow::Result;
use std::cell::OnceCell;
use std::sync::Arc;

/// The prefixes that were used last, the latest first. Others live as long as their sequences.
pub struct Prefixes<State> {
    kept: Lru<Prefix<State>>,
    /// The positions that all but the latest may hold together.
    spare_tokens: usize,
}

impl<State: Clone + Default> Prefixes<State> {
    pub fn new(spare_tokens: usize) -> Self {
        Self { kept: Lru::default(), spare_tokens }
    }

    pub fn latest(&self) -> Option<&Prefix<State>> {
        self.kept.iter().next()
    }

    /// Makes a request's prefix the latest.
    pub fn turn_to(&mut self, request: &Request, prompter: &Prompter) -> Result<&Prefix<State>> {
        if self.kept.get(|prefix| prefix.messages == request.opening).is_none() {
            self.kept.insert(Prefix::new(Arc::clone(&request.opening), request.asker != Asker::User, prompter)?);
        }
        let mut room = self.spare_tokens + self.latest().map_or(0, |latest| latest.tokens.len());
        self.kept.retain(|prefix| room.checked_sub(prefix.tokens.len()).map(|left| room = left).is_some());
        Ok(self.latest().expect("the latest always has room"))
    }

    /// The latest prefix, computed if need be.
    pub fn past(&self, model: &impl LanguageModel<State = State>) -> Result<Past<State>> {
        let Prefix { tokens, cache, .. } = self.latest().expect("a request has turned to it");
        if cache.get().is_none() {
            let _ = cache.set(model.recall(tokens).map_or_else(|| self.compute(model), Ok)?);
        }
        Ok(Past { tokens: tokens.clone(), cache: cache.get().cloned().unwrap_or_default(), own_positions: 0 })
    }

    fn compute(&self, model: &impl LanguageModel<State = State>) -> Result<Cache<State>> {
        let Prefix { tokens, is_private, .. } = self.latest().expect("a request has turned to it");
        // A chat's next turn begins as its last did. What goes to disk starts afresh, so it holds nothing of a client's.
        let in_common = |other: &Prefix<State>| {
            Some(Cache { length: common_length(tokens, &other.tokens), ..other.cache.get()?.clone() })
        };
        let head_starts = self.kept.iter().filter(|_| *is_private).filter_map(in_common);
        let mut cache = head_starts.max_by_key(|cache| cache.length).unwrap_or_default();
        for tokens in tokens[cache.length..].chunks(model.rows_per_pass()) {
            model.forward(&mut [Feed { cache: &mut cache, tokens, outputs: &[] }])?;
        }
        if !is_private {
            model.keep(tokens, &cache);
        }
        Ok(cache)
    }
}

pub struct Prefix<State> {
    messages: Arc<[Message]>,
    pub tokens: Vec<u32>,
    pub passages: Passages,
    /// Filled by the first document that fits the context.
    cache: OnceCell<Cache<State>>,
    is_private: bool,
}

impl<State> Prefix<State> {
    fn new(messages: Arc<[Message]>, is_private: bool, prompter: &Prompter) -> Result<Self> {
        // Only the template knows where the prefix ends: it is what two unlike documents have in common.
        let [one, other] = ["a", "1"].map(|text| Message::new(Role::User, text));
        let passages = prompter.passages(messages.iter().chain([&one]))?;
        let mut tokens = prompter.encode_with(messages.iter().chain([&one]), &passages)?;
        tokens.truncate(common_length(&tokens, &prompter.encode_with(messages.iter().chain([&other]), &passages)?));
        Ok(Self { messages, tokens, passages, cache: OnceCell::new(), is_private })
    }
}
