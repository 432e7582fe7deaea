//! candle's fused operations. They have no backward pass, so training puts its own in their row.

use candle_core::{Result, Tensor};
use candle_nn::{ops, rotary_emb};

/// Multiplies queries by keys, and masks the scores.
pub type Score<'a> = &'a dyn Fn(&Tensor, &Tensor) -> Result<Tensor>;

pub trait FusedOps: Sync {
    fn rms_norm(&self, rows: &Tensor, norm_weights: &Tensor, epsilon: f32) -> Result<Tensor>;
    fn rope(&self, heads: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor>;
    fn attention(&self, queries_keys_values: [&Tensor; 3], score: Score) -> Result<Tensor>;
}

pub struct Inference;

impl FusedOps for Inference {
    fn rms_norm(&self, rows: &Tensor, norm_weights: &Tensor, epsilon: f32) -> Result<Tensor> {
        ops::rms_norm(rows, norm_weights, epsilon)
    }

    fn rope(&self, heads: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
        rotary_emb::rope_thd(heads, cos, sin)
    }

    fn attention(&self, [queries, keys, values]: [&Tensor; 3], score: Score) -> Result<Tensor> {
        ops::softmax_last_dim(&score(queries, keys)?)?.matmul(values)
    }
}
