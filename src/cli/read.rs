//! `formwork read`, and the flags that say how files are read.

use super::Status;
use super::inputs::InputArgs;
use anyhow::Result;
use formwork::document::{self, Document, ReadOptions};
use formwork::json_line;
use serde_json::{Value, json};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
pub struct ReadArgs {
    /// The field or column that holds each row's document
    #[arg(long, value_name = "NAME", default_value = "text")]
    text_field: String,
    /// The field or column that holds each row's id; without one, the id is FILE:LINE
    #[arg(long, value_name = "NAME", default_value = "id")]
    id_field: String,
    /// Copy this field or column of each row into its result; repeat for each
    #[arg(long, value_name = "NAME")]
    carry: Vec<String>,
    /// What parts a table's cells [default: the comma, semicolon, tab or bar in its header]
    #[arg(long, value_name = "CHARACTER", value_parser = separator)]
    separator: Option<u8>,
    /// Time for reading one file, member of an archive or step of OCR
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    read_timeout: u64,
    /// A folder with a PP-OCR detector and recogniser in ONNX, in place of the download
    #[arg(long, value_name = "FOLDER", env = "FORMWORK_OCR")]
    ocr: Option<PathBuf>,
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err(r"it must be one ASCII character, or \t"),
    }
}

impl ReadArgs {
    pub fn options(&self) -> ReadOptions {
        ReadOptions {
            text_field: self.text_field.clone(),
            id_field: self.id_field.clone(),
            carry: self.carry.clone(),
            separator: self.separator,
            timeout: Duration::from_secs(self.read_timeout),
            ocr: self.ocr.clone(),
            on_download: super::downloads::download_bar(),
            ..ReadOptions::default()
        }
    }
}

#[derive(clap::Args)]
pub struct Read {
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    reading: ReadArgs,
    /// Add each document's pages, blocks, tables and words, with the boxes of the words
    #[arg(long)]
    layout: bool,
}

/// Each piece has its own text, so that a script need not count bytes.
fn layout(document: &Document) -> Value {
    let text = |span: &Range<usize>| &document.text[span.clone()];
    let pages = document.pages.iter().map(|page| json!({"number": page.number, "text": text(&page.span)}));
    let blocks = document.blocks.iter().map(|block| json!({"kind": block.kind, "text": text(&block.span)}));
    let tables = document.tables.iter().map(|table| {
        let rows: Vec<Vec<&str>> = table.rows.iter().map(|row| row.iter().map(text).collect()).collect();
        json!({"header": rows[..table.header_rows], "rows": rows[table.header_rows..]})
    });
    let words = document.words.iter().map(|word| {
        let region = document.regions(word.span.clone())[0];
        json!({"text": text(&word.span), "page": region.page, "box": region.bounds, "confidence": word.confidence})
    });
    json!({
        "pages": Value::from_iter(pages),
        "blocks": Value::from_iter(blocks),
        "tables": Value::from_iter(tables),
        "words": Value::from_iter(words),
    })
}

impl Read {
    pub fn run(self) -> Result<Status> {
        let (mut out, mut failures) = (super::terminal::stdout(), 0);
        for input in document::read(&self.inputs.or_standard_input(), &self.reading.options())? {
            let line = match input.document {
                Ok(document) => {
                    let warnings: Vec<_> = document.warnings.iter().map(ToString::to_string).collect();
                    let mut line = json!({"id": input.id, "ok": true, "text": document.text, "warnings": warnings});
                    if self.layout {
                        line["layout"] = layout(&document);
                    }
                    line
                }
                Err(cause) => {
                    failures += 1;
                    json!({"id": input.id, "ok": false, "error": {"reason": "bad_input", "detail": cause}})
                }
            };
            writeln!(out, "{}", json_line(&line))?;
        }
        Ok(Status::after(failures))
    }
}
