//! Guesses how a reply goes on, so that one pass can confirm several tokens.
//!
//! A guess is what followed the same few tokens earlier: in the document, the examples or the reply.
//! A wrong draft wastes rows and a right one saves passes, so drafts grow only while they pay.

use crate::engine::grammar::GrammarState;
use llguidance::toktrie::SimpleVob;
use std::collections::HashMap;

const LONGEST_MATCH: usize = 6;
const MAX_DRAFT_TOKENS: usize = 48;
const MAX_KINDS: usize = 4096;

#[derive(Clone, Copy)]
pub struct Guess {
    token: u32,
    kind: GuessKind,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum GuessKind {
    /// From the document or the reply, after a match of this length.
    Copied(usize),
    /// From the examples, where what is right depends on the token: `null` often, a name seldom.
    Recalled(u32),
}

#[derive(Default)]
pub struct Draft {
    pub tokens: Vec<u32>,
    /// After how many of the tokens the model has a choice again, and its mask there.
    pub choices: Vec<(usize, Option<SimpleVob>)>,
}

pub struct Drafter {
    pass_cost_in_rows: f32,
    /// How often each kind of guess was right, and how often it was made.
    record: HashMap<GuessKind, (f32, f32)>,
}

/// `shared` tokens of the history are the prefix.
pub fn guess(history: &[u32], shared: usize) -> Option<Guess> {
    let (&last, before) = history.split_last()?;
    let matched = |end: usize| {
        history[..=end].iter().rev().zip(history.iter().rev()).take(LONGEST_MATCH).take_while(|(a, b)| a == b).count()
    };
    let ends = before.iter().enumerate().filter(|&(_, &token)| token == last).map(|(end, _)| end);
    // The latest of the longest, since the document lies after the examples.
    let (length, end) = ends.map(|end| (matched(end), end)).max()?;
    let token = history[end + 1];
    Some(Guess { token, kind: if end >= shared { GuessKind::Copied(length) } else { GuessKind::Recalled(token) } })
}

impl Drafter {
    pub fn new(pass_cost_in_rows: f32) -> Self {
        Self { pass_cost_in_rows, record: HashMap::new() }
    }

    /// Scores a guess against what the model chose, whether or not it was drafted.
    pub fn learn(&mut self, guess: Guess, chosen: u32) {
        if self.record.len() >= MAX_KINDS {
            self.record.clear();
        }
        let (right, made) = self.record.entry(guess.kind).or_default();
        (*right, *made) = (*right * 0.99 + f32::from(guess.token == chosen), *made * 0.99 + 1.0);
    }

    fn chance(&self, guess: Guess) -> f32 {
        let (right, made) = self.record.get(&guess.kind).copied().unwrap_or_default();
        let prior = match guess.kind {
            GuessKind::Copied(length) => 1.0 - 0.5 / length as f32,
            GuessKind::Recalled(_) => 0.4,
        };
        (right + 2.0 * prior) / (made + 2.0)
    }

    /// `sharers` sequences split the cost of a pass.
    pub fn draft(
        &self,
        history: &mut Vec<u32>,
        shared: usize,
        grammar: Option<&GrammarState>,
        sharers: usize,
        max_tokens: usize,
    ) -> Draft {
        let (known, saving) = (history.len(), self.pass_cost_in_rows / sharers as f32);
        let (mut ahead, mut choices, mut chance) = (None, Vec::new(), 1.0);
        let pays = |chance: f32, rows: usize| chance * saving >= (1.0 - chance) * rows as f32;
        while let Some(guess) = guess(history, shared) {
            chance *= self.chance(guess);
            if !pays(chance, 1) {
                break;
            }
            let mut piece = vec![guess.token];
            if let Some(grammar) = grammar {
                let ahead = ahead.get_or_insert_with(|| grammar.clone());
                if !ahead.accept(guess.token).unwrap_or(false) {
                    break;
                }
                piece.extend(ahead.take_forced());
            }
            let too_long = history.len() - known + piece.len() > max_tokens.min(MAX_DRAFT_TOKENS);
            if too_long || !pays(chance, piece.len()) || ahead.as_ref().is_some_and(GrammarState::is_finished) {
                break;
            }
            let Ok(mask) = ahead.as_mut().map(GrammarState::mask).transpose() else { break };
            history.extend(piece);
            choices.push((history.len() - known, mask));
        }
        Draft { tokens: history.split_off(known), choices }
    }
}
