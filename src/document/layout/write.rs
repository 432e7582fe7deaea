//! Writes the pieces of each page as text, and notes where every word, block and cell went.

use super::direction::reorder;
use super::labels::LABEL_WORDS;
use super::lines::{Line, Phrase};
use super::table::{Grid, Row};
use super::{Piece, PlacedWord, Sheet};
use crate::document::{Block, BlockKind, Document, Page, Region, Table, Word};
use std::ops::Range;

/// Phrases that are further apart than this have a tab between them.
const TAB_GAP: f32 = 1.0;

pub fn document(sheets: &[Sheet]) -> Document {
    let mut document = Document::default();
    for sheet in sheets {
        let start = document.start_paragraph();
        let mut writer = Writer { sheet, last: None };
        for piece in &sheet.pieces {
            match piece {
                Piece::Text(lines) => writer.text(lines, &mut document),
                Piece::Table(grid) => writer.table(grid, &mut document),
            }
        }
        document.pages.push(Page { number: sheet.page.number, span: start..document.text.len() });
    }
    document
}

struct Writer<'s, 'a> {
    sheet: &'s Sheet<'a>,
    /// The last word that was written, and its page.
    last: Option<(&'a PlacedWord, usize)>,
}

impl<'a> Writer<'_, 'a> {
    fn text(&mut self, lines: &[Line<'a>], document: &mut Document) {
        for block in lines.chunk_by(|a, b| a.is_furniture == b.is_furniture) {
            let start = document.start_line();
            for line in block {
                document.start_line();
                self.line(line, document);
            }
            let kind = if block[0].is_furniture { BlockKind::Furniture } else { BlockKind::Text };
            document.blocks.push(Block { span: start..document.text.len(), kind });
        }
    }

    fn line(&mut self, line: &Line<'a>, document: &mut Document) {
        for (index, phrase) in line.phrases.iter().enumerate() {
            if let Some(last) = line.phrases[..index].last() {
                let (from, to, em) = (last.bounds.right, phrase.bounds.left, phrase.size.max(last.size));
                let is_ruled = self.sheet.rules.upright_between(from - 0.2 * em, to + 0.2 * em, phrase.level).is_some();
                let is_apart = to - from > TAB_GAP * em || is_ruled || !last.values.is_empty();
                document.text.push(if is_apart { '\t' } else { ' ' });
            }
            self.labelled(phrase, document);
        }
    }

    fn labelled(&mut self, phrase: &Phrase<'a>, document: &mut Document) {
        self.phrase(phrase, document);
        let mut last = phrase;
        for value in &phrase.values {
            let is_beside = (value.level - last.level).abs() < 0.5 * value.size;
            let wraps = last.words.len() > LABEL_WORDS;
            document.text.push(if last.ends_with_colon() || is_beside || wraps { ' ' } else { '\t' });
            self.phrase(value, document);
            last = value;
        }
    }

    fn table(&mut self, grid: &Grid<'a>, document: &mut Document) {
        let mut start = document.start_line();
        let header = self.rows(&grid.header, document);
        if !grid.continues {
            document.tables.push(Table { header_rows: header.len(), rows: header });
        } else if !header.is_empty() {
            document.blocks.push(Block { span: start..document.text.len(), kind: BlockKind::Furniture });
            start = document.start_line();
        }
        let rows = self.rows(&grid.rows, document);
        document.tables[grid.number].rows.extend(rows);
        document.blocks.push(Block { span: start..document.text.len(), kind: BlockKind::Table });
    }

    fn rows(&mut self, rows: &[Row<'a>], document: &mut Document) -> Vec<Vec<Range<usize>>> {
        let mut cell = |document: &mut Document, phrases: &[Phrase<'a>]| {
            for (index, phrase) in phrases.iter().flat_map(Phrase::with_values).enumerate() {
                if index > 0 {
                    document.text.push(' ');
                }
                self.phrase(phrase, document);
            }
        };
        rows.iter().map(|row| document.push_row(row, &mut cell)).collect()
    }

    fn phrase(&mut self, phrase: &Phrase<'a>, document: &mut Document) {
        let mut words = phrase.words.clone();
        reorder(&mut words, self.sheet.direction, |word| &word.text);
        for (index, word) in words.into_iter().enumerate() {
            if index > 0 {
                document.text.push(' ');
            }
            let follows = |(last, page): (&PlacedWord, usize)| {
                let is_level = (last.bounds.level() - word.bounds.level()).abs() < 0.5 * phrase.size;
                page == phrase.page && last.turn == word.turn && is_level
            };
            let starts_line = index == 0 && !self.last.is_some_and(follows);
            let span = document.text.len()..document.text.len() + word.text.len();
            let region = Region {
                page: phrase.page,
                bounds: word.shown.map(|share| (share.clamp(0.0, 1.0) * 1e4).round() / 1e4),
            };
            document.text += &word.text;
            document.words.push(Word { span, region, starts_line, confidence: word.confidence });
            self.last = Some((word, phrase.page));
        }
    }
}
