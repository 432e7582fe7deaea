//! Picks a token from those that the mask allows. The mask applies whether greedy or not.

use crate::lm::Wanted;
use llguidance::toktrie::SimpleVob;

/// Up to this many allowed tokens, computing only their logits is cheaper than computing all.
const FEW_TOKENS: usize = 400;

pub fn wanted(mask: Option<&SimpleVob>) -> Wanted {
    mask.filter(|mask| mask.num_set() <= FEW_TOKENS).map_or(Wanted::All, |mask| Wanted::Only(mask.to_list()))
}

pub struct Sampler {
    temperature: f32,
    random: fastrand::Rng,
}

impl Sampler {
    pub fn new(temperature: f32, seed: u64) -> Self {
        Self { temperature, random: fastrand::Rng::with_seed(seed) }
    }

    /// `None` if no allowed token has a finite logit.
    pub fn pick(&mut self, logits: &[f32], wanted: &Wanted, allowed: impl Fn(u32) -> bool) -> Option<u32> {
        match wanted {
            Wanted::All => self.pick_among((0..).zip(logits.iter().copied()), allowed),
            Wanted::Only(tokens) => self.pick_among(tokens.iter().copied().zip(logits.iter().copied()), allowed),
        }
    }

    fn pick_among(
        &mut self,
        candidates: impl Iterator<Item = (u32, f32)> + Clone,
        allowed: impl Fn(u32) -> bool,
    ) -> Option<u32> {
        let (mut best, mut top) = (None, f32::NEG_INFINITY);
        for (token, logit) in candidates.clone() {
            if logit > top && allowed(token) {
                (best, top) = (Some(token), logit);
            }
        }
        if self.temperature == 0.0 {
            return best;
        }
        let weight = |(token, logit): (u32, f32)| (token, f64::from(((logit - top) / self.temperature).exp()));
        let weights: Vec<_> = candidates.filter(|&(token, _)| allowed(token)).map(weight).collect();
        let mut left = self.random.f64() * weights.iter().map(|(_, weight)| weight).sum::<f64>();
        let drawn = weights.iter().find(|(_, weight)| {
            left -= weight;
            left < 0.0
        });
        drawn.map(|&(token, _)| token).or(best)
    }
}
