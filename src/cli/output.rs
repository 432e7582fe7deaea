//! The flags that name an output, and which of them gets past each refusal.

use formwork::batch::BatchError;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Write the results to this file
    #[arg(short = 'o', long = "output", value_name = "OUT")]
    pub path: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    pub overwrite: bool,
}

pub fn with_advice(error: BatchError) -> anyhow::Error {
    let advice = match error {
        BatchError::Io(error) => return error.into(),
        BatchError::Exists(_) => "pass --overwrite to replace it",
        BatchError::Edited(_) => {
            "to keep the edits, rename it, and --update will write it anew from the stored results"
        }
        BatchError::OtherSchema(_) => "choose another output, or pass --overwrite to start again",
        BatchError::OtherMethod(_) => {
            "choose another output, or pass --overwrite to start again, or --retry-failed to redo only its failures"
        }
        BatchError::OtherColumns(_) => "give the same --carry and --with-text, or pass --update to rewrite it",
        BatchError::UnknownState(_) => "upgrade formwork, or pass --overwrite to start again",
        BatchError::Changed { .. } => {
            "rename it to give it a row of its own, or pass --update to rewrite the output for just today's inputs"
        }
        BatchError::Missing { .. } => "give the job its inputs, or pass --update to drop the rows of the others",
        _ => return error.into(),
    };
    anyhow::anyhow!("{error}; {advice}")
}
