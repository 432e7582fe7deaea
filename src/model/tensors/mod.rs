//! The decoder's operations on candle tensors: for a GPU, for training, and as the kernels' reference.

mod attention;
mod cache;
pub(super) mod gradients;
mod logits;

use super::{Attention, Backend, Config, Place, Weights, try_map};
use crate::kernels::{Activation, Heads};
use crate::model::lm::{Feed, Logits, Wanted};
use anyhow::Result;
use attention::Groups;
use cache::{Slots, Store};
use candle_core::quantized::GgmlDType;
use candle_core::{DType, Device, Tensor};

use std::cell::RefCell;

pub struct Tensors {
    device: Device,
    precision: DType,
    /// candle's in-place operations have no backward pass.
    differentiable: bool,
    heads: Heads,
    store: RefCell<Store>,
}

pub struct Plan {
    /// Each row's cosines, and its sines.
    turns: [Tensor; 2],
    score_divisor: f64,
    groups: Groups,
}

impl Tensors {
    /// In BF16 on a GPU, and in single precision on the CPU.
    pub fn new(device: Device, config: &Config) -> Self {
        let precision = device.bf16_default_to_f32();
        Self { device, precision, differentiable: false, heads: config.heads, store: RefCell::default() }
    }

    /// Slower, but gradients flow through every operation.
    pub fn differentiable(self) -> Self {
        Self { differentiable: true, ..self }
    }

    fn rotate(&self, rows: &Tensor, [cosines, sines]: &[Tensor; 2]) -> Result<Tensor> {
        let heads = rows.reshape((1, rows.dim(0)?, (), self.heads.dimension))?;
        Ok(gradients::rotate(&heads, cosines, sines)?.reshape(rows.shape())?)
    }

    /// From (rows, columns) to (key heads, rows, their columns).
    fn by_key_head(&self, rows: &Tensor) -> Result<Tensor> {
        Ok(rows.reshape((rows.dim(0)?, self.heads.key_heads, ()))?.transpose(0, 1)?.contiguous()?)
    }

    fn indices(&self, indices: impl IntoIterator<Item = usize>) -> Result<Tensor> {
        Ok(Tensor::from_iter(indices.into_iter().map(|index| index as u32), &self.device)?)
    }
}

impl Backend for Tensors {
    type Rows = Tensor;
    type Matrix = Tensor;
    type State = Slots;
    type Plan = Plan;

    fn matrix(&self, weights: &Weights, name: &str) -> Result<Tensor> {
        let stored = weights.stored(name)?;
        if stored.kind != GgmlDType::BF16 {
            return self.rows(weights.floats(name)?, stored.shape[1]);
        }
        Ok(Tensor::from_raw_buffer(&stored.read()?, DType::BF16, &stored.shape, &self.device)?
            .to_dtype(self.precision)?)
    }

    fn rows(&self, values: Vec<f32>, width: usize) -> Result<Tensor> {
        Ok(Tensor::from_vec(values, ((), width), &self.device)?.to_dtype(self.precision)?)
    }

    fn select(&self, rows: &Tensor, indices: &[usize]) -> Result<Tensor> {
        Ok(rows.index_select(&self.indices(indices.iter().copied())?, 0)?)
    }

    fn embed(&self, table: &Tensor, tokens: &[u32], scale: f32) -> Result<Tensor> {
        Ok((table.index_select(&Tensor::new(tokens, &self.device)?, 0)? * f64::from(scale))?)
    }

    fn norm(&self, rows: &Tensor, gains: &Tensor, epsilon: f32) -> Result<Tensor> {
        Ok(gradients::rms_norm(&rows.reshape(((), gains.elem_count()))?, &gains.flatten_all()?, epsilon)?
            .reshape(rows.shape())?)
    }

    fn project<const N: usize>(&self, rows: &Tensor, matrices: [&Tensor; N]) -> Result<[Tensor; N]> {
        try_map(matrices, |matrix| Ok(rows.matmul(&matrix.t()?)?))
    }

    fn add(&self, sums: Tensor, terms: &Tensor) -> Result<Tensor> {
        Ok(sums.broadcast_add(terms)?)
    }

    fn gate(&self, gates: Tensor, values: &Tensor, activation: Activation) -> Result<Tensor> {
        let opened = match activation {
            Activation::Silu => gates.silu()?,
            Activation::Gelu => gates.gelu()?,
        };
        Ok((opened * values)?)
    }

    fn reserve(&self, feeds: &mut [Feed<Slots>]) -> Result<()> {
        self.store.borrow_mut().reserve(self, feeds)
    }

    fn plan(&self, feeds: &[Feed<Slots>], places: &[Place], attention: &Attention) -> Result<Plan> {
        let turns = self.rows(attention.turns(places.iter().map(|place| place.position)), self.heads.dimension)?;
        let half = self.heads.dimension / 2;
        Ok(Plan {
            turns: try_map([0, half], |first| Ok(turns.narrow(1, first, half)?.contiguous()?))?,
            score_divisor: attention.score_divisor.into(),
            groups: Groups::new(self, feeds, places, attention.window)?,
        })
    }

    fn remember(&self, layer: usize, _: &mut [Feed<Slots>], plan: &Plan, [keys, values]: [&Tensor; 2]) -> Result<()> {
        let both = [self.by_key_head(&self.rotate(keys, &plan.turns)?)?, self.by_key_head(values)?];
        self.store.borrow_mut().write(layer, both, self.differentiable)
    }

    fn attend(&self, layer: usize, _: &[Feed<Slots>], plan: &Plan, queries: &Tensor) -> Result<Tensor> {
        let by_head = self.by_key_head(&(self.rotate(queries, &plan.turns)? / plan.score_divisor)?)?;
        let attended = plan.groups.attend(self, &by_head, self.store.borrow().layer(layer))?;
        Ok(attended.transpose(0, 1)?.reshape(queries.shape())?)
    }

    fn logits(&self, rows: &Tensor, table: &Tensor, wanted: &[&Wanted]) -> Result<Vec<Logits>> {
        self.fetch(&rows.matmul(&table.t()?)?, wanted)
    }

    /// A pass on a GPU takes its launches' time even if it has one row.
    fn pass_cost_in_rows(&self) -> f32 {
        self.rows_per_pass() as f32 / 8.0
    }

    fn rows_per_pass(&self) -> usize {
        if self.device.is_cuda() { 2048 } else { 512 }
    }
}
