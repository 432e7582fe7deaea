//! Picks a token from those that the mask allows. The mask applies whether greedy or not.

use crate::model::lm::{LogitSelection, Logits};
use llguidance::toktrie::SimpleVob;

/// Up to this many allowed tokens, computing only their logits is cheaper than computing all.
const FEW_TOKENS: usize = 400;
/// Where more are allowed, only this many of the likeliest take part in a choice.
const SHORTLIST: usize = 40;

pub fn wanted(mask: Option<&SimpleVob>) -> LogitSelection {
    match mask {
        Some(mask) if mask.num_set() <= FEW_TOKENS => LogitSelection::Only(mask.to_list()),
        _ => LogitSelection::Likeliest { count: SHORTLIST, mask: mask.map(|mask| mask.as_slice().to_vec()) },
    }
}

/// The tokens that take part in a choice, likeliest first, with the logarithms of their shares.
pub fn shortlist(logits: &Logits, mask: Option<&SimpleVob>, is_token: impl Fn(u32) -> bool) -> Vec<(u32, f32)> {
    let length = if mask.is_some_and(|mask| mask.num_set() <= FEW_TOKENS) { FEW_TOKENS } else { SHORTLIST };
    let (mut best, mut least) = (Vec::<(u32, f32)>::new(), f32::NEG_INFINITY);
    for (index, &logit) in logits.values.iter().enumerate().filter(|(_, logit)| logit.is_finite()) {
        let token = logits.tokens.as_ref().map_or(index as u32, |tokens| tokens[index]);
        if logit > least && is_token(token) && mask.is_none_or(|mask| mask.is_allowed(token)) {
            best.insert(best.partition_point(|&(_, other)| other >= logit), (token, logit));
            best.truncate(length);
            least = best.get(length - 1).map_or(least, |&(_, logit)| logit);
        }
    }
    let total = log_sum(best.iter().map(|&(_, logit)| logit));
    best.into_iter().map(|(token, logit)| (token, logit - total)).collect()
}

/// The logarithm of a sum, from those of its terms.
pub fn log_sum(terms: impl Iterator<Item = f32> + Clone) -> f32 {
    let top = terms.clone().fold(f32::NEG_INFINITY, f32::max);
    if top.is_finite() { top + terms.map(|term| (term - top).exp()).sum::<f32>().ln() } else { top }
}

pub struct Sampler {
    temperature: f32,
    random: fastrand::Rng,
}

impl Sampler {
    pub fn new(temperature: f32, seed: u64) -> Self {
        Self { temperature, random: fastrand::Rng::with_seed(seed) }
    }

    pub fn is_greedy(&self) -> bool {
        self.temperature == 0.0
    }

    /// The index of one of the scores, or `None` if none is finite.
    pub fn pick(&mut self, scores: impl Iterator<Item = f32>) -> Option<usize> {
        // The best score after Gumbel noise is a draw from the softmax.
        let mut noise =
            || if self.temperature == 0.0 { 0.0 } else { -self.temperature * (-self.random.f64().ln()).ln() as f32 };
        let noisy =
            scores.enumerate().filter(|(_, score)| score.is_finite()).map(|(index, score)| (index, score + noise()));
        noisy.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(index, _)| index)
    }
}
