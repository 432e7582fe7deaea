//! Rotary positions, and the ways in which models stretch them to a longer context.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::f32::consts::TAU;

pub struct Rotary {
    /// One for each pair of dimensions that is rotated.
    pub frequencies: Vec<f32>,
    /// What the rotated parts of queries and keys are multiplied by.
    pub scale: f32,
    /// The longest sequence, if it is not the one that the model states.
    pub context: Option<usize>,
}

impl Rotary {
    /// For the layers of a model that have a sliding window, or for the others.
    pub fn new(settings: &Value, slides: bool, dimension: usize, wanted_context: Option<usize>) -> Result<Self> {
        // Newer files gather the rotary settings in one object, or in one for each kind of layer.
        let gathered = &settings["rope_parameters"];
        let local_base = settings["rope_local_base_freq"].as_f64().filter(|_| slides);
        let scaling = match gathered.get(if slides { "sliding_attention" } else { "full_attention" }) {
            Some(own) => own,
            None if local_base.is_some() => &Value::Null,
            None if settings["rope_scaling"].is_object() => &settings["rope_scaling"],
            None => gathered,
        };
        let optional = |name: &str| scaling[name].as_f64().or(settings[name].as_f64()).map(|number| number as f32);
        let number = |name| optional(name).with_context(|| format!("its rotary settings lack {name}"));
        let base = scaling["rope_theta"].as_f64().or(local_base).map_or(number("rope_theta")?, |base| base as f32);
        let count = (dimension as f32 * optional("partial_rotary_factor").unwrap_or(1.0)).round() as usize / 2;
        ensure!(count <= dimension / 2, "its rotary settings make no sense");
        let plain: Vec<_> = (0..count).map(|pair| base.powf(pair as f32 / count as f32).recip()).collect();
        let listed = |name: &str| {
            let factors = scaling[name].as_array().filter(|factors| factors.len() == count);
            let factors =
                factors.and_then(|factors| factors.iter().map(|factor| Some(factor.as_f64()? as f32)).collect());
            factors.with_context(|| format!("its {name} is not {count} numbers"))
        };
        // The divisor that blends a frequency (by the share `kept`) with that frequency divided by `factor`.
        let blend = |kept: f32, factor: f32| (kept.clamp(0.0, 1.0) * (1.0 - factor.recip()) + factor.recip()).recip();
        let original = || number("original_max_position_embeddings");

        let (mut scale, mut context) = (1.0, None);
        let divisors: Vec<f32> = match scaling["rope_type"].as_str().or(scaling["type"].as_str()).unwrap_or("default") {
            "default" | "none" => vec![1.0; count],
            "linear" => vec![number("factor")?; count],
            // GGUF holds Llama 3's divisors ready made.
            "listed" => listed("factors")?,
            "llama3" => {
                let (low, high, factor) = (number("low_freq_factor")?, number("high_freq_factor")?, number("factor")?);
                let rotations = original()? / TAU;
                plain.iter().map(|frequency| blend((rotations * frequency - low) / (high - low), factor)).collect()
            }
            "yarn" => {
                let (factor, original) = (number("factor")?, original()?);
                let pair_with = |rotations: f32| count as f32 * (original / (rotations * TAU)).ln() / base.ln();
                let first = pair_with(optional("beta_fast").unwrap_or(32.0)).floor().max(0.0);
                let last = pair_with(optional("beta_slow").unwrap_or(1.0)).ceil().min(2.0 * count as f32 - 1.0);
                scale = optional("attention_factor").unwrap_or(1.0 + 0.1 * factor.max(1.0).ln());
                context = Some((original * factor).max(number("max_position_embeddings")?) as usize);
                (0..count).map(|pair| blend(1.0 - (pair as f32 - first) / (last - first).max(0.001), factor)).collect()
            }
            // One set of factors serves a whole run, since a cached prompt cannot change its own.
            "longrope" | "su" => {
                let original = original()?;
                let factor = optional("factor").unwrap_or(number("max_position_embeddings")? / original);
                scale = optional("attention_factor").unwrap_or((1.0 + factor.max(1.0).ln() / original.ln()).sqrt());
                context = wanted_context.is_none_or(|wanted| wanted <= original as usize).then_some(original as usize);
                listed(if context.is_some() { "short_factor" } else { "long_factor" })?
            }
            other => bail!("it scales its rotary positions in the {other} way, which this version lacks"),
        };
        let frequencies: Vec<_> = plain.iter().zip(divisors).map(|(frequency, divisor)| frequency / divisor).collect();
        ensure!(
            frequencies.iter().all(|frequency| frequency.is_finite()) && (scale >= 1.0 || 2 * count == dimension),
            "its rotary settings make no sense"
        );
        Ok(Self { frequencies, scale, context })
    }

    /// The scale is applied to whole attention scores, so pairs that are not rotated get its inverse.
    pub fn pairs(&self, dimension: usize) -> Vec<(f32, f32)> {
        let mut pairs: Vec<_> = self.frequencies.iter().map(|&frequency| (frequency, 1.0)).collect();
        pairs.resize(dimension / 2, (0.0, self.scale.recip()));
        pairs
    }
}
