//! Builds a [`Document`] piece by piece, for the readers of formats that state their own structure.

use super::{Block, BlockKind, Document, Part, Table};
use std::ops::Range;

impl Document {
    /// Adds a paragraph, or several, on a line of its own. Blank text adds nothing.
    pub fn push_text(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let start = self.start_line();
        self.text += text.trim_end().trim_start_matches(['\r', '\n']);
        self.blocks.push(Block { span: start..self.text.len(), kind: BlockKind::Text });
    }

    /// Adds a table, of which the first `header_rows` rows are the header.
    ///
    /// Short rows are filled up, and rows and columns with no text are left out. Within a cell, blanks and line
    /// breaks become one space.
    pub fn push_table(&mut self, rows: &[Vec<String>], header_rows: usize) {
        let has_text = |cell: &String| !cell.trim().is_empty();
        let mut columns: Vec<usize> =
            rows.iter().flat_map(|row| (0..row.len()).filter(|&column| has_text(&row[column]))).collect();
        columns.sort_unstable();
        columns.dedup();
        if columns.is_empty() {
            return;
        }
        let start = self.start_line();
        let mut table = Table { header_rows: 0, rows: Vec::new() };
        for (index, row) in rows.iter().enumerate().filter(|(_, row)| row.iter().any(has_text)) {
            table.header_rows += usize::from(index < header_rows);
            let cells: Vec<Vec<&str>> = columns
                .iter()
                .map(|&column| row.get(column).map(|cell| cell.split_whitespace().collect()).unwrap_or_default())
                .collect();
            table.rows.push(self.push_row(&cells, |document, words| document.text += &words.join(" ")));
        }
        self.blocks.push(Block { span: start..self.text.len(), kind: BlockKind::Table });
        self.tables.push(table);
    }

    /// Adds an attachment or another inner file after a blank line. Its warnings are kept, and name it.
    pub fn push_part(&mut self, name: impl Into<String>, mut part: Document) {
        let name = name.into();
        for mut warning in part.warnings {
            warning.message = format!("{name}: {}", warning.message);
            self.warnings.push(warning);
        }
        if part.text.trim().is_empty() {
            return;
        }
        let start = self.start_paragraph();
        self.text += &part.text;
        let spans = (part.pages.iter_mut().map(|page| &mut page.span))
            .chain(part.words.iter_mut().map(|word| &mut word.span))
            .chain(part.blocks.iter_mut().map(|block| &mut block.span))
            .chain(part.tables.iter_mut().flat_map(|table| table.rows.iter_mut().flatten()))
            .chain(part.parts.iter_mut().map(|inner| &mut inner.span));
        for span in spans {
            *span = span.start + start..span.end + start;
        }
        self.pages.append(&mut part.pages);
        self.words.append(&mut part.words);
        self.blocks.append(&mut part.blocks);
        self.tables.append(&mut part.tables);
        self.parts.push(Part { name: name.clone(), span: start..self.text.len() });
        for inner in part.parts {
            self.parts.push(Part { name: format!("{name}/{}", inner.name), span: inner.span });
        }
    }

    /// Writes a row on a line of its own, and gives its cells' spans. Empty cells at its end get no tabs.
    pub(super) fn push_row<T>(
        &mut self,
        cells: &[Vec<T>],
        mut write: impl FnMut(&mut Self, &[T]),
    ) -> Vec<Range<usize>> {
        self.start_line();
        let written = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let mut spans = Vec::with_capacity(cells.len());
        for (column, cell) in cells.iter().enumerate() {
            if (1..written).contains(&column) {
                self.text.push('\t');
            }
            let start = self.text.len();
            write(self, cell);
            spans.push(start..self.text.len());
        }
        spans
    }

    /// Ends the last line, and gives the place where the next starts.
    pub(super) fn start_line(&mut self) -> usize {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text.len()
    }

    /// Leaves a blank line, and gives the place after it.
    pub(super) fn start_paragraph(&mut self) -> usize {
        if self.start_line() > 0 && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
        self.text.len()
    }
}
