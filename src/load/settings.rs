//! From a model's settings, in the words of `config.json`, to the decoder's, and from its tensors
//! as they are stored to those that the decoder reads.

use super::Family;
use super::rotary::Rotary;
use crate::kernels::{Activation, BLOCK, Heads};
use crate::model::{Attention, Config, Weights, bias_of, layer_tensor};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

const MAX_LAYERS: usize = 1024;
const MAX_HEAD_DIMENSION: usize = 1024;
const MAX_SIZE: usize = 1 << 24;

#[derive(Deserialize)]
struct Settings {
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    hidden_size: usize,
    intermediate_size: usize,
    vocab_size: usize,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    tie_word_embeddings: bool,
    hidden_act: String,
    hidden_activation: Option<String>,
    query_pre_attn_scalar: Option<f32>,
    final_logit_softcapping: Option<f32>,
    sliding_window: Option<usize>,
    use_sliding_window: bool,
    /// Which layers slide: as listed, or else all but each so-manieth, or else from one on.
    layer_types: Option<Vec<String>>,
    sliding_window_pattern: Option<usize>,
    max_window_layers: usize,
    /// Despite its name, it holds a 1 for each layer that has rotary positions.
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<usize>,
}

/// A model's settings, before any of its weights are at hand.
pub struct Blueprint {
    pub config: Config,
    pub family: Family,
    /// How many of a head's dimensions RoPE rotates.
    rotated: usize,
}

impl Blueprint {
    /// `wanted_context` decides for a model that has other settings for long texts.
    pub fn new(family: Family, stated: &Value, wanted_context: Option<usize>) -> Result<Self> {
        let mut all = json!({
            "hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 10_000, "tie_word_embeddings": false,
            "use_sliding_window": true, "max_window_layers": 0,
        });
        for (name, value) in family.defaults.iter().chain(stated.as_object().into_iter().flatten()) {
            all[name] = value.clone();
        }
        let settings = Settings::deserialize(&all).context("its settings are not those of its architecture")?;
        let heads = settings.heads()?;
        ensure!(settings.final_logit_softcapping.is_none(), "it caps its logits, which this version cannot");
        let [full, sliding] = [false, true].map(|slides| Rotary::new(&all, slides, heads.dimension, wanted_context));
        let (full, sliding) = (full?, sliding?);
        let attention = |layer| {
            let window = settings.window(layer);
            let rotary = if window.is_some() { &sliding } else { &full };
            let (pairs, scale) = match settings.rotates(layer) {
                true => (rotary.pairs(heads.dimension), rotary.scale),
                false => (vec![(0.0, 1.0); heads.dimension / 2], 1.0),
            };
            let score_divisor =
                settings.query_pre_attn_scalar.unwrap_or(heads.dimension as f32).sqrt() / (scale * scale);
            Attention { window: window.unwrap_or(usize::MAX), pairs, score_divisor }
        };
        let config = Config {
            heads,
            width: settings.hidden_size,
            feed_forward: settings.intermediate_size,
            vocabulary: settings.vocab_size,
            context: full.context.unwrap_or(settings.max_position_embeddings),
            norm_epsilon: settings.rms_norm_eps,
            attention: (0..heads.layers).map(attention).collect(),
            activation: match &**settings.hidden_activation.as_ref().unwrap_or(&settings.hidden_act) {
                "silu" => Activation::Silu,
                "gelu_pytorch_tanh" => Activation::Gelu,
                other => bail!("its activation is {other}, which this version lacks"),
            },
            head_norms: family.head_norms,
            output_norms: family.output_norms,
            norm_weight_offset: family.norm_weight_offset,
            embedding_scale: if family.scaled_embedding { (settings.hidden_size as f32).sqrt() } else { 1.0 },
            tied_output: settings.tie_word_embeddings,
        };
        Ok(Self { config, family, rotated: 2 * full.frequencies.len() })
    }

