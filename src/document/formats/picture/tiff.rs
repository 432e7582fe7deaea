//! The pages of a TIFF, one at a time.

use super::{Picture, check_size, fax, opaque};
use anyhow::{Context, Result, bail};
use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{DynamicImage, ImageFormat, RgbaImage};
use std::io::Cursor;
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits, ifd::Value};
use tiff::tags::{ByteOrder, CompressionMethod, PhotometricInterpretation, Tag};

pub type Tiff = Decoder<Cursor<Vec<u8>>>;

/// Where the first kind of JPEG in TIFF keeps a whole JPEG file.
const JPEG_INTERCHANGE_FORMAT: Tag = Tag::Unknown(513);

pub fn pages(bytes: Vec<u8>) -> Result<impl Iterator<Item = Result<Picture>>> {
    let mut limits = Limits::default();
    // The limit on pixels is the one that counts.
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (1 << 30, 1 << 30);
    let mut tiff = Decoder::new(Cursor::new(bytes)).context("the picture is damaged")?.with_limits(limits);
    let (mut index, mut is_first) = (0, true);
    Ok(std::iter::from_fn(move || {
        if std::mem::take(&mut is_first) {
            return Some(page(&mut tiff, 0));
        }
        while tiff.more_images() {
            index += 1;
            if let Err(error) = tiff.next_image() {
                return Some(Err(error).context("the file is cut off or damaged"));
            }
            // The lowest bit marks a thumbnail, and the third a mask.
            if tiff.get_tag_u32(Tag::NewSubfileType).unwrap_or(0) & 0b101 == 0 {
                return Some(page(&mut tiff, index));
            }
        }
        None
    }))
}

fn page(tiff: &mut Tiff, index: usize) -> Result<Picture> {
    check_size(tiff.dimensions()?)?;
    let compression = CompressionMethod::from_u16_exhaustive(tiff.find_tag_unsigned(Tag::Compression)?.unwrap_or(1));
    let (mut picture, is_damaged): (DynamicImage, bool) = match compression {
        CompressionMethod::Huffman | CompressionMethod::Fax3 | CompressionMethod::Fax4 => {
            let (picture, is_damaged) = fax::decode(tiff, compression)?;
            (picture.into(), is_damaged)
        }
        CompressionMethod::JPEG => {
            let start = tiff.get_tag_u32(JPEG_INTERCHANGE_FORMAT).context("its kind of JPEG is obsolete")?;
            let jpeg = tiff.inner().get_ref().get(start as usize..).unwrap_or_default();
            let picture = super::decode(jpeg, ImageFormat::Jpeg)?;
            (picture.pixels.into(), picture.is_damaged)
        }
        _ => (colours(tiff, index)?.into(), false),
    };
    // A fax often has half as many rows to the inch as columns.
    if let (Some(across), Some(down)) = (resolution(tiff, Tag::XResolution), resolution(tiff, Tag::YResolution))
        && (1.2..=4.0).contains(&(across / down).max(down / across))
    {
        let stretch = |side: u32, by: f64| (f64::from(side) * by.max(1.0)) as u32;
        let (width, height) = (stretch(picture.width(), down / across), stretch(picture.height(), across / down));
        check_size((width, height))?;
        picture = picture.resize_exact(width, height, FilterType::Triangle);
    }
    if let Some(orientation) = tiff.get_tag_unsigned(Tag::Orientation).ok().and_then(Orientation::from_exif) {
        picture.apply_orientation(orientation);
    }
    Ok(Picture { pixels: opaque(picture), is_damaged })
}

fn resolution(tiff: &mut Tiff, tag: Tag) -> Option<f64> {
    match tiff.get_tag(tag).ok()? {
        Value::Rational(numerator, denominator) => Some(f64::from(numerator) / f64::from(denominator)),
        _ => None,
    }
}

