//! The parser of each format.

pub mod context;
mod html;
mod mail;
mod pdf;

use super::lines::LineFeeds;
use super::{Document, Format, MAX_DOCUMENT_BYTES};
use anyhow::{Result, bail, ensure};
use context::Context;
use serde::{Deserialize, Serialize};
use std::io::Cursor;

/// What the parsers are told of a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub format: Format,
}

/// What they give for it, or for each of its members.
pub type Parsed = Document;

pub fn plain(bytes: &[u8]) -> Result<String> {
    Ok(crate::read_text(LineFeeds::new(crate::decoded(bytes)), MAX_DOCUMENT_BYTES)?)
}

/// Hands over each document of a file.
pub fn parse_file(request: Request, bytes: Vec<u8>, context: &mut Context) -> Result<()> {
    context.document(None, |context| parse(request.format, bytes, context))
}

pub fn parse(format: Format, bytes: Vec<u8>, context: &mut Context) -> Result<Document> {
    context.progress()?;
    let document = match format {
        Format::Pdf => pdf::read(bytes, &mut |_, _| bail!("a scan needs OCR first"))?,
        Format::Docx => docx(bytes)?,
        Format::Eml => mail::read(&bytes)?,
        Format::Html => html::text(&plain(&bytes)?).into(),
        _ => bail!("this format needs no parser"),
    };
    ensure!(!document.text.trim().is_empty(), "it has no text; a scan needs OCR first");
    Ok(document)
}

fn docx(bytes: Vec<u8>) -> Result<Document> {
    office_oxide::limits::set_max_part_bytes(MAX_DOCUMENT_BYTES);
    let document = office_oxide::Document::from_reader(Cursor::new(bytes), office_oxide::DocumentFormat::Docx)?;
    if let Some(loss) = document.damage().iter().find(|damage| damage.is_loss()) {
        bail!("{loss}");
    }
    Ok(document.plain_text().into())
}
