//! From stored tensors to the kernels' packed matrices.
//!
//! Q8_0, Q5_0, Q4_0, Q4_1 and Q4_K keep their own integers. Every other type is rounded to 8 bits.

use super::weights::{Stored, dequantise};
use crate::kernels::{BLOCK, Format, Pool, WeightBlock};
use anyhow::Result;
use candle_core::quantized::GgmlDType;
use std::array::from_fn;

pub fn format(kind: GgmlDType) -> Format {
    match kind {
        GgmlDType::Q4_0 => Format::Nibbles,
        GgmlDType::Q4_1 | GgmlDType::Q4K => Format::OffsetNibbles,
        _ => Format::Bytes,
    }
}

pub fn pack(stored: &Stored, pool: &Pool) -> Result<Vec<u8>> {
    let (bytes, row_bytes) = (stored.read()?, stored.row_bytes());
    // Tried once here, since packing cannot fail halfway.
    blocks(stored.kind, &bytes[..row_bytes])?;
    let read = |rows: std::ops::Range<usize>| {
        blocks(stored.kind, &bytes[rows.start * row_bytes..rows.end * row_bytes]).expect("candle read the first row")
    };
    Ok(format(stored.kind).pack(stored.shape[0], stored.shape[1], pool, read))
}

fn half(bytes: &[u8]) -> f32 {
    half::f16::from_le_bytes([bytes[0], bytes[1]]).to_f32()
}

/// Sixteen bytes hold the first 16 values in their low nibbles, and the others in their high ones.
fn nibble(bytes: &[u8], index: usize) -> i8 {
    (bytes[index % 16] >> (index / 16 * 4) & 15) as i8
}

fn blocks(kind: GgmlDType, bytes: &[u8]) -> Result<Vec<WeightBlock>> {
    let stored = bytes.chunks_exact(kind.type_size());
    let scaled = |block: &[u8], values| WeightBlock { values, scale: half(block), offset: 0.0 };
    Ok(match kind {
        GgmlDType::Q8_0 => stored.map(|block| scaled(block, from_fn(|index| block[2 + index] as i8))).collect(),
        GgmlDType::Q4_0 => stored.map(|block| scaled(block, from_fn(|index| nibble(&block[2..], index) - 8))).collect(),
        GgmlDType::Q5_0 => {
            let fifth_bit = |block: &[u8], index: usize| (block[2 + index / 8] >> (index % 8) & 1) as i8;
            stored
                .map(|block| {
                    scaled(block, from_fn(|index| nibble(&block[6..], index) + 16 * fifth_bit(block, index) - 16))
                })
                .collect()
        }
        GgmlDType::Q4_1 => {
            let offset = |block: &[u8]| half(&block[2..]) + 8.0 * half(block);
            stored
                .map(|block| WeightBlock {
                    offset: offset(block),
                    ..scaled(block, from_fn(|index| nibble(&block[4..], index) - 8))
                })
                .collect()
        }
        GgmlDType::Q4K => stored.flat_map(|group| (0..8).map(|part| q4k_block(group, part))).collect(),
        _ => dequantise(kind, bytes)?.as_chunks::<BLOCK>().0.iter().map(WeightBlock::quantise).collect(),
    })
}

/// A group is two half-precision factors, eight 6-bit scales and minimums in 12 bytes, and 256 nibbles.
fn q4k_block(group: &[u8], part: usize) -> WeightBlock {
    let (small, nibbles) = (&group[4..16], &group[16 + part / 2 * BLOCK..]);
    let (scale, minimum) = match part {
        0..4 => (small[part] & 63, small[part + 4] & 63),
        _ => (small[part + 4] & 15 | small[part - 4] >> 6 << 4, small[part + 4] >> 4 | small[part] >> 6 << 4),
    };
    let (scale, minimum) = (half(group) * f32::from(scale), half(&group[2..]) * f32::from(minimum));
    WeightBlock {
        values: from_fn(|index| (nibbles[index] >> (part % 2 * 4) & 15) as i8 - 8),
        scale,
        offset: 8.0 * scale - minimum,
    }
}
