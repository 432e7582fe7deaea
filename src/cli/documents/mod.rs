//! From input files to documents. A row that cannot be read is still a document, with its cause.

mod html;
mod mail;
mod pdf;
pub mod rich;
mod table;

use super::inputs::{self, Input, Layout, MAX_DOCUMENT_BYTES, Stream};
use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::ops::ControlFlow;
use table::{Row, Table};

pub struct Document {
    pub id: Value,
    pub text: Result<String, String>,
    /// The parts of the file that the text leaves out.
    pub unread: Vec<String>,
    /// The row's other columns that the user asked for.
    pub carried: Map<String, Value>,
}

impl Document {
    pub fn new(id: impl Into<Value>, text: Result<String, String>) -> Self {
        Self { id: id.into(), text, unread: Vec::new(), carried: Map::new() }
    }
}

#[derive(Clone, clap::Args)]
pub struct Reading {
    /// The field or column that holds each row's document
    #[arg(long, value_name = "NAME", default_value = "text")]
    text_field: String,
    /// The field or column that holds each row's id; without one, the id is FILE:LINE
    #[arg(long, value_name = "NAME", default_value = "id")]
    id_field: String,
    /// Copy this field or column of each row into its result; repeat for each
    #[arg(long, value_name = "NAME")]
    pub carry: Vec<String>,
    /// What parts a table's cells [default: the comma, semicolon, tab or bar in its header]
    #[arg(long, value_name = "CHARACTER", value_parser = separator)]
    separator: Option<u8>,
    /// Time for reading one PDF, DOCX, HTML or mail file
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    read_timeout: u64,
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err(r"it must be one ASCII character, or \t"),
    }
}

/// Takes each document, and breaks when it wants no more.
type Taker<'a> = &'a mut dyn FnMut(Document) -> ControlFlow<()>;

fn same_name(found: &str, wanted: &str) -> bool {
    found.trim().to_lowercase() == wanted.to_lowercase()
}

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

impl Reading {
    pub fn read(&self, input: &Input, take: Taker) -> ControlFlow<()> {
        let outcome = match input.layout {
            Layout::Jsonl => self.read_json(input, take),
            Layout::Csv | Layout::Tsv => self.read_table(input, take),
            _ => rich::read(input, self.read_timeout).map(|rich::Content { text, unread }| {
                take(Document { unread, ..Document::new(&*input.name, Ok(text)) })
            }),
        };
        outcome.unwrap_or_else(|error| take(Document::new(&*input.name, Err(input.unreadable(error)))))
    }

    pub fn count_rows(&self, input: &Input) -> u64 {
        let mut rows = 0;
        let _ = self.read(input, &mut |_| {
            rows += 1;
            ControlFlow::Continue(())
        });
        rows
    }

    fn read_json(&self, input: &Input, take: Taker) -> Result<ControlFlow<()>> {
        let mut stream = input.stream()?;
        let mut marks = stream.fill_buf()?.iter().filter(|byte| !byte.is_ascii_whitespace());
        if let (Some(b'['), Some(b'{' | b']') | None) = (marks.next(), marks.next()) {
            return self.read_array(input, stream, take);
        }
        Ok(input.blocks_of(Ok(stream)).try_for_each(|(first_line, block)| match block {
            Ok(block) => inputs::lines(first_line, &block).try_for_each(|(number, line)| {
                take(self.json_row(input, number, line.as_deref().map_err(String::clone)))
            }),
            Err(cause) => take(self.json_row(input, first_line, Err(cause))),
        }))
    }

    /// Rows that were saved as one JSON array. They are numbered as their lines would be.
    fn read_array(&self, input: &Input, stream: Stream, take: Taker) -> Result<ControlFlow<()>> {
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
            if take(self.json_row(input, number, formwork::text_of(&item).as_deref().map_err(String::clone))).is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
        }
        ensure!(depth <= 0, "the array is cut off after item {number}, since it has no closing bracket");
        Ok(ControlFlow::Continue(()))
    }

    fn json_row(&self, input: &Input, number: usize, line: Result<&str, String>) -> Document {
        let place = format!("{}:{number}", input.name);
        let row = line.and_then(formwork::parse_json);
        let field = |name: &str| {
            let members = row.as_ref().ok()?.as_object()?;
            members.values().nth(position(members.keys(), name).ok()??)
        };
        let text = match (&row, field(&self.text_field)) {
            (_, Some(Value::String(text))) => Ok(text.clone()),
            (Ok(_), _) => Err(format!(
                "{place}: the row has no string in {:?}; name the field with --text-field",
                self.text_field
            )),
            (Err(cause), _) => Err(format!("{place}: {cause}")),
        };
        let id = field(&self.id_field).filter(|id| !id.is_null()).cloned().unwrap_or(place.into());
        let carried = self.carry.iter().map(|name| (name.clone(), field(name).cloned().unwrap_or_default())).collect();
        Document { carried, ..Document::new(id, text) }
    }

    fn read_table(&self, input: &Input, take: Taker) -> Result<ControlFlow<()>> {
        let usual = if input.layout == Layout::Tsv { b"\t,;|" } else { b",;\t|" };
        let separators = if self.separator.is_some() { self.separator.as_slice() } else { usual };
        let mut table = Table::open(input.stream()?, separators, &self.text_field, &self.id_field)?;
        let column = |name: &str| position(table.header.iter(), name);
        let (text_column, id_column) = (column(&self.text_field)?, column(&self.id_field)?);
        let needed = |name: &String| column(name)?.ok_or_else(|| anyhow!("--carry: no column is headed {name:?}"));
        let carried_columns = self.carry.iter().map(needed).collect::<Result<Vec<_>>>()?;
        while let Some(Row { line, cells }) = table.next_row()? {
            let place = format!("{}:{line}", input.name);
            let cell = |column: Option<usize>| cells.as_ref().ok()?.get(column?);
            let text = match (&cells, cell(text_column)) {
                (Err(cause), _) => Err(format!("{place}: {cause}")),
                (_, Some(text)) => Ok(text.clone()),
                (_, None) => Err(format!("{place}: the row has fewer cells than the header")),
            };
            let id = cell(id_column).map(|id| id.trim()).filter(|id| !id.is_empty()).unwrap_or(&place);
            let values = carried_columns.iter().map(|&column| cell(Some(column)).cloned().into());
            let carried = self.carry.iter().cloned().zip(values).collect();
            if take(Document { carried, ..Document::new(id, text) }).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// Keeps the bytes that a parser has read, until they are taken.
struct Recorder<R> {
    source: R,
    bytes: VecDeque<u8>,
}

impl<R> Recorder<R> {
    fn new(source: R) -> Self {
        Self { source, bytes: VecDeque::new() }
    }
}

impl<R: Read> Read for Recorder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.len() as u64 > MAX_DOCUMENT_BYTES {
            return Err(io::Error::other("a row is larger than the limit, so the rest was not read"));
        }
        self.source.read(buffer).inspect(|&length| self.bytes.extend(&buffer[..length]))
    }
}
