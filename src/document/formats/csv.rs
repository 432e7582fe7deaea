//! A CSV or TSV file as one sheet.

use super::workbook::Sheet;
use crate::document::Format;
use anyhow::Result;
use csv::StringRecord;
use std::io::Read;

/// The likeliest first.
pub fn usual_separators(format: Format) -> &'static [u8] {
    if format == Format::Tsv { b"\t,;|" } else { b",;\t|" }
}

pub fn reader<R: Read>(separator: u8, source: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(source)
}

/// A table in which no column holds documents. Its separator is the one that gives most cells in rows of one width.
pub fn read(text: &str, separators: &[u8]) -> Result<Sheet> {
    // Excel's own way to name the separator.
    let (separators, text) = match text.split_once('\n') {
        Some((first, rest)) if first.len() == 5 && first.starts_with("sep=") => (&first.as_bytes()[4..], rest),
        _ => (separators, text),
    };
    let score = |&&separator: &&u8| {
        let widths: Vec<_> =
            reader(separator, text.as_bytes()).into_byte_records().flatten().take(200).map(|row| row.len()).collect();
        let cells = |&width: &usize| (width - 1) * widths.iter().filter(|&&other| other == width).count();
        // A comma is also the decimal mark of many a table that has semicolons.
        (widths.iter().map(cells).max(), separator != b',')
    };
    let separator = separators.iter().max_by_key(score).copied().unwrap_or(b',');
    let (mut records, mut record, mut sheet) =
        (reader(separator, text.as_bytes()), StringRecord::new(), Sheet::default());
    let (mut start, mut number) = (0, 0);
    while records.read_record(&mut record)? {
        let raw = &text[std::mem::replace(&mut start, records.position().byte() as usize)..start];
        number += u64::from(raw.starts_with('\n'));
        let rows = if quotes_are_sound(raw.trim_start_matches('\n').as_bytes(), separator) {
            vec![record.iter().map(str::to_owned).collect()]
        } else {
            raw.lines().map(|line| line.split(char::from(separator)).map(str::to_owned).collect()).collect()
        };
        for cells in rows {
            number += 1;
            sheet.push(number, cells);
        }
    }
    Ok(sheet)
}

/// Whether each cell that opens with a quotation mark closes with one.
pub fn quotes_are_sound(row: &[u8], separator: u8) -> bool {
    let (mut bytes, mut at_cell_start) = (row.iter().copied().peekable(), true);
    while let Some(byte) = bytes.next() {
        if at_cell_start && byte == b'"' {
            loop {
                if !bytes.any(|byte| byte == b'"') {
                    return false;
                }
                if bytes.next_if_eq(&b'"').is_none() {
                    break;
                }
            }
            while bytes.next_if_eq(&b' ').is_some() {}
            if bytes.peek().is_some_and(|next| ![separator, b'\n'].contains(next)) {
                return false;
            }
        }
        at_cell_start = byte == separator;
    }
    true
}
