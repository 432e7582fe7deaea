//! A model as a row of settings, and the tensors that those imply.

use super::Weights;
use crate::kernels::{BLOCK, Heads};
use anyhow::{Result, ensure};

pub const EMBEDDING: &str = "model.embed_tokens.weight";
pub const FINAL_NORM: &str = "model.norm.weight";
pub const OUTPUT: &str = "lm_head.weight";
pub const NORMS: [&str; 2] = ["input_layernorm", "post_attention_layernorm"];
pub const PROJECTIONS: [&str; 7] = [
    "self_attn.q_proj",
    "self_attn.k_proj",
    "self_attn.v_proj",
    "self_attn.o_proj",
    "mlp.gate_proj",
    "mlp.up_proj",
    "mlp.down_proj",
];
const MAX_LAYERS: usize = 1024;
const MAX_SIZE: usize = 1 << 24;

pub fn layer_tensor(layer: usize, part: &str) -> String {
    format!("model.layers.{layer}.{part}.weight")
}

#[derive(Clone, Debug)]
pub struct Config {
    pub heads: Heads,
    pub width: usize,
    pub feed_forward: usize,
    pub vocabulary: usize,
    pub context: usize,
    pub norm_epsilon: f32,
    pub rope_base: f32,
    /// What each rotary frequency is divided by, if the model stretches them.
    pub rope_stretch: Vec<f32>,
    /// Whether the embedding table also gives the logits.
    pub tied_output: bool,
}

impl Config {
    pub fn frequencies(&self) -> impl Iterator<Item = f32> {
        let half = self.heads.dimension / 2;
        (0..half).map(move |pair| {
            self.rope_base.powf(pair as f32 / half as f32).recip() / self.rope_stretch.get(pair).unwrap_or(&1.0)
        })
    }

    /// The cosines, and then the sines, of a position's rotary angles.
    pub(super) fn turns(&self, position: usize) -> impl Iterator<Item = f32> + use<> {
        let (sines, cosines): (Vec<_>, Vec<_>) =
            self.frequencies().map(|frequency| (position as f32 * frequency).sin_cos()).unzip();
        cosines.into_iter().chain(sines)
    }

    /// The name and shape of every tensor.
    pub fn tensors(&self) -> Vec<(String, Vec<usize>)> {
        let (width, inner) = (self.width, self.feed_forward);
        let [queries, keys] = [self.heads.query_heads, self.heads.key_heads].map(|heads| heads * self.heads.dimension);
        let shapes = [
            [queries, width],
            [keys, width],
            [keys, width],
            [width, queries],
            [inner, width],
            [inner, width],
            [width, inner],
        ];
        let mut tensors =
            vec![(EMBEDDING.to_owned(), vec![self.vocabulary, width]), (FINAL_NORM.to_owned(), vec![width])];
        for layer in 0..self.heads.layers {
            tensors.extend(NORMS.map(|part| (layer_tensor(layer, part), vec![width])));
            tensors.extend(
                PROJECTIONS.iter().zip(shapes).map(|(part, shape)| (layer_tensor(layer, part), shape.to_vec())),
            );
        }
        tensors.extend((!self.tied_output).then(|| (OUTPUT.to_owned(), vec![self.vocabulary, width])));
        tensors
    }

    /// Fails unless the decoder can run these settings, and the weights are exactly theirs.
    pub fn check(&self, weights: &Weights) -> Result<()> {
        let Heads { layers, query_heads, key_heads, dimension } = self.heads;
        let counts = [query_heads, key_heads, dimension, self.width, self.feed_forward, self.vocabulary, self.context];
        ensure!(
            (1..=MAX_LAYERS).contains(&layers) && counts.iter().all(|count| (1..=MAX_SIZE).contains(count)),
            "its sizes make no sense"
        );
        ensure!(query_heads % key_heads == 0, "its query heads do not divide among its key heads");
        ensure!(
            [dimension, self.width, self.feed_forward].iter().all(|size| size % BLOCK == 0),
            "its head, hidden and inner sizes must be multiples of {BLOCK}"
        );
        for (name, shape) in self.tensors() {
            let found = &weights.stored(&name)?.shape;
            ensure!(*found == shape, "the tensor {name} has the shape {found:?}, but its settings imply {shape:?}");
        }
        ensure!(
            !weights.tensors.keys().any(|name| name.ends_with(".bias")),
            "it has biases, which the Llama decoder lacks"
        );
        Ok(())
    }
}
