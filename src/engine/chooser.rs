//! Chooses each token of a reply, by the model's probabilities and the guide's leanings.
//!
//! A value that could be left out competes with leaving it out as a whole, not by its first token,
//! which is only a quotation mark. It stands for as long as it stays the likelier of the two.
//! All scores here are logarithms of probabilities.

use super::sampler::{Sampler, log_sum};
use crate::generate::{Guide, Lean};

/// A required value is given up below this score, however unlikely `null` is.
const HOPELESS: f32 = -9.0;
/// How much it counts against a value that the model wavers between passages. One that is there is seldom in doubt.
const WAVERING: f32 = 1.0;
/// No leaning makes up for being this far behind.
const OUT_OF_REACH: f32 = 16.0;

pub enum Choice {
    Write(Chosen),
    /// Write it, but be ready to come back to this place.
    Venture(Chosen),
    /// Go back to where the latest venture began, and write this instead.
    Retreat(Chosen),
    /// The guide forbids every candidate.
    Stuck,
}

#[derive(Clone, Copy)]
pub struct Chosen {
    pub token: u32,
    pub log_probability: f32,
}

pub struct Chooser {
    sampler: Sampler,
    guide: Option<Box<dyn Guide>>,
    contest: Option<Contest>,
}

/// A venture against the best token that would have done without it.
struct Contest {
    id: usize,
    required: bool,
    score: f32,
    rival: Candidate,
    /// The guide as it was before the venture.
    guide: Box<dyn Guide>,
}

#[derive(Clone, Copy)]
struct Candidate {
    token: u32,
    /// The model's own view, and then with the guide's favour.
    share: f32,
    score: f32,
    lean: Lean,
}

impl Contest {
    /// Counts one more step, and says whether that settles it. `allowed` is the sum of all candidates.
    fn count(&mut self, picked: Option<Candidate>, allowed: f32) -> bool {
        let Some(Candidate { score, lean, .. }) = picked else {
            self.score = f32::NEG_INFINITY;
            return true;
        };
        let moves_on = lean.venture.is_some_and(|next| next.id != self.id && !next.required);
        if lean.settles || !moves_on {
            self.score += allowed + lean.doubt + if self.required { 0.0 } else { WAVERING * (score - allowed) };
        }
        lean.settles || moves_on
    }

    fn winning_rival(&self) -> Option<Chosen> {
        let log_probability = self.rival.score - log_sum([self.rival.score, self.score].into_iter());
        (self.score < self.rival.score).then_some(Chosen { token: self.rival.token, log_probability })
    }
}

impl Chooser {
    pub fn new(sampler: Sampler, guide: Option<Box<dyn Guide>>) -> Self {
        Self { sampler, guide, contest: None }
    }

    /// Whether what was written since the latest venture may still be taken back.
    pub fn is_unsettled(&self) -> bool {
        self.contest.is_some()
    }

    pub fn read(&mut self, piece: &[u8]) {
        self.guide.iter_mut().for_each(|guide| guide.read(piece));
    }

    pub fn allows(&mut self, piece: &[u8]) -> bool {
        self.lean(piece).favour.is_finite()
    }

    pub fn drop_guide(&mut self) {
        self.guide = None;
    }

    fn lean(&mut self, piece: &[u8]) -> Lean {
        self.guide.as_mut().map(|guide| guide.lean(piece)).unwrap_or_default()
    }

    /// Stops once the rest can neither win nor be the rival of a venture.
    fn weigh<'a>(&mut self, shortlist: &[(u32, f32)], piece: impl Fn(u32) -> &'a [u8]) -> Vec<Candidate> {
        let (mut candidates, mut best, mut has_rival) = (Vec::new(), f32::NEG_INFINITY, false);
        for &(token, share) in shortlist {
            if has_rival && share < best - OUT_OF_REACH && self.sampler.is_greedy() {
                break;
            }
            let lean = self.lean(piece(token));
            best = best.max(share + lean.favour);
            has_rival |= lean.venture.is_none() && lean.favour.is_finite();
            candidates.push(Candidate { token, share, score: share + lean.favour, lean });
        }
        candidates
    }

    pub fn choose<'a>(&mut self, shortlist: &[(u32, f32)], piece: impl Fn(u32) -> &'a [u8]) -> Choice {
        let candidates = self.weigh(shortlist, piece);
        let scores = candidates.iter().map(|candidate| candidate.score);
        let (picked, allowed) = (self.sampler.pick(scores.clone()).map(|index| candidates[index]), log_sum(scores));
        if let Some(mut contest) = self.contest.take() {
            let settled = contest.count(picked, allowed);
            if let Some(rival) = contest.winning_rival() {
                self.guide = Some(contest.guide);
                return Choice::Retreat(rival);
            }
            self.contest = (!settled).then_some(contest);
        }
        let Some(picked) = picked else { return Choice::Stuck };
        // What the model wanted and the guide forbade still counts against the token.
        let forbidden = candidates.iter().filter(|candidate| !candidate.score.is_finite());
        let total = log_sum(forbidden.map(|candidate| candidate.share).chain([allowed]));
        let chosen = Chosen { token: picked.token, log_probability: picked.score - total };
        match self.open_contest(picked, &candidates) {
            Some(contest) if picked.lean.venture.is_some_and(|venture| venture.decided) => {
                Choice::Write(contest.winning_rival().unwrap_or(chosen))
            }
            Some(contest) => {
                self.contest = Some(contest);
                Choice::Venture(chosen)
            }
            None => Choice::Write(chosen),
        }
    }

    fn open_contest(&self, picked: Candidate, candidates: &[Candidate]) -> Option<Contest> {
        let venture = picked.lean.venture.filter(|_| self.contest.is_none())?;
        let others = candidates.iter().filter(|other| other.lean.venture.is_none() && other.score.is_finite());
        let mut rival = *others.reduce(|best, next| if next.score > best.score { next } else { best })?;
        // A sampled token has won its first step, however unlikely it was.
        let score = picked.score.max(rival.score);
        if venture.required {
            rival.score = rival.score.max(HOPELESS).min(score);
        }
        let guide = self.guide.as_ref()?.fork();
        Some(Contest { id: venture.id, required: venture.required, score: score + picked.lean.doubt, rival, guide })
    }
}
