//! A table's columns, which its header starts and each row widens.

use super::Row;
use crate::document::layout::lines::{Line, Phrase};
use crate::document::layout::{Rect, Rules};
use std::borrow::Cow;
use std::ops::Range;

/// Edges within this distance are in line.
const ALIGNED: f32 = 0.5;

#[derive(Clone)]
pub struct Column {
    /// Around its header and its cells.
    pub bounds: Rect,
    /// Its latest cell, or else its header.
    last: Rect,
    pub has_header: bool,
    pub cells: usize,
    figures: usize,
    amounts: usize,
    /// Cells with neither letter nor digit, such as a currency sign.
    signs: usize,
}

impl Column {
    fn new(phrase: &Phrase, has_header: bool) -> Self {
        Self { bounds: phrase.bounds, last: phrase.bounds, has_header, cells: 0, figures: 0, amounts: 0, signs: 0 }
    }

    fn add(&mut self, phrase: &Phrase) {
        (self.bounds, self.last) = (self.bounds.union(&phrase.bounds), phrase.bounds);
        self.cells += 1;
        self.figures += usize::from(phrase.is_figure());
        self.amounts += usize::from(phrase.is_amount());
        self.signs += usize::from(phrase.letters + phrase.digits == 0);
    }

    fn absorb(&mut self, other: &Self) {
        self.bounds = self.bounds.union(&other.bounds);
        self.last = if other.cells > self.cells { other.last } else { self.last };
        self.has_header |= other.has_header;
        self.cells += other.cells;
        self.figures += other.figures;
        self.amounts += other.amounts;
        self.signs += other.signs;
    }

    pub fn has_figures(&self) -> bool {
        self.figures > 0 && 2 * self.figures >= self.cells - self.signs
    }

    /// Nearly all its cells are figures.
    pub fn is_numeric(&self) -> bool {
        self.figures > 0 && 5 * self.figures >= 4 * (self.cells - self.signs)
    }

    fn has_amounts(&self) -> bool {
        self.has_figures() && 2 * self.amounts >= self.figures
    }
}

/// How a line lies in the columns.
#[derive(Default)]
pub struct Fit {
    /// How many columns it has text in.
    pub filled: usize,
    /// Its phrases that lie in no column, that span several, and that are in line with their column's latest cell.
    pub stray: usize,
    pub spanning: usize,
    pub aligned: usize,
    /// Its figures that are in line in a column of figures, and its words in such columns.
    pub figures: usize,
    pub misplaced: usize,
}

impl Fit {
    /// Nothing spans columns, or a cell or two run over in a row that is otherwise in line.
    pub fn is_tidy(&self) -> bool {
        self.spanning == 0 || (2 * self.spanning <= self.figures && self.stray == 0 && self.aligned >= self.filled)
    }
}

#[derive(Clone, Default)]
pub struct Columns(pub Vec<Column>);

impl Columns {
    /// From the header's fullest line, and from headings that only its other lines have.
    pub fn of_header(header: &[Line], fullest: usize) -> Self {
        let mut columns: Vec<Column> = Vec::new();
        for phrase in &header[fullest].phrases {
            match columns.last_mut() {
                Some(last) if last.bounds.right > phrase.bounds.left + phrase.size => {
                    last.absorb(&Column::new(phrase, true))
                }
                _ => columns.push(Column::new(phrase, true)),
            }
        }
        let mut columns = Self(columns);
        for phrase in header.iter().flat_map(|line| &line.phrases) {
            let touched = columns.touched(phrase);
            if touched.is_empty() {
                columns.0.insert(touched.start, Column::new(phrase, true));
            }
        }
        columns
    }

    /// The columns that a phrase overlaps, or else the empty range where it would go.
    fn touched(&self, phrase: &Phrase) -> Range<usize> {
        let margin = (0.25 * phrase.size).min(phrase.bounds.width() / 3.0);
        let start = self.0.partition_point(|column| column.bounds.right <= phrase.bounds.left + margin);
        start..start + self.0[start..].partition_point(|column| column.bounds.left < phrase.bounds.right - margin)
    }

    /// Whether these are one column, of which a header and the cells so far showed different parts.
    fn are_one(&self, touched: Range<usize>) -> bool {
        let columns = &self.0[touched];
        let count = |is: fn(&Column) -> bool| columns.iter().filter(|column| is(column)).count();
        count(|column| column.has_header) == 1 && count(|column| column.cells > 1) <= 1
    }

