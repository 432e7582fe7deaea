//! Steps of gradient descent on a low-rank adapter, one sequence at a time.

use super::gradients::{Differentiable, cross_entropy};
use super::lora::LoraBackend;
use super::training_set::TokenisedExample;
use crate::kernels::Cpu;
use crate::load::adapter::Factors;
use crate::model::lm::{Cache, Feed};
use crate::model::{Config, Decoder, TensorBackend, Weights};
use anyhow::{Context, Result, ensure};
use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{AdamW, Optimizer, ParamsAdamW};
use std::sync::Arc;

/// Gradient checkpointing: layers whose activations would pass this are computed again in the backward pass.
const KEPT_BYTES: usize = 4 << 30;
const MAX_GRADIENT_NORM: f64 = 1.0;
/// The root mean square of most models' weights.
const USUAL_WEIGHT: f64 = 0.02;
/// As in LoRA+, the B factors, which start at zero, get a higher learning rate than the A factors.
const B_RATE_MULTIPLE: f64 = 3.0;
const SAMPLED_ROWS: usize = 32;

pub struct Trainer {
    decoder: Decoder<LoraBackend>,
    /// For the A factors and for the B factors, each with its multiple of the learning rate.
    optimisers: [(AdamW, f64); 2],
    kept_bytes: usize,
}

/// What one layer's graph holds for a sequence, in single precision.
fn layer_bytes(config: &Config, tokens: usize) -> usize {
    4 * tokens * (3 * config.feed_forward + 22 * config.width + config.heads.query_heads * tokens)
}

fn adapted_matrices(config: &Config) -> impl Iterator<Item = (String, Vec<usize>)> {
    config.tensors().into_iter().filter(|(name, _)| name.contains("_proj."))
}

/// How many times the usual size a model's weights are. SmolLM2's are 5 to 9 times, and a usual step barely moves them.
fn relative_size(config: &Config, weights: &Weights) -> Result<f64> {
    let mut sample = Vec::new();
    for (name, shape) in adapted_matrices(config) {
        sample.extend(weights.stored(&name)?.rows(0..shape[0].min(SAMPLED_ROWS)).floats()?);
    }
    let squares: f64 = sample.iter().map(|&weight| f64::from(weight).powi(2)).sum();
    Ok((squares / sample.len() as f64).sqrt() / USUAL_WEIGHT)
}

impl Trainer {
    /// Roughly the most memory that training takes.
    pub fn memory(config: &Config, rank: usize, examples: &[TokenisedExample]) -> usize {
        let weights: usize = config.tensors().iter().map(|(_, shape)| shape.iter().product::<usize>()).sum();
        let factors: usize = adapted_matrices(config).map(|(_, shape)| rank * (shape[0] + shape[1])).sum();
        let step = |example: &TokenisedExample| {
            let (layer, reply) =
                (layer_bytes(config, example.tokens.len()), example.tokens.len() - example.prompt_length);
            KEPT_BYTES.min(layer * config.heads.layers) + 3 * layer + 20 * reply * config.vocabulary
        };
        // Two packed copies of the weights; the factors with their gradients and moments.
        weights * 9 / 4
            + 24 * factors
            + examples.iter().map(step).max().unwrap_or(0).max(16 * config.vocabulary * config.width)
    }

