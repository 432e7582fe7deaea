//! Files of many values: JSONL, or one JSON array.

use super::parse::{Dialect, parse_prefix};
use super::{parse, parse_value};
use serde_json::Value;

/// A value or what is wrong with it, after the number of its line.
type Row = (usize, Result<Value, String>);

/// A line may end in LF, CRLF or CR.
fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

/// The values of a JSONL text.
pub fn lines(text: &str) -> impl Iterator<Item = Row> {
    let row = |line| {
        parse_value(line).map_err(|cause| format!("it must be JSONL, with a whole JSON value on each line: {cause}"))
    };
    let filled = (1..).zip(split_lines(text)).filter(|(_, line)| !line.trim().is_empty());
    filled.map(move |(number, line)| (number, row(line)))
}

/// The records of a text that is JSONL or one JSON array. A record is never itself an array, so the start tells which.
pub fn rows(text: &str) -> Box<dyn Iterator<Item = Row> + '_> {
    if text.trim_start().starts_with('[') { Box::new(items(text).into_iter()) } else { Box::new(lines(text)) }
}

fn items(text: &str) -> Vec<Row> {
    let line_ends = |text: &str| split_lines(text).count() - 1;
    if let Err(error) = parse(text) {
        let line = 1 + line_ends(&text[..text.floor_char_boundary(error.at)]);
        return vec![(line, Err(format!("it must be JSONL, or one JSON array: {}", error.describe(text))))];
    }
    let (mut rows, mut line, mut counted) = (Vec::new(), 1, 0);
    let mut end = text.len() - text.trim_start().len() + "[".len();
    loop {
        let start = text.len() - text[end..].trim_start_matches([',', ' ', '\t', '\r', '\n']).len();
        // The text is valid, so only the closing bracket is no value.
        let Ok(item) = parse_prefix(text, start, Dialect::Strict) else { return rows };
        line += line_ends(&text[counted..start]);
        rows.push((line, Ok(item.root().value())));
        (counted, end) = (start, item.end());
    }
}