    /// Parts fused matrices, puts rotary pairs half a head apart, and checks that all is there.
    pub fn arrange(&self, mut weights: Weights, interleaved: bool) -> Result<(Config, Weights)> {
        let Config { heads, width, feed_forward, .. } = self.config;
        let [queries, keys] = [heads.query_heads, heads.key_heads].map(|count| count * heads.dimension);
        let fusions: [(_, &[_]); 2] = [
            (
                "self_attn.qkv_proj",
                &[("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)],
            ),
            ("mlp.gate_up_proj", &[("mlp.gate_proj", feed_forward), ("mlp.up_proj", feed_forward)]),
        ];
        let order = Some(self.head_order(interleaved)).filter(|order| !order.is_sorted());
        for layer in 0..heads.layers {
            for (fused, parts) in fusions.iter().filter(|_| self.family.fused) {
                let (name, mut first_row) = (layer_tensor(layer, fused), 0);
                let (whole, rows) = (weights.stored(&name)?.clone(), parts.iter().map(|(_, rows)| rows).sum());
                ensure!(whole.shape == [rows, width], "the tensor {name} has the shape {:?}", whole.shape);
                for (part, rows) in *parts {
                    weights.tensors.insert(layer_tensor(layer, part), whole.rows(first_row..first_row + rows));
                    first_row += rows;
                }
            }
            let turned = ["self_attn.q_proj", "self_attn.k_proj"].map(|part| layer_tensor(layer, part));
            for name in turned.iter().flat_map(|matrix| [matrix.clone(), bias_of(matrix)]) {
                weights.tensors.entry(name).and_modify(|stored| stored.head_order.clone_from(&order));
            }
        }
        self.config.check(&weights)?;
        Ok((self.config.clone(), weights))
    }

    /// Queries and keys meet only each other, so their dimensions may take any order that both take.
    fn head_order(&self, interleaved: bool) -> Vec<usize> {
        let (turning, half) = (self.rotated / 2, self.config.heads.dimension / 2);
        let stored_row = |side: usize, pair: usize| match pair < turning && !interleaved {
            true => side * turning + pair,
            false => 2 * pair + side,
        };
        (0..2 * half).map(|row| stored_row(row / half, row % half)).collect()
    }
}

impl Settings {
    fn heads(&self) -> Result<Heads> {
        let (layers, query_heads) = (self.num_hidden_layers, self.num_attention_heads);
        let key_heads = self.num_key_value_heads.unwrap_or(query_heads);
        let dimension = self.head_dim.unwrap_or(self.hidden_size / query_heads.max(1));
        let widths = [dimension, self.hidden_size, self.intermediate_size];
        let counts = [query_heads, key_heads, self.vocab_size, self.max_position_embeddings];
        ensure!(
            (1..=MAX_LAYERS).contains(&layers)
                && dimension <= MAX_HEAD_DIMENSION
                && widths.iter().chain(&counts).all(|count| (1..=MAX_SIZE).contains(count)),
            "its sizes make no sense"
        );
        ensure!(query_heads % key_heads == 0, "its query heads do not divide among its key heads");
        ensure!(
            widths.iter().all(|size| size % BLOCK == 0),
            "its head, hidden and inner sizes must be multiples of {BLOCK}"
        );
        Ok(Heads { layers, query_heads, key_heads, dimension })
    }

    fn window(&self, layer: usize) -> Option<usize> {
        let slides = match (&self.layer_types, self.sliding_window_pattern) {
            (Some(types), _) => types.get(layer).is_some_and(|kind| kind == "sliding_attention"),
            (None, Some(period)) => !(layer + 1).is_multiple_of(period),
            (None, None) => layer >= self.max_window_layers,
        };
        self.sliding_window.filter(|&window| slides && self.use_sliding_window && window > 0)
    }

    fn rotates(&self, layer: usize) -> bool {
        match &self.no_rope_layers {
            Some(flags) => flags.get(layer) != Some(&0),
            None => self.no_rope_layer_interval.is_none_or(|period| !(layer + 1).is_multiple_of(period)),
        }
    }
}
