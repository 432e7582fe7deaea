//! One request on its way: its tokens, how many of them are cached, and its place in the grammar.

use super::chooser::{Choice, Chooser, Chosen};
use super::draft::{self, Drafter};
use super::sampler::{self, Sampler};
use crate::engine::grammar::GrammarState;
use crate::engine::tokenizer::Prompter;
use crate::generate::{Finish, Likelihood, Reply, Request, Usage};
use crate::model::lm::{Cache, Feed, LogitSelection, Logits};
use anyhow::{Result, ensure};
use llguidance::toktrie::SimpleVob;
use std::time::{Duration, Instant};

/// Tokens that were computed before, and their cache.
pub struct Past<State> {
    pub tokens: Vec<u32>,
    pub cache: Cache<State>,
    /// How many of them are not the shared prefix's.
    pub own_positions: usize,
}

pub fn common_length(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The part of the cache that a sequence runs in.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Main,
    /// For a client's short request that finds the main lane full, so that it need not wait for a long one to end.
    Express,
}

pub struct Sequence<State> {
    pub lane: Lane,
    request: Request,
    waited: Duration,
    pub started: Instant,
    /// The prompt and the reply so far. Those past the cache's length are pending.
    tokens: Vec<u32>,
    cache: Cache<State>,
    pub shared_length: usize,
    prompt_length: usize,
    max_length: usize,
    grammar: Option<GrammarState>,
    chooser: Chooser,
    /// Where the reply was before the latest optional value.
    bookmark: Option<Bookmark>,
    /// The next mask, if the guide had to narrow it because it forbade all the likeliest tokens.
    narrowed: Option<SimpleVob>,
    reply: Vec<u8>,
    /// How much of the reply the watch has seen. It sees nothing that may be taken back.
    watched: usize,
    likelihoods: Vec<Likelihood>,
    finish: Option<Finish>,
    plan: Plan,
}

struct Bookmark {
    tokens: usize,
    reply_bytes: usize,
    grammar: Option<GrammarState>,
}

/// This pass's part of a sequence.
#[derive(Default)]
struct Plan {
    first_position: usize,
    /// Pending tokens, and then a draft.
    tokens: Vec<u32>,
    outputs: Vec<(usize, LogitSelection)>,
    /// One for each output.
    masks: Vec<Option<SimpleVob>>,
}

impl Plan {
    fn want(&mut self, index: usize, mask: Option<SimpleVob>) {
        self.outputs.push((index, sampler::wanted(mask.as_ref())));
        self.masks.push(mask);
    }
}

impl<State> Sequence<State> {
    #[allow(clippy::too_many_arguments)]
    pub fn new(
        mut request: Request,
        waited: Duration,
        prompt: Vec<u32>,
        past: Past<State>,
        shared_length: usize,
        grammar: Option<GrammarState>,
        context: usize,
        prompter: &Prompter,
    ) -> Self {
        let mut cache = past.cache;
        // At least one token stays pending, to give logits.
        cache.length = cache.length.min(common_length(&past.tokens, &prompt)).min(prompt.len() - 1);
        let mut sequence = Self {
            lane: Lane::Main,
            waited,
            started: Instant::now(),
            cache,
            shared_length,
            prompt_length: prompt.len(),
            max_length: prompt
                .len()
                .saturating_add(request.max_reply_tokens)
                .min(context)
                .min(request.token_budget.unwrap_or(usize::MAX)),
            tokens: prompt,
            grammar,
            chooser: Chooser::new(Sampler::new(request.temperature, request.seed), request.guide.take()),
            bookmark: None,
            narrowed: None,
            reply: Vec::new(),
            watched: 0,
            likelihoods: Vec::new(),
            finish: None,
            plan: Plan::default(),
            request,
        };
        sequence.write(None, prompter);
        sequence
    }

    pub fn conversation(&self) -> u64 {
        self.request.conversation
    }

    pub fn is_finished(&self) -> bool {
        self.finish.is_some()
    }

