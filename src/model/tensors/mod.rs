//! The decoder's operations on candle tensors: for a GPU, for training, and as the kernels' reference.

mod attention;
mod cache;
pub mod fused;
mod logits;

use super::{Attention, Backend, Config, RowPosition, Weights, try_map};
use crate::kernels::{Activation, Heads};
use crate::model::lm::{Feed, LogitSelection, Logits};
use anyhow::Result;
use attention::Groups;
use cache::{Slots, Store};
use candle_core::quantized::GgmlDType;
use candle_core::{DType, Device, Tensor};
use fused::{FusedOps, Inference};

use std::cell::RefCell;

pub struct TensorBackend {
    device: Device,
    precision: DType,
    ops: &'static dyn FusedOps,
    /// Whether to avoid candle's in-place operations, which have no backward pass.
    differentiable: bool,
    heads: Heads,
    store: RefCell<Store>,
}

pub struct Plan {
    /// RoPE's cos and sin for each row.
    cos_sin: [Tensor; 2],
    score_divisor: f64,
    groups: Groups,
}

impl TensorBackend {
    /// In BF16 on a GPU, and in single precision on the CPU.
    pub fn new(device: Device, config: &Config) -> Self {
        let precision = device.bf16_default_to_f32();
        Self {
            device,
            precision,
            ops: &Inference,
            differentiable: false,
            heads: config.heads,
            store: RefCell::default(),
        }
    }

    /// Slower, but gradients flow through every operation, provided that they do through `ops`.
    pub fn differentiable(self, ops: &'static dyn FusedOps) -> Self {
        Self { ops, differentiable: true, ..self }
    }

    fn rotate(&self, rows: &Tensor, [cos, sin]: &[Tensor; 2]) -> Result<Tensor> {
        let heads = rows.reshape((1, rows.dim(0)?, (), self.heads.dimension))?;
        Ok(self.ops.rope(&heads, cos, sin)?.reshape(rows.shape())?)
    }

    /// From (rows, columns) to (key heads, rows, their columns).
    fn by_key_head(&self, rows: &Tensor) -> Result<Tensor> {
        Ok(rows.reshape((rows.dim(0)?, self.heads.key_heads, ()))?.transpose(0, 1)?.contiguous()?)
    }

    fn indices(&self, indices: impl IntoIterator<Item = usize>) -> Result<Tensor> {
        Ok(Tensor::from_iter(indices.into_iter().map(|index| index as u32), &self.device)?)
    }
}

impl Backend for TensorBackend {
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

    fn norm(&self, rows: &Tensor, norm_weights: &Tensor, epsilon: f32) -> Result<Tensor> {
        Ok(self
            .ops
            .rms_norm(&rows.reshape(((), norm_weights.elem_count()))?, &norm_weights.flatten_all()?, epsilon)?
            .reshape(rows.shape())?)
    }

    fn project<const N: usize>(&self, rows: &Tensor, matrices: [&Tensor; N]) -> Result<[Tensor; N]> {
        try_map(matrices, |matrix| Ok(rows.matmul(&matrix.t()?)?))
    }

    fn add(&self, sums: Tensor, terms: &Tensor) -> Result<Tensor> {
        Ok(sums.broadcast_add(terms)?)
    }

    fn gate(&self, gates: Tensor, values: &Tensor, activation: Activation) -> Result<Tensor> {
        let activated = match activation {
            Activation::Silu => gates.silu()?,
            Activation::Gelu => gates.gelu()?,
        };
        Ok((activated * values)?)
    }

    fn reserve(&self, feeds: &mut [Feed<Slots>]) -> Result<()> {
        self.store.borrow_mut().reserve(self, feeds)
    }

    fn plan(&self, feeds: &[Feed<Slots>], row_positions: &[RowPosition], attention: &Attention) -> Result<Plan> {
        let cos_sin =
            self.rows(attention.cos_sin(row_positions.iter().map(|row| row.position)), self.heads.dimension)?;
        let half = self.heads.dimension / 2;
        Ok(Plan {
            cos_sin: try_map([0, half], |first| Ok(cos_sin.narrow(1, first, half)?.contiguous()?))?,
            score_divisor: attention.score_divisor.into(),
            groups: Groups::new(self, feeds, row_positions, attention.window)?,
        })
    }

    fn append_to_cache(
        &self,
        layer: usize,
        _: &mut [Feed<Slots>],
        plan: &Plan,
        [keys, values]: [&Tensor; 2],
    ) -> Result<()> {
        let both = [self.by_key_head(&self.rotate(keys, &plan.cos_sin)?)?, self.by_key_head(values)?];
        self.store.borrow_mut().write(layer, both, self.differentiable)
    }

    fn attend(&self, layer: usize, _: &[Feed<Slots>], plan: &Plan, queries: &Tensor) -> Result<Tensor> {
        let by_head = self.by_key_head(&(self.rotate(queries, &plan.cos_sin)? / plan.score_divisor)?)?;
        let attended = plan.groups.attend(self, &by_head, self.store.borrow().layer(layer))?;
        Ok(attended.transpose(0, 1)?.reshape(queries.shape())?)
    }

    fn logits(&self, rows: &Tensor, table: &Tensor, wanted: &[&LogitSelection]) -> Result<Vec<Logits>> {
        self.fetch(&rows.matmul(&table.t()?)?, wanted)
    }

    /// A pass on a GPU pays for its kernel launches even if it has one row.
    fn pass_cost_in_rows(&self) -> f32 {
        self.rows_per_pass() as f32 / 8.0
    }

    fn rows_per_pass(&self) -> usize {
        if self.device.is_cuda() { 2048 } else { 512 }
    }
}