fn colours(tiff: &mut Tiff, index: usize) -> Result<RgbaImage> {
    let mut palette = Vec::new();
    if tiff.get_tag_unsigned::<u16>(Tag::PhotometricInterpretation)? == PhotometricInterpretation::RGBPalette.to_u16() {
        palette = tiff.get_tag_u16_vec(Tag::ColorMap)?;
        relabel_as_grey(tiff)?;
        tiff.seek_to_image(index)?;
    }
    let ((width, height), colour) = (tiff.dimensions()?, tiff.colortype()?);
    let mut samples = DecodingResult::U8(Vec::new());
    let layout = tiff.read_image_to_buffer(&mut samples)?;
    let (samples, bits) = match samples {
        DecodingResult::U8(samples) => (samples, usize::from(colour.bit_depth())),
        DecodingResult::U16(samples) => (samples.into_iter().map(|sample| (sample >> 8) as u8).collect(), 8),
        _ => (Vec::new(), 0),
    };
    let channels = usize::from(colour.num_samples());
    let (planes, per_plane) = if layout.planes > 1 { (channels, 1) } else { (1, channels) };
    let (row_bytes, brightest) = ((width as usize * per_plane * bits).div_ceil(8), (1_usize << bits) - 1);
    let is_known = matches!(
        colour,
        ColorType::Gray(_)
            | ColorType::Multiband { num_samples: 2, .. }
            | ColorType::RGB(_)
            | ColorType::RGBA(_)
            | ColorType::YCbCr(_)
            | ColorType::CMYK(_)
    );
    if !is_known || !8_usize.is_multiple_of(bits) || samples.len() < planes * height as usize * row_bytes {
        bail!("its colours are stored in a rare way ({colour:?}); save it as PNG or PDF");
    }
    Ok(RgbaImage::from_fn(width, height, |x, y| {
        let raw = |channel: usize| {
            let row = channel / per_plane * height as usize + y as usize;
            let bit = (x as usize * per_plane + channel % per_plane) * bits;
            usize::from(samples[row * row_bytes + bit / 8]) >> (8 - bits - bit % 8) & brightest
        };
        let level = |channel| raw(channel) * 255 / brightest;
        let listed = |channel: usize| palette.get(channel * palette.len() / 3 + raw(0)).copied().unwrap_or(0);
        let [red, green, blue] = match colour {
            _ if !palette.is_empty() => [0, 1, 2].map(|channel| usize::from(listed(channel) >> 8)),
            ColorType::RGB(_) | ColorType::RGBA(_) => [0, 1, 2].map(level),
            ColorType::CMYK(_) => [0, 1, 2].map(|ink| (255 - level(ink)) * (255 - level(3)) / 255),
            // The brightness is enough to read by.
            _ => [level(0); 3],
        };
        let has_alpha = matches!(colour, ColorType::RGBA(_) | ColorType::Multiband { .. });
        [red, green, blue, if has_alpha { level(channels - 1) } else { 255 }].map(|level| level as u8).into()
    }))
}

/// The decoder refuses a picture with a palette, but gives its indices if it takes them for shades of grey.
fn relabel_as_grey(tiff: &mut Tiff) -> Result<()> {
    let is_little = tiff.byte_order() == ByteOrder::LittleEndian;
    let short = |value: u16| if is_little { value.to_le_bytes() } else { value.to_be_bytes() };
    let directory = tiff.ifd_pointer().context("the picture is damaged")?;
    let bytes = tiff.inner().get_mut();
    // After their count, each entry has a tag, a type, a length and a value.
    let entries = bytes.get_mut(directory.0 as usize + 2..).unwrap_or_default().chunks_exact_mut(12);
    let mut entries = entries.filter(|entry| entry[..2] == short(Tag::PhotometricInterpretation.to_u16()));
    let entry = entries.next().context("the picture is damaged")?;
    entry[8..10].copy_from_slice(&short(PhotometricInterpretation::BlackIsZero.to_u16()));
    Ok(())
}
