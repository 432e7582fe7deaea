//! The start of the prompt that all documents of a task share, computed once.

use super::sequence::{Past, common_length};
use crate::generate::{Message, Role};
use crate::lm::{Cache, Feed, LanguageModel};
use crate::text::{Passages, Prompter};
use anyhow::Result;
use std::cell::OnceCell;
use std::sync::Arc;

pub struct Opening<State> {
    pub messages: Arc<[Message]>,
    pub tokens: Vec<u32>,
    pub passages: Passages,
    /// Filled by the first document that fits the context.
    cache: OnceCell<Cache<State>>,
    is_private: bool,
}

impl<State: Clone + Default> Opening<State> {
    pub fn new(messages: Arc<[Message]>, is_private: bool, prompter: &Prompter) -> Result<Self> {
        // Only the template knows where the opening ends: it is what two unlike documents have in common.
        let [one, other] = ["a", "1"].map(|text| Message::new(Role::User, text));
        let passages = prompter.passages(messages.iter().chain([&one]))?;
        let mut tokens = prompter.encode_with(messages.iter().chain([&one]), &passages)?;
        tokens.truncate(common_length(&tokens, &prompter.encode_with(messages.iter().chain([&other]), &passages)?));
        Ok(Self { messages, tokens, passages, cache: OnceCell::new(), is_private })
    }

    pub fn past(&self, model: &impl LanguageModel<State = State>) -> Result<Past<State>> {
        if self.cache.get().is_none() {
            let cache = model.recall(&self.tokens).map_or_else(|| self.compute(model), Ok)?;
            let _ = self.cache.set(cache);
        }
        Ok(Past { tokens: self.tokens.clone(), cache: self.cache.get().cloned().unwrap_or_default(), own_positions: 0 })
    }

    fn compute(&self, model: &impl LanguageModel<State = State>) -> Result<Cache<State>> {
        let mut cache = Cache::default();
        for tokens in self.tokens.chunks(model.rows_per_pass()) {
            model.forward(&mut [Feed { cache: &mut cache, tokens, outputs: &[] }])?;
        }
        if !self.is_private {
            model.keep(&self.tokens, &cache);
        }
        Ok(cache)
    }
}
