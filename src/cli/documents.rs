//! From input files to documents. A row that cannot be read is still a document, with its cause.

use super::inputs::{self, Input, Layout};
use super::table::{Row, Table};
use anyhow::Context;
use serde_json::Value;
use std::sync::mpsc::{SendError, SyncSender};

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
        let mut table =
            Table::open(input.open()?, input.layout == Layout::Tsv, |name| same_name(name, &self.text_field))?
                .with_context(|| {
                    format!("no column is headed {:?}; name the column with --text-field", self.text_field)
                })?;
        let [text_column, id_column] = [&self.text_field, &self.id_field]
            .map(|wanted| table.header.iter().position(|name| same_name(name, wanted)));
        while let Some(Row { line, cells }) = table.next_row()? {
            let place = format!("{}:{line}", input.name);
            let cell = |column: Option<usize>| cells.as_ref().ok()?.get(column?);
            let text = match (&cells, cell(text_column).map(str::from_utf8)) {
                (Err(cause), _) => Err(*cause),
                (_, Some(Ok(text))) => Ok(text.to_owned()),
                (_, Some(Err(_))) => Err("the row is not UTF-8 text"),
                (_, None) => Err("the row has fewer cells than the header"),
            };
            let id = cell(id_column).map(|id| String::from_utf8_lossy(id.trim_ascii())).filter(|id| !id.is_empty());
            let sent = to.send(Document {
                text: text.map_err(|cause| format!("{place}: {cause}")),
                id: id.map_or(place.into(), Value::from),
            });
            if sent.is_err() {
                return Ok(sent);
            }
        }
        Ok(Ok(()))
    }
}
