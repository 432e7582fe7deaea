//! Work over many documents: jobs that extract and can be resumed, and validating and scoring in bulk.

mod error;
mod evaluation;
#[cfg(feature = "model")]
mod job;
mod output_file;
#[cfg(feature = "model")]
mod solved;
mod spec;
mod validation;

pub use error::BatchError;
pub use evaluation::{Evaluation, Miss};
pub use spec::{TaskSpec, TextFile};
pub use validation::{Validation, Verdicts};
#[cfg(feature = "model")]
pub use {
    job::{Event, FieldCount, Job, Mode, Outputs, Summary},
    solved::Solved,
};
