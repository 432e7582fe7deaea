//! Chooses each token of a reply, by the model's probabilities and the guide's biases.
//!
//! An optional value competes with null as a whole, not by its first token, which is only a quotation mark. It stands
//! for as long as it stays the likelier of the two. All scores here are log-probabilities.

use super::sampler::{Sampler, log_sum};
use crate::generate::guide::{Assessment, Guide};

/// A token this far behind the best is not worth showing to the guide, since no logit bias would make it win.
const OUT_OF_REACH: f32 = 16.0;

pub enum Choice {
    Write(Chosen),
    /// Write it, but be ready to come back to this place: it begins an optional value.
    Tentative(Chosen),
    /// Go back to where the latest optional value began, and write this instead.
    Backtrack(Chosen),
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

/// An optional value against the best token that would have done without it.
struct Contest {
    id: usize,
    required: bool,
    wavering: f32,
    score: f32,
    rival: Candidate,
    /// The guide as it was before the value.
    guide: Box<dyn Guide>,
}

#[derive(Clone, Copy)]
struct Candidate {
    token: u32,
    log_probability: f32,
    /// With the logit bias.
    score: f32,
    assessment: Assessment,
}

impl Contest {
    /// Counts one more step, and says whether that settles it. `allowed` is the sum of all candidates.
    fn count(&mut self, picked: Option<Candidate>, allowed: f32) -> bool {
        let Some(Candidate { score, assessment, .. }) = picked else {
            self.score = f32::NEG_INFINITY;
            return true;
        };
        let moves_on = assessment.begins.is_some_and(|next| next.id != self.id && !next.required);
        if assessment.settles || !moves_on {
            let wavering = if self.required { 0.0 } else { self.wavering * (score - allowed) };
            self.score += allowed - assessment.null_penalty + wavering;
        }
        assessment.settles || moves_on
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

    /// Whether what was written since the latest optional value began may still be taken back.
    pub fn is_unsettled(&self) -> bool {
        self.contest.is_some()
    }

    pub fn read(&mut self, piece: &[u8]) {
        if let Some(guide) = &mut self.guide {
            guide.read(piece);
        }
    }

    pub fn allows(&mut self, piece: &[u8]) -> bool {
        self.assess(piece).logit_bias.is_finite()
    }

    pub fn drop_guide(&mut self) {
        self.guide = None;
    }

    fn assess(&mut self, piece: &[u8]) -> Assessment {
        self.guide.as_mut().map(|guide| guide.assess(piece)).unwrap_or_default()
    }

    /// Stops once the rest can neither win nor be the rival of an optional value.
    fn weigh<'a>(&mut self, shortlist: &[(u32, f32)], piece: impl Fn(u32) -> &'a [u8]) -> Vec<Candidate> {
        let (mut candidates, mut best, mut has_rival) = (Vec::new(), f32::NEG_INFINITY, false);
        for &(token, log_probability) in shortlist {
            if has_rival && log_probability < best - OUT_OF_REACH && self.sampler.is_greedy() {
                break;
            }
            let assessment = self.assess(piece(token));
            best = best.max(log_probability + assessment.logit_bias);
            has_rival |= assessment.begins.is_none() && assessment.logit_bias.is_finite();
            candidates.push(Candidate {
                token,
                log_probability,
                score: log_probability + assessment.logit_bias,
                assessment,
            });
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
                return Choice::Backtrack(rival);
            }
            self.contest = (!settled).then_some(contest);
        }
        let Some(picked) = picked else { return Choice::Stuck };
        // What the model wanted and the guide forbade still counts against the token.
        let forbidden = candidates.iter().filter(|candidate| !candidate.score.is_finite());
        let total = log_sum(forbidden.map(|candidate| candidate.log_probability).chain([allowed]));
        let chosen = Chosen { token: picked.token, log_probability: picked.score - total };
        match self.open_contest(picked, &candidates) {
            Some(contest) if picked.assessment.begins.is_some_and(|value| value.decided) => {
                Choice::Write(contest.winning_rival().unwrap_or(chosen))
            }
            Some(contest) => {
                self.contest = Some(contest);
                Choice::Tentative(chosen)
            }
            None => Choice::Write(chosen),
        }
    }

    fn open_contest(&self, picked: Candidate, candidates: &[Candidate]) -> Option<Contest> {
        if self.contest.is_some() {
            return None;
        }
        let (value, guide) = (picked.assessment.begins?, self.guide.as_ref()?);
        let weights = guide.contest_weights();
        let others = candidates.iter().filter(|other| other.assessment.begins.is_none() && other.score.is_finite());
        let mut rival = *others.reduce(|best, next| if next.score > best.score { next } else { best })?;
        // Sampling may have picked a token that is less likely than the rival. That must not lose the contest at once.
        let score = picked.score.max(rival.score);
        if value.required {
            rival.score = rival.score.max(weights.required_floor).min(score);
        }
        Some(Contest {
            id: value.id,
            required: value.required,
            wavering: weights.wavering,
            score: score - picked.assessment.null_penalty,
            rival,
            guide: guide.fork(),
        })
    }
}