    pub fn is_prefilling(&self) -> bool {
        self.cache.length < self.prompt_length
    }

    /// How many of its tokens are not yet computed.
    pub fn pending(&self) -> usize {
        self.tokens.len() - self.cache.length
    }

    /// The positions beyond the prefix, if the reply takes at least `reply_length`.
    pub fn own_positions(&self, reply_length: usize) -> usize {
        self.tokens.len().max(self.prompt_length + reply_length).saturating_sub(self.shared_length)
    }

    pub fn end(&mut self, finish: Finish) {
        self.finish.get_or_insert(finish);
    }

    pub fn check_time(&mut self) {
        if self.request.time_limit.is_some_and(|limit| self.started.elapsed() >= limit) {
            self.end(Finish::OutOfTime);
        }
    }

    /// Plans to feed up to `rows` tokens, and returns how many. The drafter comes with the number of replies being written.
    pub fn plan(&mut self, rows: usize, drafter: Option<(&Drafter, usize)>) -> usize {
        let pending = &self.tokens[self.cache.length..];
        self.plan = Plan {
            first_position: self.cache.length,
            tokens: pending[..rows.min(pending.len())].to_vec(),
            ..Plan::default()
        };
        let pending = pending.len();
        if pending > rows {
            return rows;
        }
        match self.mask() {
            Ok(mask) => self.plan.want(pending - 1, mask),
            Err(error) => self.end(Finish::failed(error)),
        }
        if let Some((drafter, sharers)) = drafter {
            let room = (rows - pending).min(self.max_length - self.tokens.len());
            let draft = drafter.draft(&mut self.tokens, self.shared_length, self.grammar.as_ref(), sharers, room);
            draft.choices.into_iter().for_each(|(length, mask)| self.plan.want(pending + length - 1, mask));
            self.plan.tokens.extend(draft.tokens);
        }
        self.plan.tokens.len()
    }

    fn mask(&mut self) -> Result<Option<SimpleVob>> {
        self.narrowed.take().map(Ok).or_else(|| self.grammar.as_mut().map(GrammarState::mask)).transpose()
    }

    pub fn is_planned(&self) -> bool {
        !self.plan.tokens.is_empty() && !self.is_finished()
    }

