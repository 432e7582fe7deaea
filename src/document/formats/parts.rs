//! Reads the files within a document as parts of it. One that cannot be read is named in a warning.

use super::archive::Member;
use super::context::Context;
use super::{NoText, kind};
use crate::Warning;
use crate::document::{Document, Format};
use anyhow::{Result, ensure};
use std::io::Cursor;

/// How many mails and archives may lie around a file.
const MAX_DEPTH: usize = 8;
/// A sixth of a sheet of A4. Logos are smaller, and a scanned receipt is not.
const MIN_PICTURE_SQUARE_CENTIMETRES: f64 = 100.0;
/// The same where nothing says how large a picture is shown.
const MIN_PICTURE_PIXELS: u64 = 200_000;
const MIN_PICTURE_SIDE_PIXELS: u32 = 250;

/// Whether a picture of this size in centimetres is content, and no ornament.
pub fn is_large(width: f64, height: f64) -> bool {
    width * height >= MIN_PICTURE_SQUARE_CENTIMETRES
}

pub fn has_many_pixels(picture: &[u8]) -> bool {
    let reader = image::ImageReader::new(Cursor::new(picture)).with_guessed_format();
    match reader.ok().and_then(|reader| reader.into_dimensions().ok()) {
        Some((width, height)) => {
            width.min(height) >= MIN_PICTURE_SIDE_PIXELS && u64::from(width) * u64::from(height) >= MIN_PICTURE_PIXELS
        }
        None => picture.len() as u64 >= MIN_PICTURE_PIXELS,
    }
}

/// Runs a reader on what lies one level further in.
pub fn within<T>(context: &mut Context, read: impl FnOnce(&mut Context) -> Result<T>) -> Result<T> {
    ensure!(context.depth < MAX_DEPTH, "it lies within more than the limit of {MAX_DEPTH} mails or archives");
    context.depth += 1;
    let result = read(context);
    context.depth -= 1;
    result
}

/// Adds what `read` gives as a part.
pub fn attach_with(
    document: &mut Document,
    name: &str,
    context: &mut Context,
    read: impl FnOnce(&mut Context) -> Result<Document>,
) {
    match context.guarded(|context| within(context, read)) {
        Ok(part) => document.push_part(name, part),
        Err(cause) => document.warnings.push(Warning::unread(format!("the attachment {name:?} was not read: {cause}"))),
    }
}

pub fn attach(document: &mut Document, member: Member, context: &mut Context) {
    attach_with(document, &member.name, context, |context| parse(member.format, member.bytes?, context));
}

/// A picture in the text may well be a photograph, so it is no fault if it has none.
pub fn attach_picture(document: &mut Document, name: &str, bytes: Vec<u8>, context: &mut Context) {
    attach_with(document, name, context, |context| match parse(Format::Picture, bytes, context) {
        Err(error) if error.is::<NoText>() => Ok(Document::default()),
        read => read,
    });
}

fn parse(named: Format, bytes: Vec<u8>, context: &mut Context) -> Result<Document> {
    super::parse(kind::of(&bytes, named, false)?, bytes, context)
}
