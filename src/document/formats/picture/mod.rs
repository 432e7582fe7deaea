//! Photos and scans: each page is decoded as it is shown, and read by OCR.

mod fax;
mod pdf_page;
#[cfg(test)]
mod tests;
mod tiff;

pub use pdf_page::read_pdf;

use super::context::Context;
use crate::Warning;
use crate::document::Document;
use crate::document::layout::lay_out;
use anyhow::{Context as _, Result, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use std::io::Cursor;

/// Enough for a phone's 108 megapixels, and for A3 at 600 dpi.
const MAX_PIXELS: u64 = 120_000_000;
/// Too small for a letter, as the spacers in a mail are.
const MIN_SIDE: u32 = 8;

struct Picture {
    pixels: RgbImage,
    /// Whether some of the pixels were lost.
    is_damaged: bool,
}

pub fn read(bytes: Vec<u8>, context: &mut Context) -> Result<Document> {
    let (mut pages, mut unread) = (Vec::new(), Vec::new());
    for (number, picture) in (1..).zip(pictures(bytes)?) {
        let picture = match picture {
            Ok(picture) => picture,
            Err(cause) => {
                unread.push(format!("page {number} was not read: {cause:#}"));
                context.progress()?;
                continue;
            }
        };
        if picture.is_damaged {
            unread.push(format!("page {number} is cut off or damaged, so a part of it may be missing"));
        }
        if picture.pixels.width().min(picture.pixels.height()) < MIN_SIDE {
            continue;
        }
        let scan = context.ocr(&picture.pixels, number)?;
        unread.extend(scan.unread);
        pages.push(scan.page);
    }
    let mut document = lay_out(pages);
    document.warnings.extend(unread.into_iter().map(Warning::unread));
    Ok(document)
}

fn pictures(bytes: Vec<u8>) -> Result<Box<dyn Iterator<Item = Result<Picture>>>> {
    Ok(match image::guess_format(&bytes).context("it is not a picture, or is damaged")? {
        ImageFormat::Tiff => Box::new(tiff::pages(bytes)?),
        format => Box::new(std::iter::once(Ok(decode(&bytes, format)?))),
    })
}

fn decode(bytes: &[u8], format: ImageFormat) -> Result<Picture> {
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.no_limits();
    let mut decoder = reader.into_decoder().context("the picture is damaged")?;
    check_size(decoder.dimensions())?;
    let orientation = decoder.orientation();
    let mut picture = DynamicImage::from_decoder(decoder).context("the picture is damaged")?;
    if let Ok(orientation) = orientation {
        picture.apply_orientation(orientation);
    }
    Ok(Picture { pixels: opaque(picture), is_damaged: format == ImageFormat::Jpeg && is_cut_off(bytes) })
}

fn check_size((width, height): (u32, u32)) -> Result<()> {
    let pixels = u64::from(width) * u64::from(height);
    ensure!(pixels > 0, "the picture is empty");
    let limit = MAX_PIXELS / 1_000_000;
    ensure!(pixels <= MAX_PIXELS, "its {width} × {height} pixels are more than {limit} million; save it smaller");
    Ok(())
}

/// Whether a JPEG lacks its end marker. Its decoder fills in what is missing without a word.
fn is_cut_off(jpeg: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    // The segments before the pixels are passed over, since a thumbnail in one has an end of its own.
    let mut rest = jpeg.get(2..).unwrap_or_default();
    while let &[0xff, kind, high, low, ..] = rest
        && kind != START_OF_SCAN
    {
        let length = if kind == 0xff { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    memchr::memmem::find(rest, b"\xff\xd9").is_none()
}

/// The picture on white paper, or on black if it is light writing with nothing behind it.
fn opaque(picture: DynamicImage) -> RgbImage {
    if !picture.color().has_alpha() {
        return picture.into_rgb8();
    }
    let picture = picture.into_rgba8();
    let pixels = picture.as_raw().as_chunks::<4>().0;
    let shows_on_white = pixels.iter().any(|&[red, green, blue, alpha]| alpha > 0 && red.min(green).min(blue) < 192);
    let paper = if shows_on_white { 255 } else { 0 };
    let blend = |&[red, green, blue, alpha]: &[u8; 4]| {
        let alpha = u32::from(alpha);
        [red, green, blue].map(|ink| ((u32::from(ink) * alpha + paper * (255 - alpha)) / 255) as u8)
    };
    let blended: Vec<[u8; 3]> = pixels.iter().map(blend).collect();
    RgbImage::from_raw(picture.width(), picture.height(), blended.into_flattened()).expect("it has every pixel")
}
