//! Which queued requests start: in order, while the batch and the cache have room.

use super::Engine;
use super::prefix::Prefix;
use super::sequence::{Lane, Sequence};
use crate::generate::{Asker, Finish, Message, Reply, Request, Role, catch_panic};
use crate::model::lm::LanguageModel;
use std::sync::Arc;
use std::time::Instant;

/// The positions that a new sequence is assumed to need for its reply.
const EXPECTED_REPLY: usize = 128;
/// Of a text that is far too long, only this many bytes for each position of the context are tokenised to show it.
const SAMPLE_BYTES_PER_TOKEN: usize = 8;
const MIN_SAMPLE_BYTES: usize = 64 << 10;

pub struct Queued {
    pub request: Request,
    since: Instant,
    /// Set once it is tokenised.
    prompt: Option<(Arc<Prefix>, Vec<u32>)>,
}

impl Queued {
    pub fn new(request: Request) -> Self {
        Self { request, since: Instant::now(), prompt: None }
    }
}

enum Admission<State> {
    Started(Box<Sequence<State>>),
    /// Its prefix is being computed. Later requests need not wait for that.
    AwaitsPrefix(Queued),
    /// Later requests may not take the room that it waits for.
    AwaitsRoom(Queued),
}

impl<M: LanguageModel> Engine<M> {
    pub(super) fn admit(&mut self) {
        let mut is_blocked = false;
        for queued in std::mem::take(&mut self.queue) {
            if self.running.len() >= self.settings.batch || (is_blocked && queued.request.asker == Asker::User) {
                self.queue.push_back(queued);
                continue;
            }
            let conversation = queued.request.conversation;
            match catch_panic(|| self.try_to_start(queued, is_blocked)).map_err(Finish::failed).flatten() {
                Ok(Admission::Started(sequence)) => self.running.push(*sequence),
                Ok(Admission::AwaitsPrefix(queued)) => self.queue.push_back(queued),
                Ok(Admission::AwaitsRoom(queued)) => {
                    self.queue.push_back(queued);
                    is_blocked = true;
                }
                Err(refusal) => self.replies.push(Reply::new(conversation, "", refusal)),
            }
        }
        let prompts = || self.queue.iter().filter_map(|queued| queued.prompt.as_ref());
        self.prefixes.retain(|prefix| prompts().any(|(wanted, _)| Arc::ptr_eq(wanted, prefix)));
    }

    fn try_to_start(&mut self, mut queued: Queued, is_blocked: bool) -> Result<Admission<M::State>, Finish> {
        let (prefix, prompt) = queued.prompt.take().map_or_else(|| self.tokenise(&queued.request), Ok)?;
        let (request, shared) = (&queued.request, prefix.tokens.len());
        let needed = prompt.len().saturating_sub(shared) + EXPECTED_REPLY;
        let Some(lane) = self.lane_with_room(request, needed, shared, is_blocked) else {
            return Ok(Admission::AwaitsRoom(Queued { prompt: Some((prefix, prompt)), ..queued }));
        };
        let past = match self.resumable.remove(&request.conversation) {
            Some(past) => Some(past),
            None => self.prefixes.past(&prefix, &self.model)?,
        };
        let Some(past) = past else {
            return Ok(Admission::AwaitsPrefix(Queued { prompt: Some((prefix, prompt)), ..queued }));
        };
        let grammar = request.constraint.as_ref().map(|schema| self.grammars.start(schema));
        let grammar = grammar.transpose().map_err(Finish::failed)?;
        let (waited, context) = (queued.since.elapsed(), self.settings.context);
        let mut sequence =
            Sequence::new(queued.request, waited, prompt, past, shared, grammar, context, &self.prompter);
        sequence.lane = lane;
        Ok(Admission::Started(Box::new(sequence)))
    }

    /// `needed` counts the positions beyond the `shared` ones of its prefix.
    fn lane_with_room(&self, request: &Request, needed: usize, shared: usize, is_blocked: bool) -> Option<Lane> {
        let reserved =
            |lane| -> usize { self.running_in(lane).map(|sequence| sequence.own_positions(EXPECTED_REPLY)).sum() };
        let paused = self.resumable.iter().filter(|(other, _)| **other != request.conversation);
        let paused: usize = paused.map(|(_, past)| past.own_positions).sum();
        // A sequence may always run alone, so that none waits for ever.
        let fits = self.running_in(Lane::Main).next().is_none()
            || reserved(Lane::Main) + paused + needed <= self.room(Lane::Main, shared);
        if fits && !is_blocked {
            return Some(Lane::Main);
        }
        let is_short = reserved(Lane::Express) + needed <= self.room(Lane::Express, shared);
        (is_short && request.asker != Asker::User).then_some(Lane::Express)
    }

    fn tokenise(&mut self, request: &Request) -> Result<(Arc<Prefix>, Vec<u32>), Finish> {
        let context = self.settings.context;
        if self.is_far_too_long(&request.opening) {
            let cause = format!("the instructions and examples alone overfill the context of {context}");
            return Err(Finish::TooLong(cause));
        }
        let prefix = self.prefixes.of(request, &self.prompter).map_err(Finish::failed)?;
        let too_long = |length: String| {
            let shared = prefix.tokens.len();
            Finish::TooLong(format!(
                "the prompt has {length} tokens, {shared} of them for the schema and examples, but the context holds {context}"
            ))
        };
        if self.is_far_too_long(&request.turns) {
            return Err(too_long(format!("more than {context}")));
        }
        let prompt = self.prompter.encode_with(request.messages(), &prefix.passages).map_err(Finish::failed)?;
        match prompt.len() {
            length if length >= context => Err(too_long(length.to_string())),
            length if request.token_budget.is_some_and(|budget| length >= budget) => Err(Finish::OutOfTokens),
            _ => Ok((prefix, prompt)),
        }
    }

    /// Whether messages overfill the context, as far as can be told without tokenising megabytes while others wait.
    fn is_far_too_long(&self, messages: &[Message]) -> bool {
        let (context, bytes) =
            (self.settings.context, messages.iter().map(|message| message.content.len()).sum::<usize>());
        let sample_bytes = context.saturating_mul(SAMPLE_BYTES_PER_TOKEN).max(MIN_SAMPLE_BYTES);
        if bytes <= sample_bytes {
            return false;
        }
        let sample: String = messages.iter().flat_map(|message| message.content.chars()).take(sample_bytes).collect();
        let tokens = || self.prompter.encode_with([Message::new(Role::User, sample)].iter(), &Default::default());
        // The margin allows for a sample that is tokenised a little otherwise than the whole.
        bytes > context.saturating_mul(self.prompter.longest_token())
            || tokens().is_ok_and(|tokens| tokens.len() > context + context / 4)
    }
}
