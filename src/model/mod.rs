//! One decoder for the Llama family. Its layers are written once, over a [`Backend`]: the tuned
//! CPU kernels, or plain candle tensors.

mod config;
mod repack;
mod tensors;
#[cfg(test)]
mod tests;
mod tuned;
mod weights;

pub use config::Config;
pub use tensors::Tensors;
pub use tuned::Tuned;
pub use weights::{Location, Stored, Weights};

use crate::lm::{Cache, Feed, LanguageModel, Wanted};
use anyhow::{Result, ensure};
use config::{EMBEDDING, FINAL_NORM, NORMS, OUTPUT, PROJECTIONS, layer_tensor};

/// A row's feed, and its position in that sequence.
#[derive(Clone, Copy)]
pub struct Place {
    pub feed: usize,
    pub position: usize,
}

/// The operations that a decoder is made of.
pub trait Backend: Send {
    type Rows: Send;
    type Matrix: Clone + Send;
    type State: Clone + Default + Send;

    fn matrix(&self, weights: &Weights, name: &str) -> Result<Self::Matrix>;
    fn rows(&self, values: Vec<f32>, width: usize) -> Result<Self::Rows>;
    fn select(&self, rows: &Self::Rows, indices: &[usize]) -> Result<Self::Rows>;
    fn embed(&self, table: &Self::Matrix, tokens: &[u32]) -> Result<Self::Rows>;
    fn norm(&self, rows: &Self::Rows, gains: &Self::Rows, epsilon: f32) -> Result<Self::Rows>;
    fn project<const N: usize>(&self, rows: &Self::Rows, matrices: [&Self::Matrix; N]) -> Result<[Self::Rows; N]>;
    fn add(&self, sums: Self::Rows, terms: &Self::Rows) -> Result<Self::Rows>;
    /// `silu(gates) * values`.
    fn gate(&self, gates: Self::Rows, values: &Self::Rows) -> Result<Self::Rows>;
    /// Stores the feeds' keys, rotated by `turns`, and values after what their caches hold.
    fn remember(
        &self,
        layer: usize,
        feeds: &mut [Feed<Self::State>],
        keys_values_turns: [&Self::Rows; 3],
    ) -> Result<()>;
    fn attend(
        &self,
        layer: usize,
        feeds: &[Feed<Self::State>],
        places: &[Place],
        queries_turns: [&Self::Rows; 2],
    ) -> Result<Self::Rows>;
    fn logits(&self, rows: &Self::Rows, table: &Self::Matrix, wanted: &[&Wanted]) -> Result<Vec<Vec<f32>>>;
    fn pass_cost_in_rows(&self) -> f32;

    fn recall(&self, _tokens: &[u32]) -> Option<Self::State> {
        None
    }

    fn keep(&self, _tokens: &[u32], _state: &Self::State) {}
}

struct Layer<B: Backend> {
    /// In the order of [`NORMS`] and [`PROJECTIONS`].
    norms: [B::Rows; 2],
    projections: [B::Matrix; 7],
}

pub struct Decoder<B: Backend> {
    backend: B,
    config: Config,
    embedding: B::Matrix,
    layers: Vec<Layer<B>>,
    final_norm: B::Rows,
    output: B::Matrix,
}

/// `map` for an array, where the function can fail.
fn try_map<A, T, const N: usize>(items: [A; N], function: impl FnMut(A) -> Result<T>) -> Result<[T; N]> {
    let results: Vec<_> = items.into_iter().map(function).collect::<Result<_>>()?;
    Ok(results.try_into().unwrap_or_else(|_| unreachable!("there is a result for each item")))
}

impl<B: Backend> Decoder<B> {
    /// The weights must have passed [`Config::check`].
    pub fn new(backend: B, config: Config, weights: &Weights) -> Result<Self> {
        let gains = |name: &str| backend.rows(weights.floats(name)?, config.width);
        let layer = |index| {
            Ok(Layer {
                norms: try_map(NORMS, |part| gains(&layer_tensor(index, part)))?,
                projections: try_map(PROJECTIONS, |part| backend.matrix(weights, &layer_tensor(index, part)))?,
            })
        };
        let layers = (0..config.heads.layers).map(layer).collect::<Result<_>>()?;
        let (embedding, final_norm) = (backend.matrix(weights, EMBEDDING)?, gains(FINAL_NORM)?);
        let output = if config.tied_output { embedding.clone() } else { backend.matrix(weights, OUTPUT)? };
        Ok(Self { backend, config, embedding, layers, final_norm, output })
    }

