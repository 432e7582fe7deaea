//! Backward passes for candle's fused operations, which have none.
//!
//! Built from small operations instead, they would take most of training's time and memory.

use crate::model::fused::{FusedOps, Inference, Score};
use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, CudaStorage, CustomOp3, D, Layout, MetalStorage, Result, Shape, Storage, Tensor};
use candle_nn::ops;
use std::sync::Mutex;

type Gradients = [Option<Tensor>; 3];

/// A node of the autograd graph whose output has been computed already.
struct Precomputed<F> {
    output: Mutex<Option<Tensor>>,
    backward: F,
}

impl<F> Precomputed<F> {
    fn take<S: BackendStorage>(&self, on_device: impl Fn(&Storage) -> Option<&S>) -> Result<(S, Shape)> {
        let output = self.output.lock().unwrap().take().expect("a node is computed once");
        let (storage, layout) = output.storage_and_layout();
        assert!(layout.is_contiguous() && layout.start_offset() == 0, "an operation's output is a tensor of its own");
        Ok((on_device(&storage).expect("it lies with its inputs").try_clone(layout)?, layout.shape().clone()))
    }
}

impl<F: Fn([&Tensor; 3], &Tensor, &Tensor) -> Result<Gradients>> CustomOp3 for Precomputed<F> {
    fn name(&self) -> &'static str {
        "precomputed"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        self.take(|storage| if let Storage::Cpu(storage) = storage { Some(storage) } else { None })
    }

    fn cuda_fwd(
        &self,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        self.take(|storage| if let Storage::Cuda(storage) = storage { Some(storage) } else { None })
    }

    fn metal_fwd(
        &self,
        _: &MetalStorage,
        _: &Layout,
        _: &MetalStorage,
        _: &Layout,
        _: &MetalStorage,
        _: &Layout,
    ) -> Result<(MetalStorage, Shape)> {
        self.take(|storage| if let Storage::Metal(storage) = storage { Some(storage) } else { None })
    }

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        c: &Tensor,
        output: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        Ok((self.backward)([&a.detach(), &b.detach(), &c.detach()], &output.detach(), &gradient.contiguous()?)?.into())
    }
}

/// Puts an output into the graph. `backward` is given the inputs, the output and its gradient.
pub fn node(
    [a, b, c]: [&Tensor; 3],
    output: Tensor,
    backward: impl Fn([&Tensor; 3], &Tensor, &Tensor) -> Result<Gradients> + Send + Sync + 'static,
) -> Result<Tensor> {
    match a.track_op() || b.track_op() || c.track_op() {
        true => a.apply_op3(b, c, Precomputed { output: Mutex::new(Some(output)), backward }),
        false => Ok(output),
    }
}

/// For each row, the sum of the products of two tensors.
fn row_dots(one: &Tensor, other: &Tensor) -> Result<Tensor> {
    (one * other)?.sum_keepdim(D::Minus1)
}

/// The mean loss of the rows.
pub fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    let (probabilities, targets) = (ops::softmax_last_dim(&logits.detach())?, targets.unsqueeze(1)?);
    let right = probabilities.gather(&targets, 1)?;
    node([logits; 3], right.maximum(f32::MIN_POSITIVE)?.log()?.mean_all()?.neg()?, move |_, _, gradient| {
        let errors = probabilities.scatter(&targets, &(&right - 1.0)?, 1)?;
        Ok([Some((errors * (f64::from(gradient.to_scalar::<f32>()?) / targets.elem_count() as f64))?), None, None])
    })
}

pub struct Differentiable;

impl FusedOps for Differentiable {
    /// The norm weights are frozen.
    fn rms_norm(&self, rows: &Tensor, norm_weights: &Tensor, epsilon: f32) -> Result<Tensor> {
        let output = Inference.rms_norm(&rows.detach(), norm_weights, epsilon)?;
        node([rows, norm_weights, norm_weights], output, move |[rows, norm_weights, _], _, gradient| {
            let width = norm_weights.elem_count() as f64;
            let mean_square = row_dots(rows, rows)?.affine(1.0 / width, epsilon.into())?;
            let gradient = gradient.broadcast_mul(norm_weights)?;
            let along = (row_dots(&gradient, rows)? / (&mean_square * width)?)?;
            Ok([Some((gradient - rows.broadcast_mul(&along)?)?.broadcast_div(&mean_square.sqrt()?)?), None, None])
        })
    }

    /// The gradient of a rotation is the gradient rotated back.
    fn rope(&self, heads: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
        node([heads, cos, sin], Inference.rope(&heads.detach(), cos, sin)?, |[_, cos, sin], _, gradient| {
            Ok([Some(Inference.rope(gradient, cos, &sin.neg()?)?), None, None])
        })
    }

    fn attention(&self, inputs @ [queries, keys, values]: [&Tensor; 3], score: Score) -> Result<Tensor> {
        let weights = ops::softmax_last_dim(&score(&queries.detach(), &keys.detach())?)?;
        node(inputs, weights.matmul(&values.detach())?, move |[queries, keys, values], output, gradient| {
            let of_scores = (gradient.matmul(&values.t()?)?.broadcast_sub(&row_dots(gradient, output)?)? * &weights)?;
            Ok([
                Some(of_scores.matmul(keys)?),
                Some(of_scores.t()?.matmul(queries)?),
                Some(weights.t()?.matmul(gradient)?),
            ])
        })
    }
}
