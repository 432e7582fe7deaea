//! Tells the lines of a table's header, and makes rows of them.

use super::columns::Columns;
use super::{Row, rows};
use crate::document::layout::lines::{Line, Phrase};
use crate::document::layout::{Rect, Rules};
use std::ops::Range;

/// The most space between the lines of a header.
pub const HEADER_PITCH: f32 = 1.5;
const MAX_LINES: usize = 5;

pub struct Header<'a> {
    /// Its place among the page's lines.
    pub span: Range<usize>,
    lines: Vec<Line<'a>>,
    fullest: usize,
}

pub fn is_header(line: &Line) -> bool {
    let count = |is: fn(&Phrase) -> bool| line.phrases.iter().filter(|phrase| is(phrase)).count();
    let is_year = |phrase: &Phrase| {
        phrase.digits == 4 && phrase.words.iter().any(|word| matches!(word.text.parse(), Ok(1900..2100_u32)))
    };
    let (all, figures, colons) =
        (line.phrases.len(), count(|each| each.is_figure() || each.digits > 3), count(|each| each.ends_with_colon()));
    // A wide table may have a column for each day or size.
    let has_few_figures = figures == count(is_year) || (all - figures >= 5 && 2 * figures < all);
    has_few_figures && count(|each| each.is_amount() || each.words.len() > 8) == 0 && (colons == 0 || colons == all)
}

impl<'a> Header<'a> {
    /// The header whose fullest line is `lines[at]`.
    pub fn around(lines: &[Line<'a>], at: usize, rules: &Rules) -> Option<Self> {
        let columns = Columns::of_header(&lines[at..=at], 0);
        let is_ruled_off =
            |index: usize| lines.get(index).is_some_and(|line| line.is_ruled_off(&lines[index - 1], rules));
        let is_close = |index: usize| lines[index].pitch(&lines[index - 1]) <= HEADER_PITCH && !is_ruled_off(index);
        let belongs = |index: usize| {
            let (line, (cells, spans)) = (&lines[index], columns.place(&lines[index]));
            // A lone phrase in the first two columns is more likely a title, or the start of a row.
            let is_inside = cells.iter().skip(2).any(|cell| !cell.is_empty()) && line.phrases[0].words.len() <= 3;
            let is_last = index > at && is_ruled_off(index + 1) && !spans;
            is_header(line) && (line.phrases.len() > 1 || is_inside || is_last)
        };
        let below = (at + 1..lines.len()).take(MAX_LINES).take_while(|&index| is_close(index) && belongs(index));
        let above = (0..at).rev().take(MAX_LINES).take_while(|&index| is_close(index + 1) && belongs(index));
        let mut span = at - above.count()..at + 1 + below.count();
        let (width, lower) = (lines[at].phrases.len(), &lines[at + 1..span.end]);
        if lower.iter().any(|line| line.phrases.len() > width) {
            return None;
        }
        // Several lines of words that fill every column are rows.
        if lower.len() > 1 && lower.iter().all(|line| line.phrases.len() == width) {
            span.end = at + 1;
        }
        let first_rows = &lines[span.end..lines.len().min(span.end + MAX_LINES)];
        let lines = lines[span.clone()].iter().map(|line| part_headings(line, first_rows)).collect();
        Some(Self { fullest: at - span.start, span, lines })
    }

    pub fn columns(&self) -> Columns {
        Columns::of_header(&self.lines, self.fullest)
    }

    /// One row, unless a heading spans several columns.
    pub fn rows(&self, columns: &Columns) -> Vec<Row<'a>> {
        let (mut header, mut is_open) = (Vec::<Row>::new(), false);
        for (index, line) in self.lines.iter().enumerate() {
            let (row, spans) = columns.place(line);
            let is_group = spans && index != self.fullest;
            match header.last_mut() {
                Some(last) if is_open && !is_group => rows::append(last, row),
                _ => header.push(row),
            }
            is_open = !is_group;
        }
        header
    }
}

/// Headings that are only a blank apart are told by the cells below them, with which they are in line.
fn part_headings<'a>(header: &Line<'a>, rows: &[Line]) -> Line<'a> {
    let mut headings = Vec::new();
    for phrase in &header.phrases {
        let is_boundary = |before: &Rect, after: &Rect| {
            let is_near = |a: f32, b: f32| (a - b).abs() < 0.4 * phrase.size;
            // The cells may be as near each other as the headings, and then both must be in line.
            let mut neighbours = rows.iter().flat_map(|row| &row.phrases).flat_map(|cell| cell.words.array_windows());
            neighbours.any(|[left, right]| {
                let is_figure = left.text.contains(char::is_numeric) && !left.text.contains(char::is_alphabetic);
                let is_wide = right.bounds.left - left.bounds.right > 0.62 * phrase.size;
                is_figure
                    && is_wide
                    && is_near(left.bounds.right, before.right)
                    && is_near(right.bounds.left, after.left)
            }) || rows.iter().flat_map(|row| row.phrases.array_windows()).any(|[left, right]| {
                let are_below = left.bounds.right > phrase.bounds.left && right.bounds.left < phrase.bounds.right;
                let is_between = left.bounds.right < after.left && right.bounds.left > before.right;
                let is_aligned = is_near(left.bounds.right, before.right)
                    || (is_near(right.bounds.left, after.left) && !right.is_figure());
                are_below && is_between && is_aligned && left.digits > 0 && (left.is_figure() || right.is_figure())
            })
        };
        let parts = phrase.words.chunk_by(|a, b| !is_boundary(&a.bounds, &b.bounds));
        headings.extend(parts.map(|words| Phrase::new(phrase.page, words.into())));
    }
    Line::new(headings)
}
