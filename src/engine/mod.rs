//! The local generator: a continuous batch of sequences over one language model.
//!
//! Everything here changes only when a token is computed, never which token it is.

mod chooser;
mod draft;
pub(crate) mod grammar;
mod prefix;
mod sampler;
mod sequence;
#[cfg(test)]
mod tests;
pub(crate) mod tokenizer;

use crate::engine::grammar::Grammars;
use crate::engine::tokenizer::Prompter;
use crate::generate::{Finish, Generator, Reply, Request};
use crate::model::lm::LanguageModel;
use anyhow::Result;
use draft::Drafter;
use prefix::Prefixes;
use sequence::{Past, Sequence};
use std::collections::{HashMap, VecDeque};
use std::time::Instant;

/// The positions that a new sequence is assumed to need for its reply.
const EXPECTED_REPLY: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The sequences that run at once.
    pub batch: usize,
    /// The positions that the sequences and their shared prefix may hold.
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

struct Queued {
    request: Request,
    since: Instant,
    prompt: Option<Vec<u32>>,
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

    /// Starts queued requests in order, while the batch and the cache have room.
    fn admit(&mut self) {
        while self.running.len() < self.settings.batch
            && let Some(mut queued) = self.queue.pop_front()
        {
            let conversation = queued.request.conversation;
            let started = match self.tokenise(&mut queued) {
                Ok(length) if !self.has_room(conversation, length) => return self.queue.push_front(queued),
                Ok(_) => self.start(queued),
                Err(refusal) => Err(refusal),
            };
            match started {
                Ok(sequence) => self.running.push(sequence),
                Err(refusal) => self.replies.push(Reply::new(conversation, "", refusal)),
            }
        }
    }

    /// Returns how many positions the prompt takes beyond its prefix.
    fn tokenise(&mut self, queued: &mut Queued) -> Result<usize, Finish> {
        let (request, context) = (&queued.request, self.settings.context);
        let most_bytes = context.saturating_mul(self.prompter.longest_token());
        if request.opening.iter().map(|message| message.content.len()).sum::<usize>() > most_bytes {
            return Err(Finish::TooLong(format!(
                "the instructions and examples alone overfill the context of {context}"
            )));
        }
        let prefix = self.prefixes.turn_to(request, &self.prompter).map_err(Finish::failed)?;
        let too_long = |length: String| {
            let shared = prefix.tokens.len();
            Finish::TooLong(format!(
                "the prompt has {length} tokens, {shared} of them for the schema and examples, but the context holds {context}"
            ))
        };
        let bytes: usize = request.turns.iter().map(|turn| turn.content.len()).sum();
        if bytes > most_bytes {
            return Err(too_long(format!("at least {}", bytes / self.prompter.longest_token())));
        }
        if queued.prompt.is_none() {
            queued.prompt =
                Some(self.prompter.encode_with(request.messages(), &prefix.passages).map_err(Finish::failed)?);
        }
        match queued.prompt.as_ref().map_or(0, Vec::len) {
            length if length >= context => Err(too_long(length.to_string())),
            length if request.token_budget.is_some_and(|budget| length >= budget) => Err(Finish::OutOfTokens),
            length => Ok(length.saturating_sub(prefix.tokens.len())),
        }
    }

    /// A long prefix does not squeeze them out, since only a batch makes attending to it cheap.
    fn room_for_sequences(&self) -> usize {
        let prefix = self.prefixes.latest().map_or(0, |prefix| prefix.tokens.len());
        self.settings.cache_tokens.saturating_sub(prefix).max(self.settings.cache_tokens / 3)
    }

    /// A sequence may always run alone, so that none waits for ever.
    fn has_room(&self, conversation: u64, own_positions: usize) -> bool {
        let reserved = self.running.iter().map(|sequence| sequence.own_positions(EXPECTED_REPLY));
        let paused =
            self.resumable.iter().filter(|(other, _)| **other != conversation).map(|(_, past)| past.own_positions);
        self.running.is_empty()
            || reserved.chain(paused).sum::<usize>() + own_positions + EXPECTED_REPLY <= self.room_for_sequences()
    }

    fn start(&mut self, Queued { request, since, prompt }: Queued) -> Result<Sequence<M::State>, Finish> {
        let prefix = self.prefixes.latest().expect("set when the prompt was tokenised");
        let grammar = request
            .constraint
            .as_ref()
            .map(|schema| self.grammars.start(schema))
            .transpose()
            .map_err(Finish::failed)?;
        let past = match self.resumable.remove(&request.conversation) {
            Some(past) => past,
            None => self.prefixes.past(&self.model).map_err(Finish::failed)?,
        };
        let prompt = prompt.expect("tokenised before it starts");
        Ok(Sequence::new(
            request,
            since.elapsed(),
            prompt,
            past,
            prefix.tokens.len(),
            grammar,
            self.settings.context,
            &self.prompter,
        ))
    }

    /// Decides what each sequence feeds. Replies go first, and prompts fill the rest of the pass.
    fn plan(&mut self) {
        // Replies can outgrow what was reserved. Then only the oldest goes on, until it frees its share.
        let used: usize = self.running.iter().map(|sequence| sequence.own_positions(0)).sum();
        let active = if used > self.room_for_sequences() { 1 } else { self.running.len() };
        let mut order: Vec<_> =
            self.running.iter_mut().take(active).filter(|sequence| !sequence.is_finished()).collect();
        order.sort_by_key(|sequence| sequence.is_prefilling());
        let writing = order.iter().filter(|sequence| !sequence.is_prefilling()).count().max(1);
        let mut rows_left = self.model.rows_per_pass();
        for sequence in order {
            rows_left = rows_left
                .saturating_sub(sequence.plan(rows_left, self.settings.drafts.then_some((&self.drafter, writing))));
        }
    }

    fn step(&mut self) {
        self.running.iter_mut().for_each(Sequence::check_time);
        self.plan();
        let mut feeds: Vec<_> = self.running.iter_mut().filter_map(Sequence::feed).collect();
        let logits = if feeds.is_empty() { Ok(Vec::new()) } else { self.model.forward(&mut feeds) };
        match logits {
            Ok(logits) => {
                let mut logits = logits.into_iter();
                self.running
                    .iter_mut()
                    .for_each(|sequence| sequence.advance(&mut logits, &mut self.drafter, &self.prompter));
            }
            Err(error) => self.running.iter_mut().for_each(|sequence| sequence.end(Finish::failed(&error))),
        }
        for sequence in self.running.extract_if(.., |sequence| sequence.is_finished()) {
            let (reply, past) = sequence.into_reply();
            self.resumable.insert(reply.conversation, past);
            self.replies.push(reply);
        }
    }
}

impl<M: LanguageModel> Generator for Engine<M> {
    fn submit(&mut self, request: Request) {
        let is_repair = self.resumable.contains_key(&request.conversation);
        let queued = Queued { request, since: Instant::now(), prompt: None };
        // A repair holds memory while it waits.
        if is_repair { self.queue.push_front(queued) } else { self.queue.push_back(queued) }
    }

    fn poll(&mut self) -> Vec<Reply> {
        self.admit();
        self.step();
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
