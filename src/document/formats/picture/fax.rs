//! TIFF's three fax encodings.

use super::tiff::Tiff;
use anyhow::{Context, Result, ensure};
use hayro_ccitt::{DecodeSettings, EncodingMode};
use image::GrayImage;
use tiff::tags::{CompressionMethod, Tag};

const T4_OPTIONS: Tag = Tag::Unknown(292);

/// The page, and whether some of its rows were damaged.
pub fn decode(tiff: &mut Tiff, compression: CompressionMethod) -> Result<(GrayImage, bool)> {
    let (width, height) = tiff.dimensions()?;
    ensure!(tiff.find_tag(Tag::TileWidth)?.is_none(), "it is a fax in tiles; save it as PNG or PDF");
    let encoding = match compression {
        CompressionMethod::Fax4 => EncodingMode::Group4,
        CompressionMethod::Fax3 if tiff.find_tag_unsigned(T4_OPTIONS)?.unwrap_or(0_u32) & 1 == 1 => {
            EncodingMode::Group3_2D
        }
        _ => EncodingMode::Group3_1D,
    };
    let is_reversed = tiff.find_tag_unsigned(Tag::FillOrder)? == Some(2_u16);
    let shades =
        if tiff.find_tag_unsigned(Tag::PhotometricInterpretation)? == Some(1_u16) { [0, 255] } else { [255, 0] };
    let strip_rows = tiff.find_tag_unsigned(Tag::RowsPerStrip)?.unwrap_or(height).clamp(1, height);
    let (starts, lengths) = (tiff.get_tag_u64_vec(Tag::StripOffsets)?, tiff.get_tag_u64_vec(Tag::StripByteCounts)?);

    let mut pixels = vec![shades[0]; width as usize * height as usize];
    let mut is_damaged = false;
    for ((strip, start), length) in pixels.chunks_mut(width as usize * strip_rows as usize).zip(starts).zip(lengths) {
        let rest = tiff.inner().get_ref().get(start as usize..).unwrap_or_default();
        let bytes = rest.iter().take(length as usize);
        let data: Vec<u8> = bytes.map(|&byte| if is_reversed { byte.reverse_bits() } else { byte }).collect();
        let mut decode = |strict| {
            let settings = DecodeSettings {
                columns: width,
                rows: strip.len() as u32 / width,
                end_of_block: true,
                end_of_line: false,
                rows_are_byte_aligned: compression == CompressionMethod::Huffman,
                encoding,
                strict,
                cancel: None,
            };
            let mut rows = Rows { rows: strip.chunks_mut(width as usize), shades };
            let result = hayro_ccitt::decode(&data, &mut rows, &settings);
            rows.rows.len() == 0 && result.is_ok()
        };
        // A line of a fax is often garbled on its way, and the others are still worth reading.
        if !decode(true) {
            decode(false);
            is_damaged = true;
        }
    }
    Ok((GrayImage::from_raw(width, height, pixels).context("the picture is damaged")?, is_damaged))
}

struct Rows<'a> {
    rows: std::slice::ChunksMut<'a, u8>,
    /// Of the runs that the encoding calls white and black.
    shades: [u8; 2],
}

impl hayro_ccitt::Decoder for Rows<'_> {
    fn push_row(&mut self, changes: &[u32]) {
        let Some(row) = self.rows.next() else { return };
        let mut start = 0;
        for (run, &end) in changes.iter().chain(&[u32::MAX]).enumerate() {
            let end = (end as usize).clamp(start, row.len());
            row[start..end].fill(self.shades[run % 2]);
            start = end;
        }
    }
}
