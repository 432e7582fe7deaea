//! The decoder's operations on plain candle tensors, in single precision.

use super::{Backend, Config, Place, Weights, try_map};
use crate::kernels::Heads;
use crate::lm::{Feed, Wanted};
use anyhow::Result;
use candle_core::{D, Device, Tensor};

pub struct Tensors {
    device: Device,
    heads: Heads,
}

impl Tensors {
    pub fn new(device: Device, config: &Config) -> Self {
        Self { device, heads: config.heads }
    }

    /// From (rows, heads × dimension) to (heads, rows, dimension).
    fn split_heads(&self, rows: &Tensor) -> Result<Tensor> {
        Ok(rows.reshape((rows.dim(0)?, (), self.heads.dimension))?.transpose(0, 1)?.contiguous()?)
    }

    fn rotate(&self, rows: &Tensor, turns: &Tensor) -> Result<Tensor> {
        let turns = turns.chunk(2, 1)?;
        Ok(candle_nn::rotary_emb::rope_slow(&self.split_heads(rows)?.unsqueeze(0)?, &turns[0], &turns[1])?
            .squeeze(0)?)
    }
}

impl Backend for Tensors {
    type Rows = Tensor;
    type Matrix = Tensor;
    /// Each layer's keys and values, as (heads, positions, dimension).
    type State = Vec<[Tensor; 2]>;

    fn matrix(&self, weights: &Weights, name: &str) -> Result<Tensor> {
        self.rows(weights.floats(name)?, weights.stored(name)?.shape[1])
    }

    fn rows(&self, values: Vec<f32>, width: usize) -> Result<Tensor> {
        Ok(Tensor::from_vec(values, ((), width), &self.device)?)
    }

    fn select(&self, rows: &Tensor, indices: &[usize]) -> Result<Tensor> {
        self.embed(rows, &indices.iter().map(|&index| index as u32).collect::<Vec<_>>())
    }

    fn embed(&self, table: &Tensor, tokens: &[u32]) -> Result<Tensor> {
        Ok(table.index_select(&Tensor::new(tokens, &self.device)?, 0)?)
    }

    fn norm(&self, rows: &Tensor, gains: &Tensor, epsilon: f32) -> Result<Tensor> {
        Ok(candle_nn::ops::rms_norm_slow(rows, gains, epsilon)?)
    }

    fn project<const N: usize>(&self, rows: &Tensor, matrices: [&Tensor; N]) -> Result<[Tensor; N]> {
        try_map(matrices, |matrix| Ok(rows.matmul(&matrix.t()?)?))
    }

    fn add(&self, sums: Tensor, terms: &Tensor) -> Result<Tensor> {
        Ok((sums + terms)?)
    }

    fn gate(&self, gates: Tensor, values: &Tensor) -> Result<Tensor> {
        Ok((gates.silu()? * values)?)
    }

    fn remember(
        &self,
        layer: usize,
        feeds: &mut [Feed<Self::State>],
        [keys, values, turns]: [&Tensor; 3],
    ) -> Result<()> {
        let (both, mut first_row) = ([self.rotate(keys, turns)?, self.split_heads(values)?], 0);
        for Feed { cache, tokens, .. } in feeds {
            let new = try_map(both.each_ref(), |rows| Ok(rows.narrow(1, first_row, tokens.len())?))?;
            first_row += tokens.len();
            match cache.state.get_mut(layer) {
                Some(kept) => {
                    *kept = try_map([0, 1], |part| {
                        Ok(Tensor::cat(&[&kept[part].narrow(1, 0, cache.length)?, &new[part]], 1)?)
                    })?
                }
                None => cache.state.push(new),
            }
        }
        Ok(())
    }

    fn attend(
        &self,
        layer: usize,
        feeds: &[Feed<Self::State>],
        places: &[Place],
        [queries, turns]: [&Tensor; 2],
    ) -> Result<Tensor> {
        let Heads { query_heads, key_heads, dimension, .. } = self.heads;
        let queries = (self.rotate(queries, turns)? / (dimension as f64).sqrt())?;
        let (mut results, mut first_row) = (Vec::new(), 0);
        for places in places.chunk_by(|a, b| a.feed == b.feed) {
            let [keys, values] = &feeds[places[0].feed].cache.state[layer];
            let (rows, length) = (places.len(), keys.dim(1)?);
            let hide = |place: &Place| {
                (0..length)
                    .map(|position| if position > place.position { f32::NEG_INFINITY } else { 0.0 })
                    .collect::<Vec<_>>()
            };
            let future = self.rows(places.iter().flat_map(hide).collect(), length)?;
            // The heads that share a key head are stacked, so that keys need no copies.
            let grouped = queries.narrow(1, first_row, rows)?.reshape((key_heads, (), dimension))?;
            let scores = grouped
                .matmul(&keys.contiguous()?.t()?)?
                .reshape((query_heads, rows, length))?
                .broadcast_add(&future)?;
            let mixed = candle_nn::ops::softmax(&scores, D::Minus1)?
                .reshape((key_heads, (), length))?
                .matmul(&values.contiguous()?)?;
            results.push(mixed.reshape((query_heads, rows, dimension))?.transpose(0, 1)?.reshape((rows, ()))?);
            first_row += rows;
        }
        Ok(Tensor::cat(&results, 0)?)
    }

    fn logits(&self, rows: &Tensor, table: &Tensor, wanted: &[&Wanted]) -> Result<Vec<Vec<f32>>> {
        let narrow = |(all, wanted): (Vec<f32>, &&Wanted)| match wanted {
            Wanted::All => all,
            Wanted::Only(tokens) => tokens.iter().map(|&token| all[token as usize]).collect(),
        };
        Ok(rows.matmul(&table.t()?)?.to_vec2()?.into_iter().zip(wanted).map(narrow).collect())
    }

    fn pass_cost_in_rows(&self) -> f32 {
        16.0
    }
}
