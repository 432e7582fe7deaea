//! Why a batch cannot run or go on.

use std::path::PathBuf;

/// None of these loses anything: what was there is as it was, and finished results are stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BatchError {
    #[error("{0} exists")]
    Exists(PathBuf),
    #[error("{0} has been edited")]
    Edited(PathBuf),
    #[error("{0} was made with a different schema or rules")]
    OtherSchema(PathBuf),
    #[error("{0} was made with a different model, examples or limits")]
    OtherMethod(PathBuf),
    #[error("{0} was written with other columns")]
    OtherColumns(PathBuf),
    #[error("{0} is damaged, or is a state that this version cannot read")]
    UnknownState(PathBuf),
    /// `id` is the first of `count` such documents.
    #[error("{id} has changed since its result was written{}", and_others(*count))]
    Changed { id: String, count: usize },
    #[error("{id} has a result, and is not among the inputs{}", and_others(*count))]
    Missing { id: String, count: usize },
    /// Also what a callback returned.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Other(String),
}

fn and_others(count: usize) -> String {
    if count > 1 { format!(", like {} more", count - 1) } else { String::new() }
}

impl From<anyhow::Error> for BatchError {
    fn from(error: anyhow::Error) -> Self {
        if error.chain().count() > 1 {
            return Self::Other(format!("{error:#}"));
        }
        let typed = error.downcast().or_else(|error| error.downcast().map(Self::Io));
        typed.unwrap_or_else(|error| Self::Other(error.to_string()))
    }
}