    /// The final hidden states of the `kept` rows, if there are any.
    fn hidden(&self, feeds: &mut [Feed<B::State>], kept: &[usize]) -> Result<Option<B::Rows>> {
        let (backend, config) = (&self.backend, &self.config);
        let tokens: Vec<_> = feeds.iter().flat_map(|feed| feed.tokens).copied().collect();
        ensure!(
            tokens.iter().all(|&token| (token as usize) < config.vocabulary),
            "the tokenizer has tokens that the model lacks"
        );
        let places_of = |(feed, Feed { cache, tokens, .. }): (usize, &Feed<_>)| {
            (cache.length..cache.length + tokens.len()).map(move |position| Place { feed, position })
        };
        let mut places: Vec<_> = feeds.iter().enumerate().flat_map(places_of).collect();
        let mut turns = backend
            .rows(places.iter().flat_map(|place| config.turns(place.position)).collect(), config.heads.dimension)?;
        let mut hidden = backend.embed(&self.embedding, &tokens)?;

        for (index, Layer { norms, projections }) in self.layers.iter().enumerate() {
            let [query, key, value, mix, gate, up, down] = projections;
            let [mut queries, keys, values] =
                backend.project(&backend.norm(&hidden, &norms[0], config.norm_epsilon)?, [query, key, value])?;
            backend.remember(index, feeds, [&keys, &values, &turns])?;
            if index + 1 == self.layers.len() {
                // Past the last keys and values, only rows that give logits matter.
                if kept.is_empty() {
                    return Ok(None);
                }
                [hidden, queries, turns] = try_map([&hidden, &queries, &turns], |rows| backend.select(rows, kept))?;
                places = kept.iter().map(|&row| places[row]).collect();
            }
            let [mixed] = backend.project(&backend.attend(index, feeds, &places, [&queries, &turns])?, [mix])?;
            hidden = backend.add(hidden, &mixed)?;

            let [gates, values] =
                backend.project(&backend.norm(&hidden, &norms[1], config.norm_epsilon)?, [gate, up])?;
            let [change] = backend.project(&backend.gate(gates, &values)?, [down])?;
            hidden = backend.add(hidden, &change)?;
        }
        backend.norm(&hidden, &self.final_norm, config.norm_epsilon).map(Some)
    }
}

impl<B: Backend> LanguageModel for Decoder<B> {
    type State = B::State;

    fn forward(&self, feeds: &mut [Feed<B::State>]) -> Result<Vec<Vec<f32>>> {
        let (mut kept, mut wanted, mut first_row) = (Vec::new(), Vec::new(), 0);
        for feed in feeds.iter() {
            kept.extend(feed.outputs.iter().map(|(index, _)| first_row + index));
            wanted.extend(feed.outputs.iter().map(|(_, wanted)| wanted));
            first_row += feed.tokens.len();
        }
        let hidden = self.hidden(feeds, &kept)?;
        feeds.iter_mut().for_each(|feed| feed.cache.length += feed.tokens.len());
        hidden.map_or(Ok(Vec::new()), |hidden| self.backend.logits(&hidden, &self.output, &wanted))
    }

    fn context(&self) -> usize {
        self.config.context
    }

    fn pass_cost_in_rows(&self) -> f32 {
        self.backend.pass_cost_in_rows()
    }

    fn recall(&self, tokens: &[u32]) -> Option<Cache<B::State>> {
        self.backend.recall(tokens).map(|state| Cache { length: tokens.len(), state })
    }

    fn keep(&self, tokens: &[u32], cache: &Cache<B::State>) {
        self.backend.keep(tokens, &cache.state);
    }
}
