//! Steering while the model writes: biases on its tokens, and an early stop.

pub mod cursor;
pub mod early_stop;
pub mod field_stats;
mod rating;
mod span_prior;
pub mod steering;
#[cfg(test)]
mod tests;
pub mod weights;
