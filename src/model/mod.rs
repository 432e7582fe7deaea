//! One decoder for every family. Its layers are written once, over a [`Backend`]: our CPU
//! kernels, or candle tensors.

mod config;
mod cpu;
pub(crate) mod disk_cache;
pub(crate) mod lm;
pub(crate) mod repack;
mod tensors;
#[cfg(test)]
pub(crate) mod tests;
mod weights;

pub use config::{Attention, Config, EMBEDDING, OUTPUT, bias_of, layer_tensor};
pub use cpu::CpuBackend;
pub use tensors::{TensorBackend, fused};
pub use weights::{Location, Stored, Weights};

use crate::kernels::Activation;
use crate::model::lm::{Cache, Feed, LanguageModel, LogitSelection, Logits};
use anyhow::{Result, ensure};
use config::{FINAL_NORM, PROJECTIONS};

/// A row's feed, and its position in that sequence.
#[derive(Clone, Copy)]
pub struct RowPosition {
    pub feed: usize,
    pub position: usize,
}

/// The operations that a decoder is made of.
pub trait Backend: Send {
    type Rows: Send;
    type Matrix: Clone + Send;
    type State: Clone + Default + Send;
    /// What is worked out once a pass for all layers with the same [`Attention`], such as RoPE's cos and sin.
    type Plan;

    fn matrix(&self, weights: &Weights, name: &str) -> Result<Self::Matrix>;
    fn rows(&self, values: Vec<f32>, width: usize) -> Result<Self::Rows>;
    fn select(&self, rows: &Self::Rows, indices: &[usize]) -> Result<Self::Rows>;
    fn embed(&self, table: &Self::Matrix, tokens: &[u32], scale: f32) -> Result<Self::Rows>;
    /// RMS norm. If `norm_weights` is shorter than a row, as for heads, each slice of that length is normalised alone.
    fn norm(&self, rows: &Self::Rows, norm_weights: &Self::Rows, epsilon: f32) -> Result<Self::Rows>;
    fn project<const N: usize>(&self, rows: &Self::Rows, matrices: [&Self::Matrix; N]) -> Result<[Self::Rows; N]>;
    /// A single row of terms is added to every row.
    fn add(&self, sums: Self::Rows, terms: &Self::Rows) -> Result<Self::Rows>;
    /// `activation(gates) * values`.
    fn gate(&self, gates: Self::Rows, values: &Self::Rows, activation: Activation) -> Result<Self::Rows>;
    /// Begins a pass, by making room for the feeds' tokens after what their caches hold.
    fn reserve(&self, _feeds: &mut [Feed<Self::State>]) -> Result<()> {
        Ok(())
    }
    fn plan(
        &self,
        feeds: &[Feed<Self::State>],
        row_positions: &[RowPosition],
        attention: &Attention,
    ) -> Result<Self::Plan>;
    /// Applies RoPE to the keys, and appends them and the values to the cache.
    fn append_to_cache(
        &self,
        layer: usize,
        feeds: &mut [Feed<Self::State>],
        plan: &Self::Plan,
        keys_values: [&Self::Rows; 2],
    ) -> Result<()>;
    fn attend(
        &self,
        layer: usize,
        feeds: &[Feed<Self::State>],
        plan: &Self::Plan,
        queries: &Self::Rows,
    ) -> Result<Self::Rows>;
    fn logits(&self, rows: &Self::Rows, table: &Self::Matrix, wanted: &[&LogitSelection]) -> Result<Vec<Logits>>;
    fn pass_cost_in_rows(&self) -> f32;

    /// On a CPU: enough rows to make up for reading the weights, and few enough to stay in the CPU's cache.
    fn rows_per_pass(&self) -> usize {
        144
    }

    fn recall(&self, _tokens: &[u32]) -> Option<Self::State> {
        None
    }

    fn keep(&self, _tokens: &[u32], _state: &Self::State) {}
}

struct Projection<B: Backend> {
    matrix: B::Matrix,
    bias: Option<B::Rows>,
}

struct Layer<B: Backend> {
    /// In the order of [`Config::input_norms`], [`Config::further_norms`] and [`PROJECTIONS`].
    input_norms: [B::Rows; 2],
    further_norms: [Option<B::Rows>; 4],
    projections: [Projection<B>; 7],
}

