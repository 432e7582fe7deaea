//! From input files to documents. A row that cannot be read is still a document, with its cause.

use super::inputs::{self, Input, Layout, MAX_DOCUMENT_BYTES};
use serde_json::Value;
use std::io::{Cursor, Read};
use std::sync::mpsc::{SendError, SyncSender};

/// A header is looked for in this much of a table, below any title.
const HEADER_SEARCH_BYTES: u64 = 64 << 10;
const HEADER_SEARCH_ROWS: usize = 20;

/// A row put after the last. If a cell swallows it, that cell's quotation mark was left open.
const END_OF_TABLE: &[u8] = b"\n\0end\n";

pub struct Document {
    pub id: Value,
    pub text: Result<String, String>,
}

#[derive(Clone, clap::Args)]
pub struct Columns {
    /// The field or column that holds each row's document
    #[arg(long, value_name = "NAME", default_value = "text")]
    text_field: String,
    /// The field or column that holds each row's id; without one, the id is FILE:LINE
    #[arg(long, value_name = "NAME", default_value = "id")]
    id_field: String,
}

type Sent = Result<(), SendError<Document>>;

fn same_name(found: &str, wanted: &str) -> bool {
    found.trim().to_lowercase() == wanted.to_lowercase()
}

impl Columns {
    /// Stops early if nobody is listening any more.
    pub fn send_documents(&self, input: &Input, to: &SyncSender<Document>) -> Sent {
        match input.layout {
            Layout::Text => to.send(Document { id: input.name.clone().into(), text: input.text() }),
            Layout::Jsonl => input.blocks().try_for_each(|(first_line, block)| match block {
                Ok(block) => inputs::lines(first_line, &block)
                    .try_for_each(|(number, line)| to.send(self.json_row(input, number, line))),
                Err(cause) => to.send(self.json_row(input, first_line, Err(cause))),
            }),
            Layout::Csv | Layout::Tsv => self.send_table(input, to).unwrap_or_else(|error| {
                to.send(Document { id: input.name.clone().into(), text: Err(input.unreadable(error)) })
            }),
        }
    }

    fn json_row(&self, input: &Input, number: usize, line: Result<&str, String>) -> Document {
        let place = format!("{}:{number}", input.name);
        let row = line.and_then(formwork::parse_json);
        let field = |name: &str| {
            let members = row.as_ref().ok()?.as_object()?;
            members.get(name).or_else(|| members.iter().find(|(key, _)| same_name(key, name)).map(|(_, value)| value))
        };
        let text = match (&row, field(&self.text_field)) {
            (_, Some(Value::String(text))) => Ok(text.clone()),
            (Ok(_), _) => Err(format!(
                "{place}: the row has no string in {:?}; name the field with --text-field",
                self.text_field
            )),
            (Err(cause), _) => Err(format!("{place}: {cause}")),
        };
        Document { id: field(&self.id_field).filter(|id| !id.is_null()).cloned().unwrap_or(place.into()), text }
    }

    fn send_table(&self, input: &Input, to: &SyncSender<Document>) -> anyhow::Result<Sent> {
        let (mut file, mut head) = (formwork::decoded(input.open()?), Vec::new());
        file.by_ref().take(HEADER_SEARCH_BYTES).read_to_end(&mut head)?;
        let reader = |separator| {
            let mut builder = csv::ReaderBuilder::new();
            builder.delimiter(separator).has_headers(false).flexible(true);
            builder
        };
        let column = |row: &csv::ByteRecord, name: &str| {
            row.iter().position(|cell| same_name(&String::from_utf8_lossy(cell), name))
        };
        let header_with = |&separator: &u8| {
            let rows = reader(separator).from_reader(&head[..]).into_byte_records().take(HEADER_SEARCH_ROWS).flatten();
            rows.enumerate().find_map(|(index, row)| Some((separator, index, column(&row, &self.text_field)?, row)))
        };
        let separators = if input.layout == Layout::Tsv { b"\t,;|" } else { b",;\t|" };
        let Some((separator, header_index, text_column, header)) = separators.iter().find_map(header_with) else {
            anyhow::bail!("no column is headed {:?}; name the column with --text-field", self.text_field);
        };
        let id_column = column(&header, &self.id_field);

        let mut table = reader(separator).from_reader(Cursor::new(head).chain(file).chain(END_OF_TABLE));
        for row in table.byte_records().skip(header_index + 1) {
            let row = row?;
            let is_blank = |cell: &[u8]| cell.trim_ascii().is_empty();
            if row.iter().all(is_blank) || row.as_slice() == END_OF_TABLE.trim_ascii() {
                continue;
            }
            let place = format!("{}:{}", input.name, row.position().map_or(0, csv::Position::line));
            let text = match row.get(text_column).map(str::from_utf8) {
                _ if row.as_slice().len() as u64 > MAX_DOCUMENT_BYTES => {
                    Err(format!("{place}: the row is larger than the limit"))
                }
                _ if row.as_slice().ends_with(END_OF_TABLE) => {
                    Err(format!("{place}: a quotation mark is never closed"))
                }
                // An unquoted separator would otherwise cut the text short, unnoticed.
                _ if !row.iter().skip(header.len()).all(is_blank) => {
                    Err(format!("{place}: the row has more cells than the header"))
                }
                Some(Ok(text)) => Ok(text.to_owned()),
                Some(Err(_)) => Err(format!("{place}: the row is not UTF-8 text")),
                None => Err(format!("{place}: the row has fewer cells than the header")),
            };
            let id = id_column.and_then(|column| row.get(column)).filter(|id| !is_blank(id));
            let sent = to.send(Document {
                id: id.map_or(place, |id| String::from_utf8_lossy(id.trim_ascii()).into()).into(),
                text,
            });
            if sent.is_err() {
                return Ok(sent);
            }
        }
        Ok(Ok(()))
    }
}
