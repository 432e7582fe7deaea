//! From documents to valid values or typed failures.
//!
//! The files here are the loop. They use `long/`, which uses `check/`, which uses `guide/`.

mod attempts;
mod check;
mod document_run;
mod example;
mod extractor;
mod guide;
mod long;
mod options;
mod outcome;
mod prompt;
mod reply_spec;
mod runner;
mod task;
mod typed;

#[cfg(feature = "model")]
pub(crate) use document_run::DocumentRun;
pub use example::Example;
pub use extractor::Extractor;
pub use options::{Options, TaskError};
pub use outcome::{Extraction, Failure, Outcome, Reason, RejectedReply};
#[cfg(feature = "model")]
pub(crate) use prompt::solved_turns;
pub use runner::Clock;
#[cfg(feature = "model")]
pub(crate) use runner::Runner;
pub use task::Task;
pub use typed::Typed;