pub struct Decoder<B: Backend> {
    pub backend: B,
    pub config: Config,
    embedding: B::Matrix,
    layers: Vec<Layer<B>>,
    pub final_norm: B::Rows,
    pub output: B::Matrix,
}

/// What the layers of one pass share.
pub struct Pass<'a, 'f, B: Backend> {
    feeds: &'a mut [Feed<'f, B::State>],
    row_positions: Vec<RowPosition>,
    /// The rows that give logits.
    kept: &'a [usize],
    /// One for each distinct [`Attention`], with the index of the first layer that has it.
    plans: Vec<(usize, B::Plan)>,
}

/// `map` for an array, where the function can fail.
pub fn try_map<A, T, const N: usize>(items: [A; N], function: impl FnMut(A) -> Result<T>) -> Result<[T; N]> {
    let results: Vec<_> = items.into_iter().map(function).collect::<Result<_>>()?;
    Ok(results.try_into().unwrap_or_else(|_| unreachable!("there is a result for each item")))
}

impl<B: Backend> Decoder<B> {
    /// The weights must have passed [`Config::check`].
    pub fn new(backend: B, config: Config, weights: &Weights) -> Result<Self> {
        let vector = |name: &str, offset: f32| {
            let values: Vec<_> = weights.floats(name)?.iter().map(|value| value + offset).collect();
            let width = values.len();
            backend.rows(values, width)
        };
        let layer = |index| {
            let norm_weights = |part| vector(&layer_tensor(index, part), config.norm_weight_offset);
            let projection = |part| {
                let name = layer_tensor(index, part);
                let bias = Some(bias_of(&name)).filter(|bias| weights.tensors.contains_key(bias));
                Ok(Projection {
                    matrix: backend.matrix(weights, &name)?,
                    bias: bias.map(|bias| vector(&bias, 0.0)).transpose()?,
                })
            };
            Ok(Layer {
                input_norms: try_map(config.input_norms(), norm_weights)?,
                further_norms: try_map(config.further_norms(), |norm| {
                    norm.map(|(part, _)| norm_weights(part)).transpose()
                })?,
                projections: try_map(PROJECTIONS, projection)?,
            })
        };
        let layers = (0..config.heads.layers).map(layer).collect::<Result<_>>()?;
        let (embedding, final_norm) =
            (backend.matrix(weights, EMBEDDING)?, vector(FINAL_NORM, config.norm_weight_offset)?);
        let output = if config.tied_output { embedding.clone() } else { backend.matrix(weights, OUTPUT)? };
        Ok(Self { backend, config, embedding, layers, final_norm, output })
    }

    /// Keys and values take two bytes each on the kernels and on a GPU.
    pub fn cache_bytes_per_token(&self) -> usize {
        let heads = self.config.heads;
        4 * heads.layers * heads.key_heads * heads.dimension
    }

