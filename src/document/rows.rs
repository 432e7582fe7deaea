//! Files that hold a document in each row: JSONL, a JSON array, CSV, TSV and spreadsheets.

use super::csv_rows::{CsvRows, Recorder, Row, Table, header_of, same_name};
use super::formats::workbook::{self, Sheet};
use super::formats::{NoText, csv, grid};
use super::lines::{Stream, blocks, lines};
use super::reader::Taker;
use super::{Format, Input, MAX_DOCUMENT_BYTES, ReadOptions};
use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use std::io::BufRead;
use std::ops::ControlFlow;

/// Where a name stands among others: as it is spelt, or else in another case.
fn position<'a>(names: impl Iterator<Item = &'a String> + Clone, wanted: &str) -> Result<Option<usize>> {
    let matching = |same: fn(&str, &str) -> bool| names.clone().enumerate().filter(move |(_, name)| same(name, wanted));
    let is_exact = names.clone().any(|name| name == wanted);
    match matching(if is_exact { |name, wanted| name == wanted } else { same_name }).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [(at, _)] => Ok(Some(at)),
        _ => bail!("several columns are named {wanted:?}; rename one, or spell it exactly in its option"),
    }
}

impl ReadOptions {
    pub(super) fn read_lines(
        &self,
        file: &str,
        format: Format,
        stream: Stream,
        take: Taker,
    ) -> Result<ControlFlow<()>> {
        if format == Format::Jsonl {
            self.read_json(file, stream, take)
        } else {
            self.read_table(file, format, stream, take)
        }
    }

    fn read_json(&self, file: &str, mut stream: Stream, take: Taker) -> Result<ControlFlow<()>> {
        let mut marks = stream.fill_buf()?.iter().filter(|byte| !byte.is_ascii_whitespace());
        if let (Some(b'['), Some(b'{' | b']') | None) = (marks.next(), marks.next()) {
            return self.read_array(file, stream, take);
        }
        Ok(blocks(file, Ok(stream)).try_for_each(|(first_line, block)| match block {
            Ok(block) => lines(first_line, &block).try_for_each(|(number, line)| {
                take(self.json_row(file, number, line.as_deref().map_err(String::clone)))
            }),
            Err(cause) => take(self.json_row(file, first_line, Err(cause))),
        }))
    }

    /// Rows that were saved as one JSON array. They are numbered as their lines would be.
    fn read_array(&self, file: &str, stream: Stream, take: Taker) -> Result<ControlFlow<()>> {
        let (mut items, mut number, mut depth) = (Recorder::new(stream), 0, 0);
        while let Some(&next) = items.source.fill_buf()?.first() {
            if next.is_ascii_whitespace() || b"[,]".contains(&next) {
                depth += i64::from(next == b'[') - i64::from(next == b']');
                items.source.consume(1);
                continue;
            }
            number += 1;
            IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(&mut items))
                .map_err(|error| anyhow!("item {number} of the array is broken, so the rest was not read: {error}"))?;
            let item = Vec::from(std::mem::take(&mut items.bytes));
            if take(self.json_row(file, number, crate::text_of(&item).as_deref().map_err(String::clone))).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        ensure!(depth <= 0, "the array is cut off after item {number}, since it has no closing bracket");
        Ok(ControlFlow::Continue(()))
    }

    fn json_row(&self, file: &str, number: usize, line: Result<&str, String>) -> Input {
        let place = format!("{file}:{number}");
        let row = line.and_then(crate::parse_json);
        let field = |name: &str| {
            let members = row.as_ref().ok()?.as_object()?;
            members.values().nth(position(members.keys(), name).ok()??)
        };
        let text = match (&row, field(&self.text_field)) {
            (_, Some(Value::String(text))) => Ok(text.clone()),
            (Ok(_), _) => Err(format!("{place}: the row has no string in {:?}; set the text field", self.text_field)),
            (Err(cause), _) => Err(format!("{place}: {cause}")),
        };
        let id = field(&self.id_field).filter(|id| !id.is_null()).cloned().unwrap_or(place.into());
        let carried = self.carry.iter().map(|name| (name.clone(), field(name).cloned().unwrap_or_default())).collect();
        Input { carried, ..Input::new(id, text) }
    }

