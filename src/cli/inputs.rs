//! The flags that name inputs, and the small files that other flags name.

use anyhow::{Context, Result};
use formwork::document::{Format, Inputs, MAX_DOCUMENT_BYTES};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct InputArgs {
    /// Files, folders, or - for standard input, which is the default
    #[arg(value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    /// How to read the inputs, whatever their names end in
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Format>,
}

impl InputArgs {
    pub fn named(&self) -> Inputs {
        Inputs { paths: self.paths.clone(), format: self.input_format }
    }

    pub fn or_standard_input(&self) -> Inputs {
        if self.paths.is_empty() { Inputs { paths: vec!["-".into()], ..self.named() } } else { self.named() }
    }
}

/// An id as it is compared. A table's ids are strings even where another file has them as numbers.
pub fn id_text(id: &serde_json::Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}

/// The rows of a JSONL text, each with its place.
pub fn json_rows(name: &str, text: &str) -> impl Iterator<Item = Result<(String, serde_json::Value)>> {
    formwork::json_rows(text).map(move |(number, row)| {
        let place = format!("{name}:{number}");
        row.map_err(|cause| anyhow::anyhow!("{place}: {cause}")).map(|row| (place, row))
    })
}

/// A file that an option names. It is read once, since it may be a pipe.
#[derive(Clone)]
pub struct NamedText {
    pub name: String,
    pub text: String,
}

pub fn named_text(name: &str) -> Result<NamedText, String> {
    Ok(NamedText { name: name.into(), text: read_file(name.as_ref()).map_err(|error| format!("{error:#}"))? })
}

pub fn read_file(path: &Path) -> Result<String> {
    let text = std::fs::File::open(path).and_then(|file| formwork::read_text(file, MAX_DOCUMENT_BYTES));
    text.with_context(|| format!("cannot read {}", path.display()))
}