    /// Begins a pass, and gives the hidden states that enter the first layer.
    pub fn begin<'a, 'f>(
        &self,
        feeds: &'a mut [Feed<'f, B::State>],
        kept: &'a [usize],
    ) -> Result<(Pass<'a, 'f, B>, B::Rows)> {
        let (backend, config) = (&self.backend, &self.config);
        let tokens: Vec<_> = feeds.iter().flat_map(|feed| feed.tokens).copied().collect();
        ensure!(
            tokens.iter().all(|&token| (token as usize) < config.vocabulary),
            "the tokenizer has tokens that the model lacks"
        );
        let positions_of = |(feed, Feed { cache, tokens, .. }): (usize, &Feed<_>)| {
            (cache.length..cache.length + tokens.len()).map(move |position| RowPosition { feed, position })
        };
        let row_positions: Vec<_> = feeds.iter().enumerate().flat_map(positions_of).collect();
        backend.reserve(feeds)?;
        let hidden = backend.embed(&self.embedding, &tokens, config.embedding_scale)?;
        Ok((Pass { feeds, row_positions, kept, plans: Vec::new() }, hidden))
    }

    /// The final hidden states of the `kept` rows, if there are any.
    fn hidden(&self, feeds: &mut [Feed<B::State>], kept: &[usize]) -> Result<Option<B::Rows>> {
        let (mut pass, mut hidden) = self.begin(feeds, kept)?;
        for index in 0..self.layers.len() {
            let Some(next) = self.layer(index, hidden, &mut pass)? else { return Ok(None) };
            hidden = next;
        }
        self.norm(&hidden, &self.final_norm).map(Some)
    }

    /// The hidden states that leave a layer. From the last, only the kept rows do, if there are any.
    pub fn layer(&self, index: usize, mut hidden: B::Rows, pass: &mut Pass<B>) -> Result<Option<B::Rows>> {
        let (backend, layer, attention) = (&self.backend, &self.layers[index], &self.config.attention[index]);
        let [query, key, value, mix, gate, up, down] = &layer.projections;
        let [query_norm, key_norm, mixed_norm, change_norm] = &layer.further_norms;
        let Pass { feeds, row_positions, kept, plans } = pass;
        let known = plans.iter().position(|(planned, _)| self.config.attention[*planned] == *attention);
        if known.is_none() {
            plans.push((index, backend.plan(feeds, row_positions, attention)?));
        }
        let plan = &plans[known.unwrap_or(plans.len() - 1)].1;

        let [queries, keys, values] = self.project(&self.norm(&hidden, &layer.input_norms[0])?, [query, key, value])?;
        let (queries, keys) = (self.norm_if_any(queries, query_norm)?, self.norm_if_any(keys, key_norm)?);
        backend.append_to_cache(index, feeds, plan, [&keys, &values])?;
        let attended = if index + 1 < self.layers.len() {
            backend.attend(index, feeds, plan, &queries)?
        } else if kept.is_empty() {
            return Ok(None);
        } else {
            let plan =
                backend.plan(feeds, &kept.iter().map(|&row| row_positions[row]).collect::<Vec<_>>(), attention)?;
            hidden = backend.select(&hidden, kept)?;
            backend.attend(index, feeds, &plan, &backend.select(&queries, kept)?)?
        };

        let [mixed] = self.project(&attended, [mix])?;
        let hidden = backend.add(hidden, &self.norm_if_any(mixed, mixed_norm)?)?;
        let [gates, values] = self.project(&self.norm(&hidden, &layer.input_norms[1])?, [gate, up])?;
        let [change] = self.project(&backend.gate(gates, &values, self.config.activation)?, [down])?;
        backend.add(hidden, &self.norm_if_any(change, change_norm)?).map(Some)
    }

    fn project<const N: usize>(&self, rows: &B::Rows, projections: [&Projection<B>; N]) -> Result<[B::Rows; N]> {
        let mut biases = projections.iter().map(|projection| projection.bias.as_ref());
        try_map(self.backend.project(rows, projections.map(|projection| &projection.matrix))?, |product| {
            match biases.next().flatten() {
                Some(bias) => self.backend.add(product, bias),
                None => Ok(product),
            }
        })
    }

    pub fn norm(&self, rows: &B::Rows, norm_weights: &B::Rows) -> Result<B::Rows> {
        self.backend.norm(rows, norm_weights, self.config.norm_epsilon)
    }

    fn norm_if_any(&self, rows: B::Rows, norm_weights: &Option<B::Rows>) -> Result<B::Rows> {
        match norm_weights {
            Some(norm_weights) => self.norm(&rows, norm_weights),
            None => Ok(rows),
        }
    }
}

impl<B: Backend> LanguageModel for Decoder<B> {
    type State = B::State;

    fn forward(&self, feeds: &mut [Feed<B::State>]) -> Result<Vec<Logits>> {
        let (mut kept, mut wanted, mut first_row) = (Vec::new(), Vec::new(), 0);
        for feed in feeds.iter() {
            kept.extend(feed.outputs.iter().map(|(index, _)| first_row + index));
            wanted.extend(feed.outputs.iter().map(|(_, wanted)| wanted));
            first_row += feed.tokens.len();
        }
        let hidden = self.hidden(feeds, &kept)?;
        for feed in feeds {
            feed.cache.length += feed.tokens.len();
        }
        hidden.map_or(Ok(Vec::new()), |hidden| self.backend.logits(&hidden, &self.output, &wanted))
    }

    fn context(&self) -> usize {
        self.config.context
    }

    fn pass_cost_in_rows(&self) -> f32 {
        self.backend.pass_cost_in_rows()
    }

    fn rows_per_pass(&self) -> usize {
        self.backend.rows_per_pass()
    }

    fn recall(&self, tokens: &[u32]) -> Option<Cache<B::State>> {
        self.backend.recall(tokens).map(|state| Cache { length: tokens.len(), state })
    }

    fn keep(&self, tokens: &[u32], cache: &Cache<B::State>) {
        self.backend.keep(tokens, &cache.state);
    }
}
