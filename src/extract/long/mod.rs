//! Long documents: cutting one into pieces, asking again for what they missed, and merging their values.

pub mod merge;
pub mod pieces;
pub mod retrieval;