    /// With `kernels`, the frozen products run on them.
    pub fn new(
        config: Config,
        weights: &Weights,
        device: &Device,
        kernels: Option<Cpu>,
        rank: usize,
        seed: u64,
    ) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(seed);
        // As PEFT starts: the product is zero, so training begins at the base model.
        let start = |(name, shape): (String, Vec<usize>)| {
            let values = (0..rank * shape[1]).map(|_| (2.0 * random.f32() - 1.0) / (shape[1] as f32).sqrt());
            let a = Var::from_vec(values.collect(), (rank, shape[1]), device)?;
            Ok((name, [a, Var::zeros((shape[0], rank), DType::F32, device)?]))
        };
        let factors: Factors<Var> = adapted_matrices(&config).map(start).collect::<Result<_>>()?;
        let optimiser =
            |side: usize| AdamW::new(factors.values().map(|pair| pair[side].clone()).collect(), ParamsAdamW::default());
        let optimisers = [(optimiser(0)?, 1.0), (optimiser(1)?, B_RATE_MULTIPLE * relative_size(&config, weights)?)];
        let tensors = TensorBackend::new(device.clone(), &config).differentiable(&Differentiable);
        let decoder = Decoder::new(LoraBackend { tensors, kernels: kernels.map(Arc::new), factors }, config, weights)?;
        Ok(Self { decoder, optimisers, kept_bytes: KEPT_BYTES })
    }

    pub fn factors(&self) -> Factors<Tensor> {
        let plain = |(name, pair): (&String, &[Var; 2])| {
            (name.clone(), pair.each_ref().map(|factor| factor.as_detached_tensor()))
        };
        self.decoder.backend.factors.iter().map(plain).collect()
    }

    /// Returns the loss before the step.
    pub fn step(&mut self, example: &TokenisedExample, learning_rate: f64) -> Result<f32> {
        let (loss, mut gradients) = self.gradients(example)?;
        let factors = || self.decoder.backend.factors.values().flatten();
        let squares = factors().filter_map(|factor| gradients.get(factor)).map(|gradient| gradient.sqr()?.sum_all());
        let norm = Tensor::stack(&squares.collect::<Result<Vec<_>, _>>()?, 0)?.sum_all()?.to_scalar::<f32>()?.sqrt();
        ensure!(norm.is_finite(), "training has diverged; try a lower learning rate");
        if f64::from(norm) > MAX_GRADIENT_NORM {
            for factor in factors() {
                let gradient = gradients.remove(factor).context("a factor has no gradient")?;
                gradients.insert(factor, (gradient * (MAX_GRADIENT_NORM / f64::from(norm)))?);
            }
        }
        for (optimiser, multiple) in &mut self.optimisers {
            optimiser.set_learning_rate(learning_rate * *multiple);
            optimiser.step(&gradients)?;
        }
        Ok(loss)
    }

    /// Each layer has a graph of its own, so that it can be dropped and made again.
    fn gradients(&self, TokenisedExample { tokens, prompt_length }: &TokenisedExample) -> Result<(f32, GradStore)> {
        let (decoder, inputs) = (&self.decoder, &tokens[..tokens.len() - 1]);
        let (backend, config) = (&decoder.backend, &decoder.config);
        let feeds = &mut [Feed { cache: &mut Cache::default(), tokens: inputs, outputs: &[] }];
        let before_targets: Vec<_> = (prompt_length - 1..inputs.len()).collect();
        let (mut pass, embedded) = decoder.begin(feeds, &before_targets)?;
        let mut run_layer = |index: usize, hidden: &Tensor| {
            decoder.layer(index, hidden.clone(), &mut pass)?.context("an example has no reply")
        };

        let first_kept = config.heads.layers.saturating_sub(self.kept_bytes / layer_bytes(config, inputs.len()));
        let (mut hidden, mut passed) = (Var::from_tensor(&embedded)?, Vec::new());
        for index in 0..config.heads.layers {
            let output = run_layer(index, &hidden)?;
            let input = std::mem::replace(&mut hidden, Var::from_tensor(&output.detach())?);
            passed.push((input, (index >= first_kept).then_some(output)));
        }
        let logits = decoder.output.forward(&decoder.norm(&hidden, &decoder.final_norm)?)?.to_dtype(DType::F32)?;
        let loss = cross_entropy(&logits, &Tensor::new(&tokens[*prompt_length..], hidden.device())?)?;
        drop(logits);

        let (mut gradients, value) = (loss.backward()?, loss.to_scalar()?);
        let mut upstream = gradients.remove(&hidden).context("the loss does not depend on the layers")?.detach();
        drop(loss);
        while let Some((input, output)) = passed.pop() {
            let output = output.map_or_else(|| run_layer(passed.len(), &input), Ok)?;
            let mut own = (output * &upstream)?.sum_all()?.backward()?;
            upstream = own.remove(&input).context("a layer does not depend on its input")?.detach();
            for factor in backend.factors.values().flatten() {
                if let Some(gradient) = own.remove(factor) {
                    gradients.insert(factor, gradient);
                }
            }
        }
        Ok((value, gradients))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::Kernel;
    use crate::load::tiny;
    use crate::model::lm::{LanguageModel, LogitSelection};

    fn example() -> TokenisedExample {
        let mut random = fastrand::Rng::with_seed(4);
        TokenisedExample { tokens: (0..21).map(|_| random.u32(..270)).collect(), prompt_length: 15 }
    }

    /// After one step, so that neither factor is zero.
    fn trainer(kernels: Option<Cpu>) -> Trainer {
        let (config, weights) = tiny::weights(3);
        let mut trainer = Trainer::new(config, &weights, &Device::Cpu, kernels, 4, 1).unwrap();
        trainer.step(&example(), 0.02).unwrap();
        trainer
    }

    fn dot(one: &Tensor, other: &Tensor) -> f32 {
        (one * other).unwrap().sum_all().unwrap().to_scalar().unwrap()
    }

    /// By the forward pass that extraction uses.
    fn loss(trainer: &Trainer) -> f64 {
        let TokenisedExample { tokens, prompt_length } = example();
        let outputs: Vec<_> = (prompt_length - 1..tokens.len() - 1).map(|index| (index, LogitSelection::All)).collect();
        let logits = trainer
            .decoder
            .forward(&mut [Feed { cache: &mut Cache::default(), tokens: &tokens, outputs: &outputs }])
            .unwrap();
        let surprise = |(logits, &token): (&crate::model::lm::Logits, &u32)| {
            logits.values.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln()
                - f64::from(logits.values[token as usize])
        };
        logits.iter().zip(&tokens[prompt_length..]).map(surprise).sum::<f64>() / outputs.len() as f64
    }

    #[test]
    fn every_gradient_matches_finite_differences_whether_layers_are_kept_or_recomputed() {
        let mut trainer = trainer(None);
        let (value, kept) = trainer.gradients(&example()).unwrap();
        assert!((f64::from(value) - loss(&trainer)).abs() < 1e-4);
        trainer.kept_bytes = 0;
        let (_, recomputed) = trainer.gradients(&example()).unwrap();
        for (name, factor) in trainer
            .decoder
            .backend
            .factors
            .iter()
            .flat_map(|(name, pair)| pair.iter().map(move |factor| (name, factor)))
        {
            let (gradient, original) = (kept.get(factor).unwrap(), factor.as_detached_tensor().copy().unwrap());
            assert_eq!(gradient.to_vec2::<f32>().unwrap(), recomputed.get(factor).unwrap().to_vec2::<f32>().unwrap());
            // Along the gradient's signs, every element counts and none cancels another.
            let direction = (gradient.sign().unwrap() * 2e-4).unwrap();
            let [up, down] = [1.0, -1.0].map(|way| {
                factor.set(&(&original + (&direction * way).unwrap()).unwrap()).unwrap();
                loss(&trainer)
            });
            factor.set(&original).unwrap();
            let ratio = (up - down) / 2.0 / f64::from(dot(gradient, &direction));
            assert!((ratio - 1.0).abs() < 0.02, "{name}: {ratio}");
        }
    }

    #[test]
    fn the_kernels_give_nearly_the_same_gradients() {
        let (plain, packed) = (trainer(None), trainer(Some(Cpu::new(Kernel::fastest(), 1))));
        let pairs =
            || plain.decoder.backend.factors.values().flatten().zip(packed.decoder.backend.factors.values().flatten());
        pairs().for_each(|(plain, packed)| packed.set(plain).unwrap());
        let [exact, rounded] = [&plain, &packed].map(|trainer| trainer.gradients(&example()).unwrap().1);
        for (one, other) in pairs().map(|(plain, packed)| (exact.get(plain).unwrap(), rounded.get(packed).unwrap())) {
            let error = (one - other).unwrap();
            assert!(dot(&error, &error) < 0.02 * dot(one, one));
        }
    }
}
