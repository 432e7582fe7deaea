//! Results as CSV: a row for each document, and a column for each field.

use super::outline::Outline;
use super::row::Columns;
use crate::json::{Path, name_of, parse_value, plain};
use crate::record::Record;
use serde_json::Value;

const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// A spreadsheet that expects one of these between cells ignores our quotation marks, and splits there.
const OTHER_SEPARATORS: [char; 4] = [';', '\t', '\n', '\r'];
const OWN_COLUMNS: [&str; 4] = ["id", "ok", "error", "warnings"];

struct Column {
    name: String,
    pointer: String,
    /// If `pointer` leads to a list, the place in each of its items.
    in_items: Option<String>,
}

pub struct Sheet {
    columns: Vec<Column>,
    carried: Vec<String>,
    with_text: bool,
}

fn add_columns(outline: &Outline, path: Path, list: Option<&Path>, name: String, columns: &mut Vec<Column>) {
    match outline {
        Outline::Record { fields, .. } => {
            for (key, _, field) in fields {
                add_columns(field, path.key(key), list, format!("{name}.{key}"), columns);
            }
        }
        Outline::List { item } if list.is_none() => add_columns(item, Path::default(), Some(&path), name, columns),
        _ => columns.push(Column {
            name,
            pointer: list.unwrap_or(&path).pointer(),
            in_items: list.map(|_| path.pointer()),
        }),
    }
}

pub fn is_sheet(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv"))
}

impl Sheet {
    pub fn new(outline: &Outline, Columns { carried, with_text }: &Columns) -> Self {
        let mut columns = Vec::new();
        add_columns(outline, Path::default(), None, "value".into(), &mut columns);
        Self { columns, carried: carried.clone(), with_text: *with_text }
    }

    /// Starts with the byte-order mark, without which Excel misreads UTF-8.
    pub fn header(&self) -> String {
        let own = OWN_COLUMNS.into_iter().chain(self.with_text.then_some("text"));
        let mut taken: Vec<_> = own.clone().collect();
        let mut names: Vec<_> = own.map(str::to_owned).collect();
        let carried: Vec<_> = self.carried.iter().map(|name| format!("input.{name}")).collect();
        // A column goes without its `value.` or `input.` where that leaves no doubt.
        let short = self.columns.iter().map(|column| &column.name).chain(&carried).map(|name| {
            let short = name.split_once('.').map(|(_, short)| short).filter(|short| !taken.contains(short));
            taken.extend(short);
            short.unwrap_or(name).to_owned()
        });
        names.splice(2..2, short);
        format!("\u{feff}{}", line(names))
    }

    pub fn row(&self, record: &Record) -> String {
        let (fields, undeclared) = self.fields(record);
        let carried = self.carried.iter().map(|name| record.input.get(name).map(plain).unwrap_or_default());
        let warnings = (record.warnings.iter().cloned())
            .chain(undeclared)
            .chain(record.retried_with.iter().map(|model| format!("retried with {model}")));
        let mut cells = vec![plain(&record.id), record.is_ok().to_string()];
        cells.extend(fields.into_iter().chain(carried));
        cells.extend([error_cell(record), warnings.collect::<Vec<_>>().join("\n")]);
        cells.extend(self.with_text.then(|| record.text.clone().unwrap_or_default()));
        line(cells)
    }

    /// A cell for each field, and a sentence on each value that has no column.
    pub fn fields(&self, record: &Record) -> (Vec<String>, Vec<String>) {
        let (mut value, mut cells) = (record.whole_value().unwrap_or_default(), Vec::new());
        let take =
            |value: &mut Value, pointer: &str| plain(&value.pointer_mut(pointer).map(Value::take).unwrap_or_default());
        for Column { pointer, in_items, .. } in &self.columns {
            cells.push(match (in_items, value.pointer_mut(pointer)) {
                // An item to a line, so that the columns of one list stay level.
                (Some(inner), Some(Value::Array(items))) => items
                    .iter_mut()
                    .map(|item| take(item, inner).replace(['\r', '\n'], " "))
                    .collect::<Vec<_>>()
                    .join("\n"),
                _ => take(&mut value, pointer),
            });
        }
        let undeclared = Path::leaves(&value).into_iter().filter(|(_, leaf)| !leaf.is_null());
        (cells, undeclared.map(|(path, leaf)| format!("{path}: {leaf} has no column")).collect())
    }
}

pub fn error_cell(record: &Record) -> String {
    record.error.as_ref().map(|error| format!("{}: {}", name_of(error.reason), error.detail)).unwrap_or_default()
}

fn could_run(text: &str) -> bool {
    text.trim_start().trim_start_matches('"').starts_with(FORMULA_STARTS)
}

fn is_number(text: &str) -> bool {
    parse_value(text).is_ok_and(|value| value.is_number())
}

/// Puts an apostrophe, which marks a cell as text, wherever a spreadsheet could see a formula begin.
fn disarmed(cell: &str) -> String {
    if cell.lines().all(|line| line.is_empty() || is_number(line)) {
        return cell.to_owned();
    }
    let mut safe = String::new();
    for piece in cell.split_inclusive(OTHER_SEPARATORS) {
        let is_dangerous = if safe.is_empty() {
            could_run(cell) || cell.starts_with(['\t', '\r'])
        } else {
            could_run(piece) && !is_number(piece.trim_end_matches(OTHER_SEPARATORS))
        };
        safe.extend(is_dangerous.then_some('\''));
        safe += piece;
    }
    safe
}

/// The csv crate cannot be told to quote a cell for a separator that it does not use.
fn line(cells: Vec<String>) -> String {
    let quoted = |cell: String| {
        let cell = disarmed(&cell);
        let needs_quotes = cell.contains(OTHER_SEPARATORS) || cell.contains([',', '"']);
        if needs_quotes { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
    };
    cells.into_iter().map(quoted).collect::<Vec<_>>().join(",") + "\n"
}
