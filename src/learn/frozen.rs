//! A matrix that training does not change, and its products in both directions.

use crate::kernels::{BLOCK, Cpu, Format, Matrix, Rows, WeightBlock};
use crate::model::{Backend, TensorBackend, Weights, repack};
use candle_core::{Device, Result, Tensor};
use std::sync::Arc;

/// More rows than this would not stay in the core's cache during a product.
const ROWS_PER_PRODUCT: usize = 192;

pub enum Frozen {
    Plain(Tensor),
    /// The matrix and its transpose on the CPU kernels, which are several times as fast as single precision in half the memory.
    Packed(Arc<Cpu>, [Matrix; 2]),
}

pub fn to_rows(tensor: &Tensor) -> Result<Rows> {
    Ok(Rows { values: tensor.flatten_all()?.to_vec1()?, width: tensor.dim(1)? })
}

pub fn to_tensor(mut rows: Rows) -> Result<Tensor> {
    Tensor::from_vec(std::mem::take(&mut rows.values), ((), rows.width), &Device::Cpu)
}

/// Padded with zeros to whole blocks.
fn pack_transposed(weights: &[f32], columns: usize, cpu: &Cpu) -> Matrix {
    let rows = (weights.len() / columns).next_multiple_of(BLOCK);
    let read = |panel: std::ops::Range<usize>| {
        let mut blocks = vec![WeightBlock::default(); panel.len() * rows / BLOCK];
        for block in 0..rows / BLOCK {
            for (index, column) in panel.clone().enumerate() {
                let weight = |row| weights.get((block * BLOCK + row) * columns + column).copied().unwrap_or(0.0);
                blocks[index * rows / BLOCK + block] = WeightBlock::quantise(&std::array::from_fn(weight));
            }
        }
        blocks
    };
    Matrix::new(Format::Bytes, columns, rows, Arc::new(Format::Bytes.pack(columns, rows, &cpu.pool, read)), 0)
}

fn multiply(cpu: &Cpu, rows: &Tensor, matrix: &Matrix, outputs: usize) -> Result<Tensor> {
    let rows = rows.pad_with_zeros(1, 0, matrix.inputs - rows.dim(1)?)?;
    let part = |rows: &Tensor| {
        let [product] = cpu.multiply(&to_rows(rows)?, [matrix]);
        to_tensor(product)?.narrow(1, 0, outputs)
    };
    let parts = rows.chunk(rows.dim(0)?.div_ceil(ROWS_PER_PRODUCT), 0)?;
    Tensor::cat(&parts.iter().map(part).collect::<Result<Vec<_>>>()?, 0)?.contiguous()
}

impl Frozen {
    pub fn new(
        tensors: &TensorBackend,
        kernels: Option<&Arc<Cpu>>,
        weights: &Weights,
        name: &str,
    ) -> anyhow::Result<Self> {
        let Some(cpu) = kernels else { return Ok(Self::Plain(tensors.matrix(weights, name)?)) };
        let stored = weights.stored(name)?;
        let (outputs, inputs, bytes) = (stored.shape[0], stored.shape[1], repack::pack(stored, &cpu.pool)?);
        let matrix = Matrix::new(repack::format(stored.kind), outputs, inputs, Arc::new(bytes), 0);
        Ok(Self::Packed(Arc::clone(cpu), [matrix, pack_transposed(&stored.floats()?, inputs, cpu)]))
    }

    pub fn look_up(&self, tokens: &[u32]) -> Result<Tensor> {
        match self {
            Self::Plain(table) => table.index_select(&Tensor::new(tokens, table.device())?, 0),
            Self::Packed(_, [table, _]) => {
                let mut values = vec![0.0; tokens.len() * table.inputs];
                for (row, &token) in values.chunks_mut(table.inputs).zip(tokens) {
                    table.read_weights(token as usize, row);
                }
                Tensor::from_vec(values, ((), table.inputs), &Device::Cpu)
            }
        }
    }

    pub fn forward(&self, rows: &Tensor) -> Result<Tensor> {
        match self {
            Self::Plain(matrix) => rows.matmul(&matrix.t()?),
            Self::Packed(cpu, [matrix, _]) => multiply(cpu, rows, matrix, matrix.outputs),
        }
    }

    pub fn backward(&self, gradient: &Tensor) -> Result<Tensor> {
        match self {
            Self::Plain(matrix) => gradient.matmul(matrix),
            Self::Packed(cpu, [matrix, transposed]) => multiply(cpu, gradient, transposed, matrix.inputs),
        }
    }
}
