//! Activations rounded to 8 bits, with a scale for each block of 32.
//!
//! AVX2 has no byte dot product. It multiplies bytes into 16-bit sums, and widening those at
//! every step would halve its speed. So for it the scale is chosen such that a whole block's sums
//! provably fit 16 bits: by Cauchy-Schwarz, a sum is at most the length of its activations times
//! the length of its weights, and the matrix knows its longest weights.

use super::matrix::{BLOCK, Format};
use super::rowwise::nearest;
use super::simd::{Job, Simd};
use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ActivationBlock {
    /// Four signed bytes each, of values 8 apart, which packs without a shuffle.
    pub quads: [i32; BLOCK / 4],
    pub scale: f32,
    /// The sum of the block's values, scaled.
    pub sum: f32,
    /// Where a lane's sums start, to cancel the zero of byte and of nibble weights.
    pub starts: [i32; 2],
}

pub(super) struct Quantise<'a> {
    pub rows: &'a [f32],
    /// For each block of a row, the length of the longest weights that it will meet.
    pub weight_norms: &'a [f32],
    pub blocks: &'a mut [ActivationBlock],
}

impl Job for Quantise<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let width = self.weight_norms.len();
        for (row, blocks) in self.rows.as_chunks().0.chunks(width).zip(self.blocks.chunks_mut(width)) {
            // Scales first, so that their long chains of dependent steps overlap.
            for ((values, block), &norm) in row.iter().zip(blocks.iter_mut()).zip(self.weight_norms) {
                block.scale = scale(simd, values, norm);
            }
            for (values, block) in row.iter().zip(blocks) {
                // Opaque, or the compiler would vectorise across blocks, with slow gathers.
                round::<S>(values, std::hint::black_box(block));
            }
        }
    }
}

#[inline(always)]
fn scale<S: Simd>(simd: S, values: &[f32; BLOCK], weight_norm: f32) -> f32 {
    let mut peak = simd.splat(1e-30);
    for lanes in values.chunks(S::LANES) {
        peak = simd.max(peak, simd.abs(simd.load(lanes)));
    }
    if !S::NARROW_SUMS {
        return simd.lane_max(peak) / 127.0;
    }
    // Values 8 apart, times weights of up to 255, meet in one saturating sum. So their sum too
    // must stay within 127, or 128 once rounded.
    let mut longest = 0.0;
    for half in values.as_chunks::<16>().0 {
        let (first, second) = (simd.load(half), simd.load(&half[8..]));
        peak = simd.max(peak, simd.abs(simd.add(first, second)));
        longest = simd.lane_sum(simd.mul_add(first, first, simd.mul(second, second))).max(longest);
    }
    // Rounding 16 values lengthens them by at most 2.
    let longest_allowed = f32::from(i16::MAX) / (weight_norm + 1.0) - 2.0;
    (simd.lane_max(peak) * (1.0 / 127.0)).max(longest.sqrt() / longest_allowed)
}

#[inline(always)]
fn round<S: Simd>(values: &[f32; BLOCK], block: &mut ActivationBlock) {
    let inverse = 1.0 / block.scale;
    let (mut quads, mut halves) = ([0; 8], [0; 8]);
    for lane in 0..8 {
        let mut rounded = [0; 4];
        for byte in 0..4 {
            rounded[byte] = nearest(values[8 * byte + lane] * inverse);
            quads[lane] |= (rounded[byte] & 0xff) << (8 * byte);
        }
        halves[lane] = rounded[0] + rounded[1] + ((rounded[2] + rounded[3]) << 16);
    }
    let halves: i32 = halves.iter().sum();
    let first = i32::from(halves as i16);
    let second = (halves - first) >> 16;
    block.quads = quads;
    block.sum = (first + second) as f32 * block.scale;
    for (start, format) in block.starts.iter_mut().zip([Format::Bytes, Format::Nibbles]) {
        let excess = S::WEIGHT_BIAS - format.zero();
        // Narrow sums may wrap on the way: only where they end has to fit.
        *start = if S::NARROW_SUMS {
            (excess * first) & 0xffff | (excess * second) << 16
        } else {
            excess * (first + second)
        };
    }
}
