//! What every reader gives: a text, and over it the pages, blocks and tables that it came from.

use crate::Warning;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Every span in it counts bytes of `text`, and every list is in the order of the text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Document {
    pub text: String,
    /// Only PDFs and pictures have pages and words.
    pub pages: Vec<Page>,
    pub words: Vec<Word>,
    pub blocks: Vec<Block>,
    pub tables: Vec<Table>,
    /// Attachments and other files within this one.
    pub parts: Vec<Part>,
    /// What the text leaves out.
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// From 1, within its part.
    pub number: usize,
    pub span: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Word {
    pub span: Range<usize>,
    pub region: Region,
    /// From 0 to 1, if OCR read it.
    pub confidence: Option<f32>,
}

/// A place on a page.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub page: usize,
    /// Left, top, right and bottom, as shares of the page as it is shown.
    #[serde(rename = "box")]
    pub bounds: [f32; 4],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub span: Range<usize>,
    pub kind: BlockKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BlockKind {
    Text,
    /// A table, or as much of one as lies on a page.
    Table,
    /// A header or footer that repeats from page to page.
    Furniture,
}

/// In the text, a row is one line with tabs between its cells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// How many of the rows are its header.
    pub header_rows: usize,
    /// Each has a span for every column. An empty cell's is empty.
    pub rows: Vec<Vec<Range<usize>>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub span: Range<usize>,
}

impl From<String> for Document {
    /// A text whose shape is not known.
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}