    pub fn feed(&mut self) -> Feed<'_, State> {
        Feed { cache: &mut self.cache, tokens: &self.plan.tokens, outputs: &self.plan.outputs }
    }

    /// Takes this sequence's logits, and samples for as long as the draft turns out right.
    pub fn advance(&mut self, logits: Vec<Logits>, drafter: &mut Drafter, prompter: &Prompter) {
        let Plan { first_position, tokens: fed, outputs, masks } = std::mem::take(&mut self.plan);
        let mut on_course = true;
        for (((index, _), mask), logits) in outputs.iter().zip(masks).zip(logits) {
            on_course = on_course && !self.is_finished() && self.tokens[first_position..] == fed[..=*index];
            if on_course {
                let guess = draft::guess(&self.tokens, self.shared_length);
                match self.choose(&logits, mask, prompter) {
                    Ok(Some(token)) => guess.into_iter().for_each(|guess| drafter.learn(guess, token)),
                    Ok(None) => on_course = false,
                    Err(error) => self.end(Finish::failed(error)),
                }
            }
        }
        if !outputs.is_empty() {
            let confirmed = common_length(self.tokens.get(first_position..).unwrap_or_default(), &fed);
            self.cache.length = self.cache.length.min(first_position + confirmed).min(self.tokens.len() - 1);
        }
    }

    /// Returns the token that it appended, unless it took some back or must ask again.
    fn choose(&mut self, logits: &Logits, mask: Option<SimpleVob>, prompter: &Prompter) -> Result<Option<u32>> {
        let shortlist = sampler::shortlist(logits, mask.as_ref(), |token| prompter.is_token(token));
        ensure!(!shortlist.is_empty(), "the model gave no finite logit; its weights may be damaged");
        let piece = |token| if prompter.is_stop(token) { b"\n" } else { prompter.bytes(token) };
        let (chosen, appended) = match self.chooser.choose(&shortlist, piece) {
            Choice::Write(chosen) => (chosen, true),
            Choice::Tentative(chosen) => {
                self.bookmark = Some(Bookmark {
                    tokens: self.tokens.len(),
                    reply_bytes: self.reply.len(),
                    grammar: self.grammar.clone(),
                });
                (chosen, true)
            }
            Choice::Backtrack(chosen) => {
                self.go_back();
                (chosen, false)
            }
            Choice::Stuck => {
                let mut mask = mask.expect("only a masked reply has a guide");
                mask.to_list()
                    .into_iter()
                    .for_each(|token| mask.set(token as usize, self.chooser.allows(piece(token))));
                // What then strays from the document is rejected with the rest of the reply.
                if mask.is_zero() {
                    self.chooser.drop_guide()
                } else {
                    self.narrowed = Some(mask)
                }
                return Ok(None);
            }
        };
        if let Some(grammar) = self.grammar.as_mut().filter(|_| !prompter.is_stop(chosen.token)) {
            ensure!(grammar.accept(chosen.token)?, "the grammar refused a token of its own mask");
        }
        self.write(Some(chosen), prompter);
        Ok(appended.then_some(chosen.token))
    }

    fn go_back(&mut self) {
        let Bookmark { tokens, reply_bytes, grammar } =
            self.bookmark.take().expect("only a tentative token is taken back");
        self.tokens.truncate(tokens);
        self.cache.length = self.cache.length.min(tokens);
        self.reply.truncate(reply_bytes);
        self.likelihoods.truncate(self.likelihoods.partition_point(|chosen| chosen.bytes.start < reply_bytes));
        self.grammar = grammar;
    }

    /// Appends the chosen token and those that it forces.
    fn write(&mut self, chosen: Option<Chosen>, prompter: &Prompter) {
        if let Some(Chosen { token, log_probability }) = chosen {
            if prompter.is_stop(token) {
                return self.end(Finish::Stop);
            }
            let bytes = self.reply.len()..self.reply.len() + prompter.bytes(token).len();
            self.likelihoods.push(Likelihood { bytes, log_probability });
        }
        let forced = self.grammar.as_mut().map(GrammarState::take_forced).unwrap_or_default();
        for token in chosen.map(|chosen| chosen.token).into_iter().chain(forced) {
            if self.tokens.len() >= self.max_length {
                return self.end_at_limit();
            }
            self.tokens.push(token);
            self.reply.extend(prompter.bytes(token));
            self.chooser.read(prompter.bytes(token));
        }
        let bookmark = self.bookmark.as_ref().filter(|_| self.chooser.is_unsettled());
        let settled = bookmark.map_or(self.reply.len(), |bookmark| bookmark.reply_bytes);
        let news = &self.reply[std::mem::replace(&mut self.watched, settled)..settled];
        if let Some(halt) = self.request.watch.as_mut().and_then(|watch| watch(news)) {
            self.end(Finish::Halted(halt));
        } else if self.grammar.as_ref().is_some_and(GrammarState::is_finished) {
            self.end(Finish::Stop);
        } else if self.tokens.len() >= self.max_length {
            self.end_at_limit();
        }
    }

    fn end_at_limit(&mut self) {
        self.end(if self.request.token_budget == Some(self.max_length) { Finish::OutOfTokens } else { Finish::Length });
    }

    pub fn into_reply(self) -> (Reply, Past<State>) {
        let usage = Usage { prompt_tokens: self.prompt_length, reply_tokens: self.tokens.len() - self.prompt_length };
        let own_positions = self.own_positions(0);
        let reply = Reply::new(
            self.request.conversation,
            String::from_utf8_lossy(&self.reply),
            self.finish.expect("it is finished"),
        );
        (
            Reply { usage, waited: self.waited, likelihoods: self.likelihoods, ..reply },
            Past { tokens: self.tokens, cache: self.cache, own_positions },
        )
    }
}
