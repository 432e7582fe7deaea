//! A matrix that training does not change, and its products in both directions.

use super::{Backend, Location, Stored, Tensors, Weights, repack};
use crate::kernels::{BLOCK, Cpu, Matrix, Rows};
use candle_core::quantized::GgmlDType;
use candle_core::{Device, Result, Tensor};
use std::sync::Arc;

pub enum Frozen {
    Plain(Tensor),
    /// The matrix and its transpose on the CPU kernels, which are several times as fast as single precision in half the memory.
    Packed(Arc<Cpu>, [Matrix; 2]),
}

fn pack(stored: &Stored, cpu: &Cpu) -> anyhow::Result<Matrix> {
    let bytes = Arc::new(repack::pack(stored, &cpu.pool)?);
    Ok(Matrix::new(repack::format(stored.kind), stored.shape[0], stored.shape[1], bytes, 0))
}

fn multiply(cpu: &Cpu, rows: &Tensor, matrix: &Matrix, outputs: usize) -> Result<Tensor> {
    let values = rows.pad_with_zeros(1, 0, matrix.inputs - rows.dim(1)?)?.flatten_all()?.to_vec1()?;
    let [product] = cpu.multiply(&Rows { values, width: matrix.inputs }, [matrix]);
    Tensor::from_slice(&product.values, ((), product.width), &Device::Cpu)?.narrow(1, 0, outputs)?.contiguous()
}

impl Frozen {
    pub fn new(tensors: &Tensors, kernels: Option<&Arc<Cpu>>, weights: &Weights, name: &str) -> anyhow::Result<Self> {
        let plain = tensors.matrix(weights, name)?;
        let Some(cpu) = kernels else { return Ok(Self::Plain(plain)) };
        let outputs = plain.dim(0)?;
        let transposed = plain.pad_with_zeros(0, 0, outputs.next_multiple_of(BLOCK) - outputs)?.t()?;
        let bytes = bytemuck::pod_collect_to_vec(&transposed.flatten_all()?.to_vec1::<f32>()?);
        let stored = Stored {
            kind: GgmlDType::F32,
            shape: transposed.dims().to_vec(),
            location: Location::Memory(bytes),
            head_order: None,
        };
        Ok(Self::Packed(Arc::clone(cpu), [pack(weights.stored(name)?, cpu)?, pack(&stored, cpu)?]))
    }

    pub fn look_up(&self, tokens: &[u32]) -> Result<Tensor> {
        match self {
            Self::Plain(table) => table.index_select(&Tensor::new(tokens, table.device())?, 0),
            Self::Packed(_, [table, _]) => {
                let mut values = vec![0.0; tokens.len() * table.inputs];
                values
                    .chunks_mut(table.inputs)
                    .zip(tokens)
                    .for_each(|(row, &token)| table.read_weights(token as usize, row));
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
