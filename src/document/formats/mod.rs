//! The parser of each format.

pub mod archive;
pub mod context;
mod css;
pub mod csv;
mod docx;
mod equation;
mod excel;
mod flow;
pub mod grid;
mod html;
pub mod kind;
mod mail;
mod msg;
mod number_format;
mod odf;
mod office;
mod parts;
mod pdf;
mod picture;
mod rtf;
mod symbols;
pub mod text;
pub mod workbook;
mod xml;

use super::{Document, Format};
use anyhow::{Result, bail, ensure};
use archive::Member;
use context::Context;
use office_oxide::DocumentFormat;
use serde::{Deserialize, Serialize};
use workbook::Sheet;

/// What the parsers are told of a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    /// By the file's name, unless it `is_forced`.
    pub format: Format,
    pub is_forced: bool,
}

/// What they give for it, or for each of its members. Whether a table's rows are documents is the reader's to say.
#[derive(Serialize, Deserialize)]
pub enum Parsed {
    Document(Document),
    Sheets(Vec<Sheet>),
    Rows(Format, String),
}

#[derive(Debug, thiserror::Error)]
#[error("it has no text")]
pub struct NoText;

/// Hands over each document of a file.
pub fn parse_file(request: Request, bytes: Vec<u8>, context: &mut Context) -> Result<()> {
    let format = kind::of(&bytes, request.format, request.is_forced)?;
    if matches!(format, Format::Zip | Format::Mbox) {
        return parse_members("", format, &bytes, context);
    }
    context.document(None, |context| parse_one(format, bytes, context))
}

/// Hands over each member of an archive, with `folder` before its name.
fn parse_members(folder: &str, format: Format, bytes: &[u8], context: &mut Context) -> Result<()> {
    let parse_member = |Member { name, format, bytes }, context: &mut Context| {
        let name = format!("{folder}{name}");
        match bytes.and_then(|bytes| Ok((kind::of(&bytes, format, false)?, bytes))) {
            Ok((format @ (Format::Zip | Format::Mbox), bytes)) => {
                parse_members(&format!("{name}/"), format, &bytes, context)
                    .or_else(|cause| context.document(Some(&name), |_| Err(cause)))
            }
            Ok((format, bytes)) => context.document(Some(&name), |context| parse_one(format, bytes, context)),
            Err(cause) => context.document(Some(&name), |_| Err(cause)),
        }
    };
    parts::within(context, |context| archive::for_each_member(format, bytes, context, parse_member))
}

fn parse_one(format: Format, bytes: Vec<u8>, context: &mut Context) -> Result<Parsed> {
    Ok(match format {
        Format::Jsonl | Format::Csv | Format::Tsv => Parsed::Rows(format, text::plain(&bytes)?),
        Format::Xlsx | Format::Xls | Format::Ods => Parsed::Sheets(sheets(format, bytes)?),
        _ => Parsed::Document(parse(format, bytes, context)?),
    })
}

/// The sheets that hold anything.
fn sheets(format: Format, bytes: Vec<u8>) -> Result<Vec<Sheet>> {
    let mut sheets = match format {
        Format::Xlsx => excel::read(bytes, DocumentFormat::Xlsx)?,
        Format::Xls => excel::read(bytes, DocumentFormat::Xls)?,
        Format::Ods => odf::read_sheets(&bytes)?,
        _ => vec![csv::read(&text::plain(&bytes)?, csv::usual_separators(format))?],
    };
    sheets.retain(|sheet| !sheet.rows.is_empty() || !sheet.notes.is_empty());
    ensure!(!sheets.is_empty(), NoText);
    Ok(sheets)
}

/// A whole file as one document, be it a table or an archive.
pub fn parse(format: Format, bytes: Vec<u8>, context: &mut Context) -> Result<Document> {
    context.progress()?;
    let document = match format {
        Format::Text | Format::Jsonl => text::plain(&bytes)?.into(),
        Format::Csv | Format::Tsv | Format::Xlsx | Format::Xls | Format::Ods => {
            workbook::document(sheets(format, bytes)?)?
        }
        Format::Pdf => picture::read_pdf(bytes, context)?,
        Format::Picture => picture::read(bytes, context)?,
        Format::Docx => docx::read(bytes)?.finish(context),
        Format::Doc => office::read(bytes, DocumentFormat::Doc, context)?,
        Format::Pptx => office::read(bytes, DocumentFormat::Pptx, context)?,
        Format::Ppt => office::read(bytes, DocumentFormat::Ppt, context)?,
        Format::Odt => odf::read(&bytes)?.finish(context),
        Format::Rtf => rtf::read(&bytes)?.finish(context),
        Format::Html => html::read(&text::of_markup(&bytes)?).into_document(),
        Format::Xml => xml::read(&bytes)?,
        Format::Eml => mail::read(&bytes, context)?,
        Format::Mhtml => mail::read_page(&bytes)?,
        Format::Msg => msg::read(&bytes, context)?,
        Format::Zip | Format::Mbox => {
            let mut whole = Document::default();
            archive::for_each_member(format, &bytes, context, |member, context| {
                parts::attach(&mut whole, member, context);
                Ok(())
            })?;
            whole
        }
    };
    if document.text.trim().is_empty() {
        ensure!(!document.warnings.is_empty(), NoText);
        bail!("{}", document.warnings.iter().map(|warning| &*warning.message).collect::<Vec<_>>().join("; "));
    }
    Ok(document)
}
