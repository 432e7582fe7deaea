//! The start of the prompt that all documents of a task share. It is computed once, a chunk in each pass.

use super::sequence::{Past, common_length};
use super::tokenizer::{Passages, Prompter};
use crate::generate::{Asker, Finish, Message, Request, Role};
use crate::lru::Lru;
use crate::model::lm::{Cache, Feed, LanguageModel};
use anyhow::Result;
use std::sync::Arc;
use std::time::Instant;

pub struct Prefix {
    messages: Arc<[Message]>,
    pub tokens: Vec<u32>,
    pub passages: Passages,
    /// A client's, and so never written to disk.
    is_private: bool,
}

/// A prefix that queued requests wait for.
pub struct Prefill<State> {
    prefix: Arc<Prefix>,
    cache: Cache<State>,
    pub started: Instant,
    /// How many tokens this pass computes.
    planned: usize,
    failure: Option<Finish>,
}

pub struct Prefixes<State> {
    pub prefills: Vec<Prefill<State>>,
    /// Those used last, each with as much of it as was computed. Others live as long as their sequences.
    kept: Lru<(Arc<Prefix>, Cache<State>)>,
    /// The positions that all but the latest may hold together.
    spare_tokens: usize,
}

impl Prefix {
    fn new(messages: Arc<[Message]>, is_private: bool, prompter: &Prompter) -> Result<Self> {
        // Only the template knows where the prefix ends: it is what two unlike documents have in common.
        let [one, other] = ["a", "1"].map(|text| Message::new(Role::User, text));
        let passages = prompter.passages(messages.iter().chain([&one]))?;
        let mut tokens = prompter.encode_with(messages.iter().chain([&one]), &passages)?;
        tokens.truncate(common_length(&tokens, &prompter.encode_with(messages.iter().chain([&other]), &passages)?));
        Ok(Self { messages, tokens, passages, is_private })
    }
}

impl<State: Clone + Default> Prefixes<State> {
    pub fn new(spare_tokens: usize) -> Self {
        Self { prefills: Vec::new(), kept: Lru::default(), spare_tokens }
    }

    fn all(&self) -> impl Iterator<Item = (&Arc<Prefix>, &Cache<State>)> {
        let prefills = self.prefills.iter().map(|prefill| (&prefill.prefix, &prefill.cache));
        prefills.chain(self.kept.iter().map(|(prefix, cache)| (prefix, cache)))
    }

    /// A request's prefix, tokenised if it is new.
    pub fn of(&mut self, request: &Request, prompter: &Prompter) -> Result<Arc<Prefix>> {
        if let Some((known, _)) = self.all().find(|(known, _)| known.messages == request.opening) {
            return Ok(Arc::clone(known));
        }
        let prefix = Arc::new(Prefix::new(Arc::clone(&request.opening), request.asker != Asker::User, prompter)?);
        self.keep(Arc::clone(&prefix), Cache::default());
        Ok(prefix)
    }

    /// The computed prefix, or `None` while its prefill goes on. The first call starts that.
    pub fn past(
        &mut self,
        prefix: &Arc<Prefix>,
        model: &impl LanguageModel<State = State>,
    ) -> Result<Option<Past<State>>, Finish> {
        let index =
            self.prefills.iter().position(|prefill| Arc::ptr_eq(&prefill.prefix, prefix)).unwrap_or_else(|| {
                let (prefix, cache) = (Arc::clone(prefix), self.head_start(prefix, model));
                self.prefills.push(Prefill { prefix, cache, started: Instant::now(), planned: 0, failure: None });
                self.prefills.len() - 1
            });
        let prefill = &self.prefills[index];
        if let Some(failure) = &prefill.failure {
            return Err(failure.clone());
        }
        let past = || Past { tokens: prefix.tokens.clone(), cache: prefill.cache.clone(), own_positions: 0 };
        Ok((prefill.pending() == 0).then(past))
    }

    /// The most of a prefix that is computed already, in memory or on disk.
    fn head_start(&self, prefix: &Arc<Prefix>, model: &impl LanguageModel<State = State>) -> Cache<State> {
        // A chat's next turn begins as its last did. What goes to disk borrows nothing, lest it hold a client's words.
        let usable = self.all().filter(|(other, _)| prefix.is_private || Arc::ptr_eq(other, prefix));
        let in_common =
            usable.map(|(other, cache)| (common_length(&prefix.tokens, &other.tokens).min(cache.length), cache));
        let longest = in_common.max_by_key(|(length, _)| *length).filter(|(length, _)| *length > 0);
        let cache = longest.map(|(length, cache)| Cache { length, state: cache.state.clone() }).unwrap_or_default();
        if cache.length == prefix.tokens.len() { cache } else { model.recall(&prefix.tokens).unwrap_or(cache) }
    }

    /// Ends the prefills that no request waits for, and keeps what they computed.
    pub fn retain(&mut self, is_wanted: impl Fn(&Arc<Prefix>) -> bool) {
        let ended: Vec<_> = self.prefills.extract_if(.., |prefill| !is_wanted(&prefill.prefix)).collect();
        for prefill in ended.into_iter().filter(|prefill| prefill.failure.is_none()) {
            self.keep(prefill.prefix, prefill.cache);
        }
    }

    fn keep(&mut self, prefix: Arc<Prefix>, cache: Cache<State>) {
        let mut room = self.spare_tokens;
        self.kept.retain(|(earlier, _)| {
            let stays = !Arc::ptr_eq(earlier, &prefix) && earlier.tokens.len() <= room;
            if stays {
                room -= earlier.tokens.len();
            }
            stays
        });
        self.kept.insert((prefix, cache));
    }
}

impl<State> Prefill<State> {
    /// How many tokens are still to be computed.
    pub fn pending(&self) -> usize {
        if self.failure.is_some() { 0 } else { self.prefix.tokens.len() - self.cache.length }
    }

    /// Plans to feed up to `rows` tokens, and returns how many.
    pub fn plan(&mut self, rows: usize) -> usize {
        self.planned = rows.min(self.pending());
        self.planned
    }

    pub fn is_planned(&self) -> bool {
        self.planned > 0
    }

    pub fn feed(&mut self) -> Feed<'_, State> {
        let tokens = &self.prefix.tokens[self.cache.length..][..self.planned];
        Feed { cache: &mut self.cache, tokens, outputs: &[] }
    }

    /// Takes note of how the pass went.
    pub fn advance(&mut self, failure: Option<Finish>, model: &impl LanguageModel<State = State>) {
        (self.planned, self.failure) = (0, failure);
        if self.failure.is_none() && self.pending() == 0 && !self.prefix.is_private {
            model.keep(&self.prefix.tokens, &self.cache);
        }
    }
}
