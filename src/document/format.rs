//! The kinds of file that are read.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// The whole input is one document
    Text,
    Jsonl,
    Csv,
    Tsv,
    Pdf,
    Docx,
    Html,
    Eml,
}

impl Format {
    /// By the ending of a name.
    pub fn of(path: &Path) -> Self {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "jsonl" | "ndjson" => Self::Jsonl,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "pdf" => Self::Pdf,
            "docx" => Self::Docx,
            "html" | "htm" | "xhtml" => Self::Html,
            "eml" => Self::Eml,
            _ => Self::Text,
        }
    }

    /// Whether each line or row is a document.
    pub fn has_rows(self) -> bool {
        matches!(self, Self::Jsonl | Self::Csv | Self::Tsv)
    }
}
