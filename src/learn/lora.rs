//! The tensor backend, with a trainable low-rank term beside each frozen projection.

use super::frozen::{Frozen, to_rows, to_tensor};
use super::gradients::node;
use crate::kernels::{Activation, Cpu};
use crate::load::adapter::Factors;
use crate::model::lm::{Feed, LogitSelection, Logits};
use crate::model::{Attention, Backend, RowPosition, TensorBackend, Weights, try_map};
use anyhow::Result;
use candle_core::{DType, Tensor, Var};
use std::sync::Arc;

pub struct LoraBackend {
    pub tensors: TensorBackend,
    pub kernels: Option<Arc<Cpu>>,
    pub factors: Factors<Var>,
}

#[derive(Clone)]
pub struct LoraLinear {
    frozen: Arc<Frozen>,
    factors: Option<[Var; 2]>,
}

impl LoraLinear {
    /// The product is one node of the graph, since candle's own product would also work out the gradient of the frozen weights.
    pub fn forward(&self, rows: &Tensor) -> candle_core::Result<Tensor> {
        let (frozen, plain) = (Arc::clone(&self.frozen), rows.detach());
        let product = frozen.forward(&plain)?;
        let Some([a, b]) = &self.factors else {
            return node([rows; 3], product, move |_, _, gradient| Ok([Some(frozen.backward(gradient)?), None, None]));
        };
        // The factors stay in single precision, or small steps would be rounded away.
        let like_rows = move |factor: &Tensor| factor.detach().to_dtype(plain.dtype());
        let low_rank = rows.detach().matmul(&like_rows(a)?.t()?)?;
        node([rows, a, b], (product + low_rank.matmul(&like_rows(b)?.t()?)?)?, move |[rows, a, b], _, gradient| {
            let low_rank_gradient = gradient.matmul(&like_rows(b)?)?;
            let of_rows = (frozen.backward(gradient)? + low_rank_gradient.matmul(&like_rows(a)?)?)?;
            let [of_a, of_b] = [low_rank_gradient.t()?.matmul(rows)?, gradient.t()?.matmul(&low_rank)?];
            Ok([Some(of_rows), Some(of_a.to_dtype(DType::F32)?), Some(of_b.to_dtype(DType::F32)?)])
        })
    }
}

impl Backend for LoraBackend {
    type Rows = Tensor;
    type Matrix = LoraLinear;
    type State = <TensorBackend as Backend>::State;
    type Plan = <TensorBackend as Backend>::Plan;

    fn matrix(&self, weights: &Weights, name: &str) -> Result<LoraLinear> {
        let frozen = Frozen::new(&self.tensors, self.kernels.as_ref(), weights, name)?;
        Ok(LoraLinear { frozen: Arc::new(frozen), factors: self.factors.get(name).cloned() })
    }

    fn embed(&self, table: &LoraLinear, tokens: &[u32], scale: f32) -> Result<Tensor> {
        Ok((table.frozen.look_up(tokens)? * f64::from(scale))?)
    }

    fn project<const N: usize>(&self, rows: &Tensor, matrices: [&LoraLinear; N]) -> Result<[Tensor; N]> {
        try_map(matrices, |matrix| Ok(matrix.forward(rows)?))
    }

    fn logits(&self, rows: &Tensor, table: &LoraLinear, wanted: &[&LogitSelection]) -> Result<Vec<Logits>> {
        self.tensors.fetch(&table.forward(rows)?, wanted)
    }

    fn rows(&self, values: Vec<f32>, width: usize) -> Result<Tensor> {
        self.tensors.rows(values, width)
    }

    fn select(&self, rows: &Tensor, indices: &[usize]) -> Result<Tensor> {
        self.tensors.select(rows, indices)
    }

    fn norm(&self, rows: &Tensor, norm_weights: &Tensor, epsilon: f32) -> Result<Tensor> {
        self.tensors.norm(rows, norm_weights, epsilon)
    }

    fn add(&self, sums: Tensor, terms: &Tensor) -> Result<Tensor> {
        self.tensors.add(sums, terms)
    }

    fn gate(&self, gates: Tensor, values: &Tensor, activation: Activation) -> Result<Tensor> {
        let Some(cpu) = self.kernels.clone() else { return self.tensors.gate(gates, values, activation) };
        let mut gated = to_rows(&gates.detach())?;
        cpu.gate(&mut gated, &to_rows(&values.detach())?, activation);
        Ok(node([&gates, values, values], to_tensor(gated)?, move |[gates, values, _], _, gradient| {
            let (mut gates, mut values) = (to_rows(gates)?, to_rows(values)?);
            cpu.gate_gradients(&mut gates, &mut values, &to_rows(gradient)?, activation);
            Ok([Some(to_tensor(gates)?), Some(to_tensor(values)?), None])
        })?)
    }

    fn reserve(&self, feeds: &mut [Feed<Self::State>]) -> Result<()> {
        self.tensors.reserve(feeds)
    }

    fn plan(
        &self,
        feeds: &[Feed<Self::State>],
        row_positions: &[RowPosition],
        attention: &Attention,
    ) -> Result<Self::Plan> {
        self.tensors.plan(feeds, row_positions, attention)
    }

    fn append_to_cache(
        &self,
        layer: usize,
        feeds: &mut [Feed<Self::State>],
        plan: &Self::Plan,
        rows: [&Tensor; 2],
    ) -> Result<()> {
        self.tensors.append_to_cache(layer, feeds, plan, rows)
    }

    fn attend(&self, layer: usize, feeds: &[Feed<Self::State>], plan: &Self::Plan, queries: &Tensor) -> Result<Tensor> {
        self.tensors.attend(layer, feeds, plan, queries)
    }

    fn pass_cost_in_rows(&self) -> f32 {
        self.tensors.pass_cost_in_rows()
    }

    fn rows_per_pass(&self) -> usize {
        self.tensors.rows_per_pass()
    }
}
