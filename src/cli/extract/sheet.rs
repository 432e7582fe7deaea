//! Results as CSV: a row for each document, and a column for each field.

use super::record::whole_value;
use anyhow::Result;
use formwork::{Outline, Path, json_line, parse_json};
use serde_json::Value;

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

impl Sheet {
    pub fn new(outline: &Outline, carried: &[String], with_text: bool) -> Self {
        let mut columns = Vec::new();
        add_columns(outline, Path::default(), None, "value".into(), &mut columns);
        Self { columns, carried: carried.to_vec(), with_text }
    }

    /// Starts with the byte-order mark, without which Excel misreads UTF-8.
    pub fn header(&self) -> Result<Vec<u8>> {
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
        Ok(["\u{feff}".as_bytes(), &row(names)?].concat())
    }

    pub fn row(&self, line: &Value) -> Result<Vec<u8>> {
        let mut value = whole_value(line).unwrap_or_default();
        let mut cells = vec![plain(&line["id"]), plain(&line["ok"])];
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
        cells.extend(self.carried.iter().map(|name| plain(&line["input"][name])));
        let error = line.get("error").map(|error| format!("{}: {}", plain(&error["reason"]), plain(&error["detail"])));
        let undeclared = Path::leaves(&value).into_iter().filter(|(_, leaf)| !leaf.is_null());
        let warnings = (line["warnings"].as_array().into_iter().flatten().map(plain))
            .chain(undeclared.map(|(path, leaf)| format!("{path}: {leaf} has no column")))
            .chain(line.get("retried_with").map(|model| format!("retried with {}", plain(model))));
        cells.extend([error.unwrap_or_default(), warnings.collect::<Vec<_>>().join("\n")]);
        cells.extend(self.with_text.then(|| plain(&line["text"])));
        row(cells)
    }
}

pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => json_line(other),
    }
}

/// A spreadsheet takes a cell that starts with an apostrophe for text.
fn disarmed(cell: String) -> String {
    let could_run =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if could_run && !parse_json(&cell).is_ok_and(|value| value.is_number()) { format!("'{cell}") } else { cell }
}

fn row(cells: Vec<String>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells.into_iter().map(disarmed))?;
    Ok(writer.into_inner()?)
}
