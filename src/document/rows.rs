//! Files that hold a document in each row: JSONL, a JSON array, CSV and TSV.

use super::csv_rows::{CsvRows, Recorder, Row, same_name};
use super::lines::{Stream, lines};
use super::reader::Taker;
use super::{Format, Input, InputFile, ReadOptions};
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
    pub(super) fn read_json(&self, file: &InputFile, take: Taker) -> Result<ControlFlow<()>> {
        let mut stream = file.stream()?;
        let mut marks = stream.fill_buf()?.iter().filter(|byte| !byte.is_ascii_whitespace());
        if let (Some(b'['), Some(b'{' | b']') | None) = (marks.next(), marks.next()) {
            return self.read_array(file, stream, take);
        }
        Ok(file.blocks_of(Ok(stream)).try_for_each(|(first_line, block)| match block {
            Ok(block) => lines(first_line, &block).try_for_each(|(number, line)| {
                take(self.json_row(file, number, line.as_deref().map_err(String::clone)))
            }),
            Err(cause) => take(self.json_row(file, first_line, Err(cause))),
        }))
    }

    /// Rows that were saved as one JSON array. They are numbered as their lines would be.
    fn read_array(&self, file: &InputFile, stream: Stream, take: Taker) -> Result<ControlFlow<()>> {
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

    fn json_row(&self, file: &InputFile, number: usize, line: Result<&str, String>) -> Input {
        let place = format!("{}:{number}", file.name);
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

    pub(super) fn read_table(&self, file: &InputFile, take: Taker) -> Result<ControlFlow<()>> {
        let usual = if file.format == Format::Tsv { b"\t,;|" } else { b",;\t|" };
        let separators = if self.separator.is_some() { self.separator.as_slice() } else { usual };
        let mut table = CsvRows::open(file.stream()?, separators, &self.text_field, &self.id_field)?;
        let column = |name: &str| position(table.header.iter(), name);
        let (text_column, id_column) = (column(&self.text_field)?, column(&self.id_field)?);
        let needed = |name: &String| {
            column(name)?.ok_or_else(|| anyhow!("no column is headed {name:?}, so it cannot be carried"))
        };
        let carried_columns = self.carry.iter().map(needed).collect::<Result<Vec<_>>>()?;
        while let Some(Row { line, cells }) = table.next_row()? {
            let place = format!("{}:{line}", file.name);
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
