//! A model as a row of settings, and the tensors that those imply.

use super::Weights;
use crate::kernels::{Activation, Heads};
use anyhow::{Result, ensure};

pub const EMBEDDING: &str = "model.embed_tokens.weight";
pub const FINAL_NORM: &str = "model.norm.weight";
pub const OUTPUT: &str = "lm_head.weight";
pub const PROJECTIONS: [&str; 7] = [
    "self_attn.q_proj",
    "self_attn.k_proj",
    "self_attn.v_proj",
    "self_attn.o_proj",
    "mlp.gate_proj",
    "mlp.up_proj",
    "mlp.down_proj",
];

pub fn layer_tensor(layer: usize, part: &str) -> String {
    format!("model.layers.{layer}.{part}.weight")
}

pub fn bias_of(matrix: &str) -> String {
    matrix.replace(".weight", ".bias")
}

/// How a layer attends.
#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    /// How many positions a row sees, its own included.
    pub window: usize,
    /// RoPE: for each pair of dimensions, half a head apart, its frequency and a scale of at most one.
    pub pairs: Vec<(f32, f32)>,
    pub score_divisor: f32,
}

impl Attention {
    /// For each position, RoPE's cosines and then its sines.
    pub(super) fn cos_sin(&self, positions: impl Iterator<Item = usize>) -> Vec<f32> {
        let mut cos_sin = Vec::new();
        for position in positions {
            let angles = self.pairs.iter().map(|(frequency, scale)| (position as f32 * frequency, scale));
            cos_sin.extend(angles.clone().map(|(angle, scale)| angle.cos() * scale));
            cos_sin.extend(angles.map(|(angle, scale)| angle.sin() * scale));
        }
        cos_sin
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    pub heads: Heads,
    pub width: usize,
    pub feed_forward: usize,
    pub vocabulary: usize,
    pub context: usize,
    pub norm_epsilon: f32,
    /// One for each layer.
    pub attention: Vec<Attention>,
    pub activation: Activation,
    /// Whether each head's queries and keys are normalised.
    pub head_norms: bool,
    /// Whether what attention and the feed-forward part add is normalised first.
    pub output_norms: bool,
    /// What is added to every stored norm weight.
    pub norm_weight_offset: f32,
    pub embedding_scale: f32,
    /// Whether the embedding table also gives the logits.
    pub tied_output: bool,
}

impl Config {
    /// The norms before attention and before the feed-forward part.
    pub fn input_norms(&self) -> [&'static str; 2] {
        ["input_layernorm", if self.output_norms { "pre_feedforward_layernorm" } else { "post_attention_layernorm" }]
    }

    /// The norms of queries, of keys, after attention and after the feed-forward part, with their widths.
    pub(super) fn further_norms(&self) -> [Option<(&'static str, usize)>; 4] {
        let of_head = |name| self.head_norms.then_some((name, self.heads.dimension));
        let of_output = |name| self.output_norms.then_some((name, self.width));
        [
            of_head("self_attn.q_norm"),
            of_head("self_attn.k_norm"),
            of_output("post_attention_layernorm"),
            of_output("post_feedforward_layernorm"),
        ]
    }

    /// The name and shape of every tensor but the biases, which any projection may have.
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
            let norms = self
                .input_norms()
                .map(|part| (part, width))
                .into_iter()
                .chain(self.further_norms().into_iter().flatten());
            tensors.extend(norms.map(|(part, width)| (layer_tensor(layer, part), vec![width])));
            tensors.extend(
                PROJECTIONS.iter().zip(shapes).map(|(part, shape)| (layer_tensor(layer, part), shape.to_vec())),
            );
        }
        tensors.extend((!self.tied_output).then(|| (OUTPUT.to_owned(), vec![self.vocabulary, width])));
        tensors
    }

    /// Fails unless the weights are those of these settings.
    pub fn check(&self, weights: &Weights) -> Result<()> {
        for (name, shape) in self.tensors() {
            let (stored, bias) = (weights.stored(&name)?, weights.tensors.get(&bias_of(&name)));
            let found = &stored.shape;
            ensure!(*found == shape, "the tensor {name} has the shape {found:?}, but its settings imply {shape:?}");
            let takes_bias = name.contains("_proj.");
            ensure!(bias.is_none_or(|bias| takes_bias && bias.shape == shape[..1]), "the bias of {name} does not fit");
        }
        Ok(())
    }
}
