//! The sheets of an OpenDocument spreadsheet, which stores each cell as it is shown.

use super::styles::Look;
use super::writer::{Writer, rows_of};
use crate::document::formats::workbook::{Sheet, short_date};
use crate::document::formats::xml::{attribute, children, number};
use anyhow::{Result, ensure};
use roxmltree::Node;

/// The size of the largest sheet, which repeats must keep to.
const MAX_COLUMNS: usize = 16_384;
const MAX_ROWS: usize = 1 << 24;

pub fn read<'a>(body: Node<'a, 'a>, writer: &mut Writer<'a>) -> Result<Vec<Sheet>> {
    let mut sheets = Vec::new();
    for table in children(body, "table") {
        if writer.styles.property(table, "table-properties", "display") == Some("false") {
            continue;
        }
        let (mut sheet, mut next, mut merged) =
            (Sheet::named(attribute(table, "name").unwrap_or_default()), 1, Vec::new());
        for row in rows_of(table) {
            let (mut cells, mut column) = (Vec::new(), 0);
            for cell in row.children().filter(Node::is_element) {
                let (text, start) = (text_of(cell, writer), column);
                column = MAX_COLUMNS.min(start + number(cell, "number-columns-repeated").unwrap_or(1).min(MAX_COLUMNS));
                if !text.is_empty() {
                    cells.resize(start, String::new());
                    cells.resize(column, text);
                }
                if let Some(rows @ 2..) = number(cell, "number-rows-spanned") {
                    merged.push((next, next + rows.min(MAX_ROWS) - 1, start));
                }
            }
            let end = next + number(row, "number-rows-repeated").unwrap_or(1).min(MAX_ROWS);
            if !cells.is_empty() {
                ensure!(end <= MAX_ROWS, "it has more rows than a sheet can have");
                for number in next..end {
                    sheet.push(number as u64, cells.clone());
                }
            }
            next = end;
        }
        for (first, last, column) in merged {
            sheet.fill_down(first as u64, last as u64, column);
        }
        let mut notes = std::mem::take(&mut writer.notes);
        for shapes in children(table, "shapes") {
            notes.append(writer.content(shapes, Look::default()));
        }
        sheet.notes.extend(notes.text().lines().map(str::to_owned));
        sheets.push(sheet);
    }
    Ok(sheets)
}

/// A date is written as it is for Excel's files.
fn text_of<'a>(cell: Node<'a, 'a>, writer: &mut Writer<'a>) -> String {
    if cell.tag_name().name() != "table-cell" {
        return String::new();
    }
    let look = writer.styles.look(cell, Look::default());
    let shown = writer.content(cell, look).text();
    let has_day =
        shown.split(|character: char| !character.is_numeric()).filter(|figure| !figure.is_empty()).count() > 1;
    match attribute(cell, "date-value") {
        Some(date) if shown.is_empty() || (has_day && !look.style.is_struck) => {
            short_date(if shown.contains(':') { date } else { date.split('T').next().unwrap_or(date) })
        }
        _ if shown.is_empty() => attribute(cell, "value").unwrap_or_default().to_owned(),
        _ => shown,
    }
}
