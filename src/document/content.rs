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
    /// It does not follow the word before it on the page. A wrapped cell is one line of the text, and several there.
    pub starts_line: bool,
    /// From 0 to 1, if OCR read it.
    pub confidence: Option<f32>,
}

/// A place on a page.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub page: usize,
    /// Left, top, right and bottom, as shares of the page as it is shown, to four places.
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
    /// A page's header or footer, or a table's header, where it is repeated. Its first showing is not marked, so
    /// passing over these loses nothing.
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
    /// A part of a part is `outer/inner`.
    pub name: String,
    pub span: Range<usize>,
}

impl Document {
    /// Where a span of the text is seen: a box for each line that it touches. Only PDFs and pictures have any.
    pub fn regions(&self, span: Range<usize>) -> Vec<Region> {
        let mut regions: Vec<Region> = Vec::new();
        for word in self.words_in(span) {
            match regions.last_mut() {
                Some(last) if !word.starts_line => {
                    let ([left, top, right, bottom], next) = (last.bounds, word.region.bounds);
                    last.bounds = [left.min(next[0]), top.min(next[1]), right.max(next[2]), bottom.max(next[3])];
                }
                _ => regions.push(word.region),
            }
        }

        regions
    }

    /// OCR's confidence in the most doubtful word of a span, if OCR read any of it.
    pub fn confidence(&self, span: Range<usize>) -> Option<f32> {
        self.words_in(span).iter().filter_map(|word| word.confidence).reduce(f32::min)
    }

    /// The name of the innermost part in which a span starts, unless it starts in the file's own text.
    pub fn part(&self, span: Range<usize>) -> Option<&str> {
        let begun = &self.parts[..self.parts.partition_point(|part| part.span.start <= span.start)];
        begun.iter().rfind(|part| span.start < part.span.end).map(|part| &*part.name)
    }

    fn words_in(&self, span: Range<usize>) -> &[Word] {
        if span.is_empty() {
            return &[];
        }
        let rest = &self.words[self.words.partition_point(|word| word.span.end <= span.start)..];
        &rest[..rest.partition_point(|word| word.span.start < span.end)]
    }
}

impl From<String> for Document {
    /// A text whose shape is not known.
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}
