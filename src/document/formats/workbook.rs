//! The cells of a spreadsheet or a CSV file, and the one document that they make.

use super::flow::Flow;
use super::grid::{could_be_header, filled, is_figure};
use crate::document::Document;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// Rows times columns, since a table has a span for every cell, be it empty.
const MAX_CELLS: usize = 20_000_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Sheet {
    pub name: String,
    /// The rows that have text, each with its number from 1.
    pub rows: Vec<(u64, Vec<String>)>,
    /// Text outside the cells: boxes, comments, and the header and footer of its pages.
    pub notes: Vec<String>,
}

impl Sheet {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Rows are added from the top down.
    pub fn push(&mut self, number: u64, mut cells: Vec<String>) {
        cells.truncate(cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1));
        if !cells.is_empty() {
            self.rows.push((number, cells));
        }
    }

    /// Repeats a cell that is merged with those below it, down to the row numbered `last`.
    pub fn fill_down(&mut self, first: u64, last: u64, column: usize) {
        let Ok(at) = self.rows.binary_search_by_key(&first, |(number, _)| *number) else { return };
        let Some(text) = self.rows[at].1.get(column).cloned() else { return };
        for (_, cells) in self.rows[at + 1..].iter_mut().take_while(|(number, _)| *number <= last) {
            cells.resize(cells.len().max(column + 1), String::new());
            cells[column].clone_from(&text);
        }
    }

    /// Whether a row is the header of a new table, given the most cells in a row of the table that it would end.
    fn starts_table(&self, at: usize, widest: usize, has_header: bool) -> bool {
        let ((number, row), Some((_, next))) = (&self.rows[at], self.rows.get(at + 1)) else { return false };
        if !could_be_header(row) || 3 * filled(row) < 2 * filled(next) {
            return false;
        }
        let follows_gap = at > 0 && self.rows[at - 1].0 + 1 < *number;
        let heads_figures = next.iter().any(|cell| is_figure(cell)) && filled(row) >= filled(next);
        // A header that is wider than all above it also ends a block of labels and values.
        (filled(row) > widest && (!has_header || heads_figures)) || (follows_gap && heads_figures)
    }

    /// A sheet may hold a title, a block of labels and values, and several tables.
    fn write(self, flow: &mut Flow) {
        let (mut starts, mut widest, mut has_header) = (Vec::new(), 0, false);
        for at in 0..self.rows.len() {
            starts.push(self.starts_table(at, widest, has_header));
            has_header |= starts[at];
            widest = filled(&self.rows[at].1).max(if starts[at] { 0 } else { widest });
        }
        let (mut block, mut has_header): (Vec<Vec<String>>, _) = (Vec::new(), false);
        for ((_, row), starts_table) in self.rows.into_iter().zip(starts) {
            // Exports that were joined repeat their header.
            if has_header && block.first() == Some(&row) {
                continue;
            }
            if starts_table {
                write_block(std::mem::take(&mut block), has_header, flow);
                has_header = true;
            }
            block.push(row);
        }
        write_block(block, has_header, flow);
        for note in self.notes {
            flow.paragraph(&note);
        }
    }
}

fn write_block(rows: Vec<Vec<String>>, has_header: bool, flow: &mut Flow) {
    let title_rows = rows.iter().take_while(|row| filled(row) == 1).count();
    let mut rows = rows.into_iter();
    for row in rows.by_ref().take(title_rows) {
        flow.paragraph(row.concat().trim());
    }
    flow.table(rows.collect(), usize::from(has_header), Vec::new());
}

/// Where there are several sheets, each is a part that has its name.
pub fn document(sheets: Vec<Sheet>) -> Result<Document> {
    let size = |sheet: &Sheet| sheet.rows.len() * sheet.rows.iter().map(|(_, row)| row.len()).max().unwrap_or(0);
    ensure!(
        sheets.iter().map(size).sum::<usize>() <= MAX_CELLS,
        "it has more than {} million cells, the limit for one document; set the text field to read it row by row",
        MAX_CELLS / 1_000_000
    );
    let (mut whole, are_several) = (Document::default(), sheets.len() > 1);
    for sheet in sheets {
        let (name, mut flow) = (sheet.name.clone(), Flow::default());
        if are_several {
            flow.paragraph(&name);
        }
        sheet.write(&mut flow);
        if !are_several {
            return Ok(flow.into_document());
        }
        whole.push_part(name, flow.into_document());
    }
    Ok(whole)
}

/// A date, or a date and time, that is given as `2026-03-04T09:30:00`, less what is only zeros.
pub fn short_date(iso: &str) -> String {
    let (date, time) = iso.split_once(['T', ' ']).unwrap_or((iso, "00:00"));
    let time = time.split('.').next().unwrap_or(time);
    match time.strip_suffix(":00").filter(|_| time.len() > 5).unwrap_or(time) {
        "00:00" => date.to_owned(),
        time => format!("{date} {time}"),
    }
}