    /// Parts a phrase where a word of it is in line with the next column, since full cells may nearly touch.
    fn parts<'a>(&self, phrase: &Phrase<'a>) -> Vec<Phrase<'a>> {
        let touched = self.touched(phrase);
        if touched.len() > 1 {
            let (first, next) = (&self.0[touched.start], &self.0[touched.start + 1]);
            for at in 1..phrase.words.len() {
                let (before, after) = (phrase.words[at - 1].bounds, phrase.words[at].bounds);
                if before.right > next.bounds.left + 0.25 * phrase.size
                    || after.left < first.bounds.right - 0.25 * phrase.size
                {
                    continue;
                }
                let [head, rest] =
                    [&phrase.words[..at], &phrase.words[at..]].map(|words| Phrase::new(phrase.page, words.into()));
                let is_near = |a: f32, b: f32| (a - b).abs() < ALIGNED * phrase.size;
                let starts_column = is_near(rest.bounds.left, next.last.left)
                    && (first.cells == 0 || head.is_figure() == first.has_figures());
                let ends_column = (rest.is_amount() || rest.letters == 0)
                    && next.has_figures()
                    && is_near(rest.bounds.right, next.last.right);
                if (starts_column && (head.is_figure() || rest.is_figure())) || ends_column {
                    return [vec![head], self.parts(&rest)].concat();
                }
            }
        }
        vec![phrase.clone()]
    }

    fn phrases<'l, 'a>(&self, line: &'l Line<'a>) -> Cow<'l, [Phrase<'a>]> {
        if line.phrases.iter().all(|phrase| self.touched(phrase).len() <= 1) {
            return Cow::Borrowed(&line.phrases);
        }
        line.phrases.iter().flat_map(|phrase| self.parts(phrase)).collect()
    }

    pub fn fit(&self, line: &Line) -> Fit {
        let (mut fit, mut last) = (Fit::default(), None);
        for phrase in self.phrases(line).iter() {
            let touched = self.touched(phrase);
            if touched.is_empty() {
                fit.stray += 1;
            } else if touched.len() > 1 && !self.are_one(touched.clone()) {
                fit.spanning += 1;
            } else {
                let column = &self.0[touched.start];
                let is_aligned = [column.last, column.bounds]
                    .iter()
                    .any(|known| known.aligns_with(&phrase.bounds, ALIGNED * phrase.size));
                fit.filled += usize::from(last.replace(touched.start) != Some(touched.start));
                fit.aligned += usize::from(is_aligned);
                fit.figures += usize::from(column.has_figures() && phrase.is_figure() && is_aligned);
                fit.misplaced += usize::from(column.has_figures() && !phrase.is_figure() && phrase.letters > 1);
            }
        }
        fit
    }

    pub fn add(&mut self, line: &Line) {
        for phrase in self.phrases(line).iter() {
            let touched = self.touched(phrase);
            if touched.is_empty() {
                self.0.insert(touched.start, Column::new(phrase, false));
            } else if touched.len() > 1 && !self.are_one(touched.clone()) {
                continue;
            }
            for _ in 1..touched.len() {
                self.merge(touched.start);
            }
            self.0[touched.start].add(phrase);
        }
    }

    fn merge(&mut self, left: usize) {
        let right = self.0.remove(left + 1);
        self.0[left].absorb(&right);
    }

    /// Gives each column that has no header to the one that it is part of. `level` is that of some row.
    pub fn settle(&mut self, rows: usize, rules: &Rules, level: f32) {
        let mut index = 0;
        while index < self.0.len() {
            match self.partner(index, rows, rules, level) {
                Some(partner) => {
                    index = index.min(partner);
                    self.merge(index);
                }
                None => index += 1,
            }
        }
    }

    fn partner(&self, index: usize, rows: usize, rules: &Rules, level: f32) -> Option<usize> {
        let column = &self.0[index];
        if column.has_header {
            return None;
        }
        let gap = |other: usize| {
            let (left, right) = (&self.0[other.min(index)].bounds, &self.0[other.max(index)].bounds);
            let is_ruled = rules.upright_between(left.right - 1.0, right.left + 1.0, level).is_some();
            (!is_ruled).then_some((other, right.left - left.right))
        };
        let before = index.checked_sub(1).and_then(gap);
        let after = if index + 1 < self.0.len() { gap(index + 1) } else { None };
        let nearest = |fits: &dyn Fn(&Column) -> bool| {
            let fitting = [before, after].into_iter().flatten().filter(|(other, _)| fits(&self.0[*other]));
            fitting.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(other, _)| other)
        };
        if column.signs == column.cells {
            return after.or(before).map(|(other, _)| other);
        }
        // A header need not stand right over its cells.
        if let Some(header) = nearest(&|other| other.has_header && 2 * other.cells <= column.cells && other.cells <= 2)
        {
            return Some(header);
        }
        // A wide blank within a text, or a total's label.
        let is_rare = 4 * column.cells <= rows;
        let (before, _) = before?;
        let goes_on = self.0[before].has_header && !self.0[before].has_figures() && !column.has_figures();
        (goes_on || (is_rare && !column.has_amounts())).then_some(before)
    }

    /// A line's phrases by column, and whether any spans several.
    pub fn place<'a>(&self, line: &Line<'a>) -> (Row<'a>, bool) {
        let (mut row, mut spans): (Row, _) = (vec![Vec::new(); self.0.len()], false);
        for phrase in self.phrases(line).iter() {
            let touched = self.touched(phrase);
            let overlap = |&index: &usize| {
                let column = self.0[index].bounds;
                column.right.min(phrase.bounds.right) - column.left.max(phrase.bounds.left)
            };
            let near = touched.start.saturating_sub(1)..self.0.len().min(touched.end + 1);
            let nearest = near.max_by(|a, b| overlap(a).total_cmp(&overlap(b))).unwrap_or(0);
            // Words that span columns belong to the first that holds words.
            let of_words = touched.clone().find(|&index| !phrase.is_figure() && !self.0[index].has_figures());
            spans |= touched.len() > 1;
            let earliest = row.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
            row[of_words.unwrap_or(nearest).max(earliest)].push(phrase.clone());
        }
        (row, spans)
    }
}