    fn read_table(&self, file: &str, format: Format, stream: Stream, take: Taker) -> Result<ControlFlow<()>> {
        let usual = csv::usual_separators(format);
        let separators = if self.separator.is_some() { self.separator.as_slice() } else { usual };
        match CsvRows::open(stream, separators, &self.text_field, &self.id_field)? {
            Table::Rows(mut table) => {
                let header = table.header.clone();
                self.read_rows(file, &header, std::iter::from_fn(|| table.next_row().transpose()), take)
            }
            Table::Other(source) => {
                self.allow_whole_table()?;
                let sheet = csv::read(&crate::read_text(source, MAX_DOCUMENT_BYTES)?, separators)?;
                ensure!(!sheet.rows.is_empty(), NoText);
                ensure!(self.text_field.is_empty() || !self.lists_texts(&sheet), "{}", self.no_text_column());
                Ok(take(Input::new(file, Ok(workbook::document(vec![sheet])?))))
            }
        }
    }

    /// Each sheet that has a text column gives its rows, and the others make one document.
    pub(super) fn read_sheets(&self, file: &str, sheets: Vec<Sheet>, take: Taker) -> Result<ControlFlow<()>> {
        let (mut others, count) = (Vec::new(), sheets.len());
        for sheet in sheets {
            let Some(index) = header_of(&sheet, &self.text_field, &self.id_field) else {
                others.push(sheet);
                continue;
            };
            let name = if count > 1 { format!("{file}/{}", sheet.name) } else { file.to_owned() };
            let header = sheet.rows[index].1.clone();
            let rows =
                sheet.rows.into_iter().skip(index + 1).filter(|(_, cells)| header.len() == 1 || *cells != header);
            let rows = rows.map(|(line, mut cells)| {
                cells.resize(header.len(), String::new());
                Ok(Row { line, cells: Ok(cells) })
            });
            if self.read_rows(&name, &header, rows, take)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        if others.len() == count {
            self.allow_whole_table()?;
        } else if others.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        Ok(take(Input::new(file, Ok(workbook::document(others)?))))
    }

    /// Whoever names a column wants the rows, and is told that it is missing.
    fn allow_whole_table(&self) -> Result<()> {
        let is_default = self.text_field == Self::default().text_field && self.carry.is_empty();
        ensure!(is_default || self.text_field.is_empty(), "{}", self.no_text_column());
        Ok(())
    }

    /// A table with ids and no other figures is a list of texts whose column has another name.
    fn lists_texts(&self, sheet: &Sheet) -> bool {
        let id_column = |(_, cells): &(u64, Vec<String>)| cells.iter().position(|name| same_name(name, &self.id_field));
        let Some(id_column) = sheet.rows.iter().find_map(id_column) else { return false };
        let mut cells = sheet.rows.iter().flat_map(|(_, cells)| cells.iter().enumerate());
        !cells.any(|(column, cell)| column != id_column && grid::is_figure(cell))
    }

    fn no_text_column(&self) -> String {
        format!(
            "no column is headed {:?}; set the text field, or the separator. An empty text field reads the table as \
            one document",
            self.text_field
        )
    }

    fn read_rows(
        &self,
        name: &str,
        header: &[String],
        rows: impl Iterator<Item = ::csv::Result<Row>>,
        take: Taker,
    ) -> Result<ControlFlow<()>> {
        let column = |name: &str| position(header.iter(), name);
        let (text_column, id_column) = (column(&self.text_field)?, column(&self.id_field)?);
        let needed = |name: &String| {
            column(name)?.ok_or_else(|| anyhow!("no column is headed {name:?}, so it cannot be carried"))
        };
        let carried_columns = self.carry.iter().map(needed).collect::<Result<Vec<_>>>()?;
        for row in rows {
            let Row { line, cells } = row?;
            let place = format!("{name}:{line}");
            let cell = |column: Option<usize>| cells.as_ref().ok()?.get(column?);
            let text = match (&cells, cell(text_column)) {
                (Err(cause), _) => Err(format!("{place}: {cause}")),
                (_, Some(text)) => Ok(text.clone()),
                (_, None) => Err(format!("{place}: the row has fewer cells than the header")),
            };
            let id = cell(id_column).map(|id| id.trim()).filter(|id| !id.is_empty()).unwrap_or(&place);
            let values = carried_columns.iter().map(|&column| cell(Some(column)).cloned().into());
            let carried = self.carry.iter().cloned().zip(values).collect();
            if take(Input { carried, ..Input::new(id, text) }).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
