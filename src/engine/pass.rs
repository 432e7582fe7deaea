//! One forward pass: who gets its rows, and what each makes of the logits.

use super::Engine;
use super::prefix::Prefill;
use super::sequence::{Lane, Sequence};
use crate::generate::{Finish, catch_panic};
use crate::model::lm::{Feed, LanguageModel, Logits};
use std::time::Instant;

/// What has tokens to compute. Each holds an index into the engine's list of them.
#[derive(Clone, Copy, PartialEq)]
enum Work {
    Prefix(usize),
    Sequence(usize),
}

/// A prompt that is not yet computed to its end.
struct Unread {
    work: Work,
    started: Instant,
    tokens: usize,
}

impl<M: LanguageModel> Engine<M> {
    /// The indices of the sequences that take part in this pass.
    fn active(&self) -> Vec<usize> {
        let mut active = Vec::new();
        for lane in [Lane::Main, Lane::Express] {
            let used: usize = self.running_in(lane).map(|sequence| sequence.own_positions(0)).sum();
            let shared = self.running_in(lane).last().map_or(0, |sequence| sequence.shared_length);
            // Replies can outgrow what was reserved. Then only the oldest goes on, until it frees its share.
            let count = if used > self.room(lane, shared) { 1 } else { usize::MAX };
            active.extend((0..self.running.len()).filter(|&index| self.running[index].lane == lane).take(count));
        }
        active.retain(|&index| !self.running[index].is_finished());
        active
    }

    /// Replies go first, and prompts fill the rest of the pass, the oldest first. Up to half of that rest is held for
    /// the prompt with the least left, so that a short one never waits for the whole of a long one.
    fn plan(&mut self) {
        let (reading, writing): (Vec<_>, Vec<_>) =
            self.active().into_iter().partition(|&index| self.running[index].is_prefilling());
        let (mut rows, sharers) = (self.model.rows_per_pass(), writing.len().max(1));
        for index in writing {
            rows -= self.plan_one(Work::Sequence(index), rows, sharers);
        }
        let prefixes = self.prefixes.prefills.iter().enumerate().map(|(index, prefill)| Unread {
            work: Work::Prefix(index),
            started: prefill.started,
            tokens: prefill.pending(),
        });
        let sequences = reading.into_iter().map(|index| Unread {
            work: Work::Sequence(index),
            started: self.running[index].started,
            tokens: self.running[index].pending(),
        });
        let mut prompts: Vec<_> = prefixes.chain(sequences).filter(|prompt| prompt.tokens > 0).collect();
        prompts.sort_by_key(|prompt| prompt.started);
        let Some(shortest) = prompts.iter().min_by_key(|prompt| prompt.tokens) else { return };
        let mut held = shortest.tokens.min(rows / 2);
        for prompt in &prompts {
            if prompt.work == shortest.work {
                held = 0;
            }
            rows -= self.plan_one(prompt.work, rows - held, sharers);
        }
    }

    /// Returns how many of the rows it takes. `sharers` replies split the cost of the pass.
    fn plan_one(&mut self, work: Work, rows: usize, sharers: usize) -> usize {
        let drafter = self.settings.drafts.then_some((&self.drafter, sharers));
        let planned = match work {
            Work::Prefix(index) => self.prefixes.prefills[index].plan(rows),
            Work::Sequence(index) => contain(&mut self.running[index], |sequence| sequence.plan(rows, drafter)),
        };
        planned.min(rows)
    }

    pub(super) fn pass(&mut self) {
        self.running.iter_mut().for_each(Sequence::check_time);
        self.plan();
        let mut prefills: Vec<_> = self.prefixes.prefills.iter_mut().filter(|prefill| prefill.is_planned()).collect();
        let mut sequences: Vec<_> = self.running.iter_mut().filter(|sequence| sequence.is_planned()).collect();
        let feeds = prefills.iter_mut().map(|prefill| Prefill::feed(prefill));
        let mut feeds: Vec<_> = feeds.chain(sequences.iter_mut().map(|sequence| sequence.feed())).collect();
        let mut results = forward(&self.model, &mut feeds).into_iter();
        for (prefill, result) in prefills.into_iter().zip(&mut results) {
            prefill.advance(result.err(), &self.model);
        }
        for (sequence, result) in sequences.into_iter().zip(results) {
            match result {
                Ok(logits) => contain(sequence, |sequence| sequence.advance(logits, &mut self.drafter, &self.prompter)),
                Err(failure) => sequence.end(failure),
            }
        }
    }
}

/// Ends a sequence whose own step panics, as its guide or its grammar might.
fn contain<State, T: Default>(sequence: &mut Sequence<State>, step: impl FnOnce(&mut Sequence<State>) -> T) -> T {
    catch_panic(|| step(sequence)).unwrap_or_else(|cause| {
        sequence.end(Finish::failed(cause));
        T::default()
    })
}

/// The logits of each feed. If the pass fails, each is tried alone, so that only the one at fault fails.
fn forward<M: LanguageModel>(model: &M, feeds: &mut [Feed<M::State>]) -> Vec<Result<Vec<Logits>, Finish>> {
    if feeds.is_empty() {
        return Vec::new();
    }
    let lengths: Vec<_> = feeds.iter().map(|feed| feed.cache.length).collect();
    match catch_panic(|| model.forward(feeds).map_err(Finish::failed)).map_err(Finish::failed).flatten() {
        Ok(logits) => {
            let mut logits = logits.into_iter();
            feeds.iter().map(|feed| Ok(logits.by_ref().take(feed.outputs.len()).collect())).collect()
        }
        Err(failure) => {
            for (feed, length) in feeds.iter_mut().zip(lengths) {
                feed.cache.length = length;
            }
            if feeds.len() == 1 {
                vec![Err(failure)]
            } else {
                feeds.chunks_mut(1).flat_map(|feed| forward(model, feed)).collect()
            }
        }
    }
}
