//! SIMD matrix products and attention: the home of `unsafe`.
//!
//! Each loop is written once over [`simd::Simd`]. A row's result depends on that row alone, never
//! on how many rows or threads there are, because every sum runs in one fixed order.
#![allow(unsafe_code)]
// Tiles index several arrays of registers in step, and closures would lose the target features.
#![allow(clippy::needless_range_loop)]

mod activations;
mod attention;
mod matrix;
mod page;
mod pool;
mod product;
mod rows;
mod rowwise;
mod simd;
#[cfg(test)]
mod tests;

pub use attention::Queries;
pub use matrix::{BLOCK, Format, Matrix, PANEL, SharedBytes, WeightBlock};
pub use page::{Heads, PAGE_POSITIONS, Page};
pub use pool::Pool;
pub use rows::Rows;
pub use rowwise::Activation;
pub use simd::Kernel;

/// A kernel and the threads that run it.
pub struct Cpu {
    pub kernel: Kernel,
    pub pool: Pool,
}

impl Cpu {
    pub fn new(kernel: Kernel, threads: usize) -> Self {
        Self { kernel, pool: Pool::new(threads) }
    }
}
