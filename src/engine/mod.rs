//! The local generator: a continuous batch of sequences over one language model.
//!
//! Everything here changes only when a token is computed, never which token it is.

mod admission;
mod chooser;
mod draft;
pub(crate) mod grammar;
mod pass;
mod prefix;
mod sampler;
mod sequence;
#[cfg(test)]
mod tests;
pub(crate) mod tokenizer;

use crate::engine::grammar::Grammars;
use crate::engine::tokenizer::Prompter;
use crate::generate::{Generator, Reply, Request};
use crate::model::lm::LanguageModel;
use admission::Queued;
use anyhow::Result;
use draft::Drafter;
use prefix::Prefixes;
use sequence::{Lane, Past, Sequence};
use std::collections::{HashMap, VecDeque};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The sequences that run at once.
    pub batch: usize,
    /// The positions that the sequences and their shared prefix may hold. A server's short requests may take a third more.
    pub cache_tokens: usize,
    pub context: usize,
    pub drafts: bool,
}

pub struct Engine<M: LanguageModel> {
    model: M,
    prompter: Prompter,
    grammars: Grammars,
    settings: Settings,
    drafter: Drafter,
    prefixes: Prefixes<M::State>,
    queue: VecDeque<Queued>,
    running: Vec<Sequence<M::State>>,
    /// Finished attempts that a repair may continue from.
    resumable: HashMap<u64, Past<M::State>>,
    replies: Vec<Reply>,
}

impl<M: LanguageModel> Engine<M> {
    pub fn new(model: M, prompter: Prompter, settings: Settings) -> Result<Self> {
        Ok(Self {
            grammars: Grammars::new(&prompter.token_environment())?,
            drafter: Drafter::new(model.pass_cost_in_rows()),
            settings: Settings { context: settings.context.min(model.context()), ..settings },
            model,
            prompter,
            prefixes: Prefixes::new(settings.cache_tokens / 2),
            queue: VecDeque::new(),
            running: Vec::new(),
            resumable: HashMap::new(),
            replies: Vec::new(),
        })
    }

    fn running_in(&self, lane: Lane) -> impl Iterator<Item = &Sequence<M::State>> {
        self.running.iter().filter(move |sequence| sequence.lane == lane)
    }

    /// The positions that a lane's sequences may hold beside a prefix of this length.
    fn room(&self, lane: Lane, prefix_length: usize) -> usize {
        let third = self.settings.cache_tokens / 3;
        match lane {
            // A long prefix does not squeeze them out, since only a batch makes attending to it cheap.
            Lane::Main => self.settings.cache_tokens.saturating_sub(prefix_length).max(third),
            Lane::Express => third,
        }
    }
}

impl<M: LanguageModel> Generator for Engine<M> {
    fn submit(&mut self, request: Request) {
        let is_repair = self.resumable.contains_key(&request.conversation);
        let queued = Queued::new(request);
        // A repair holds memory while it waits.
        if is_repair { self.queue.push_front(queued) } else { self.queue.push_back(queued) }
    }

    fn poll(&mut self) -> Vec<Reply> {
        self.admit();
        self.pass();
        for sequence in self.running.extract_if(.., |sequence| sequence.is_finished()) {
            let (reply, past) = sequence.into_reply();
            self.resumable.insert(reply.conversation, past);
            self.replies.push(reply);
        }
        std::mem::take(&mut self.replies)
    }

    fn release(&mut self, conversation: u64) {
        self.resumable.remove(&conversation);
        self.queue.retain(|queued| queued.request.conversation != conversation);
        self.running.retain(|sequence| sequence.conversation() != conversation);
    }

    fn capacity(&self) -> usize {
        self.settings.batch
    }

    fn is_deterministic(&self) -> bool {
        true
    }
}
