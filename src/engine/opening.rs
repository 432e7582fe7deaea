//! The start of the prompt that all documents of a task share, computed once.

use super::sequence::{Past, common_length};
use crate::engine::tokenizer::{Passages, Prompter};
use crate::generate::{Asker, Message, Request, Role};
use crate::model::lm::{Cache, Feed, LanguageModel};
use anyhow::Result;
use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::Arc;

const OPENINGS_KEPT: usize = 16;

/// The openings that were used last, the latest first. Others live as long as their sequences.
pub struct Openings<State> {
    kept: VecDeque<Opening<State>>,
    /// The positions that all but the latest may hold together.
    spare_tokens: usize,
}

impl<State: Clone + Default> Openings<State> {
    pub fn new(spare_tokens: usize) -> Self {
        Self { kept: VecDeque::new(), spare_tokens }
    }

    pub fn latest(&self) -> Option<&Opening<State>> {
        self.kept.front()
    }

    /// Makes a request's opening the latest.
    pub fn turn_to(&mut self, request: &Request, prompter: &Prompter) -> Result<&Opening<State>> {
        let known = self.kept.iter().position(|opening| opening.messages == request.opening);
        let opening = match known.and_then(|index| self.kept.remove(index)) {
            Some(opening) => opening,
            None => Opening::new(Arc::clone(&request.opening), request.asker != Asker::User, prompter)?,
        };
        let mut room = self.spare_tokens;
        self.kept.retain(|earlier| room.checked_sub(earlier.tokens.len()).map(|left| room = left).is_some());
        self.kept.truncate(OPENINGS_KEPT - 1);
        self.kept.push_front(opening);
        Ok(&self.kept[0])
    }

    /// The latest opening, computed if need be.
    pub fn past(&self, model: &impl LanguageModel<State = State>) -> Result<Past<State>> {
        let Opening { tokens, cache, .. } = &self.kept[0];
        if cache.get().is_none() {
            let _ = cache.set(model.recall(tokens).map_or_else(|| self.compute(model), Ok)?);
        }
        Ok(Past { tokens: tokens.clone(), cache: cache.get().cloned().unwrap_or_default(), own_positions: 0 })
    }

    fn compute(&self, model: &impl LanguageModel<State = State>) -> Result<Cache<State>> {
        let Opening { tokens, is_private, .. } = &self.kept[0];
        // A chat's next turn begins as its last did. What goes to disk starts afresh, so it holds nothing of a client's.
        let in_common = |other: &Opening<State>| {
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

pub struct Opening<State> {
    messages: Arc<[Message]>,
    pub tokens: Vec<u32>,
    pub passages: Passages,
    /// Filled by the first document that fits the context.
    cache: OnceCell<Cache<State>>,
    is_private: bool,
}

impl<State> Opening<State> {
    fn new(messages: Arc<[Message]>, is_private: bool, prompter: &Prompter) -> Result<Self> {
        // Only the template knows where the opening ends: it is what two unlike documents have in common.
        let [one, other] = ["a", "1"].map(|text| Message::new(Role::User, text));
        let passages = prompter.passages(messages.iter().chain([&one]))?;
        let mut tokens = prompter.encode_with(messages.iter().chain([&one]), &passages)?;
        tokens.truncate(common_length(&tokens, &prompter.encode_with(messages.iter().chain([&other]), &passages)?));
        Ok(Self { messages, tokens, passages, cache: OnceCell::new(), is_private })
    }
}
