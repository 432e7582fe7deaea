//! Weights repacked so that a vector's lanes are outputs, which leaves no horizontal sums.
//!
//! A matrix is a header and then panels of 32 outputs. A panel is a run of blocks of 32 inputs.
//! A block is two halves of 16 outputs, each a few cache lines in which every output has four
//! weights, 8 inputs apart; then the 32 outputs' scales, and their offsets if the format has any.

use super::Pool;
use half::f16;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// The inputs that share a scale.
pub const BLOCK: usize = 32;
/// The outputs that are stored together.
pub const PANEL: usize = 32;
pub(super) const LINE: usize = 64;

pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Bytes,
    Nibbles,
    OffsetNibbles,
}

/// 32 weights, each `value * scale + offset`. The nibble formats hold values from -8 to 7.
#[derive(Clone, Copy, Debug, Default)]
pub struct WeightBlock {
    pub values: [i8; BLOCK],
    pub scale: f32,
    pub offset: f32,
}

impl WeightBlock {
    /// Rounds to 8 bits, as Q8_0 does.
    pub fn quantise(weights: &[f32; BLOCK]) -> Self {
        let scale = weights.iter().fold(0f32, |peak, weight| peak.max(weight.abs())) / 127.0;
        let inverse = if scale > 0.0 { 1.0 / scale } else { 0.0 };
        Self { values: weights.map(|weight| super::rowwise::nearest(weight * inverse) as i8), scale, offset: 0.0 }
    }

    /// The larger length of the two halves that `Simd::NARROW_SUMS` adds up apart.
    fn half_norm(&self) -> f32 {
        let squares = |half: &[i8]| half.iter().map(|&value| i32::from(value).pow(2)).sum::<i32>();
        (squares(&self.values[..16]).max(squares(&self.values[16..])) as f32).sqrt()
    }
}

impl Format {
    /// What is added to a value to store it unsigned.
    #[inline(always)]
    pub(super) const fn zero(self) -> i32 {
        if matches!(self, Self::Bytes) { 128 } else { 8 }
    }

    #[inline(always)]
    const fn half_bytes(self) -> usize {
        if matches!(self, Self::Bytes) { 8 * LINE } else { 4 * LINE }
    }

    #[inline(always)]
    pub(super) const fn scales_at(self) -> usize {
        2 * self.half_bytes()
    }

    #[inline(always)]
    pub(super) const fn offsets_at(self) -> usize {
        self.scales_at() + LINE
    }

    #[inline(always)]
    pub(super) const fn block_bytes(self) -> usize {
        self.offsets_at() + if matches!(self, Self::OffsetNibbles) { LINE } else { 0 }
    }

    /// Where in a block the first four weights of an output lie.
    #[inline(always)]
    pub(super) const fn lane_at(self, output: usize) -> usize {
        output / 16 * self.half_bytes() + output % 16 * 4
    }

    /// The byte in a block, and the shift in that byte, of one weight.
    #[inline(always)]
    fn place(self, output: usize, input: usize) -> (usize, usize) {
        let step = input % 8;
        let (line, shift) = if self == Self::Bytes { (step, 0) } else { (step / 2, step % 2 * 4) };
        (self.lane_at(output) + line * LINE + input / 8, shift)
    }

    fn write(self, weights: &WeightBlock, output: usize, block: &mut [u8]) {
        for (input, &value) in weights.values.iter().enumerate() {
            let (at, shift) = self.place(output, input);
            block[at] |= ((i32::from(value) + self.zero()) << shift) as u8;
        }
        let mut write_half =
            |at: usize, value| block[at + 2 * output..][..2].copy_from_slice(&f16::from_f32(value).to_le_bytes());
        write_half(self.scales_at(), weights.scale);
        if self == Self::OffsetNibbles {
            write_half(self.offsets_at(), weights.offset);
        }
    }

    fn read(self, output: usize, block: &[u8]) -> [f32; BLOCK] {
        let read_half = |at: usize| f16::from_le_bytes([block[at + 2 * output], block[at + 2 * output + 1]]).to_f32();
        let scale = read_half(self.scales_at());
        let offset = if self == Self::OffsetNibbles { read_half(self.offsets_at()) } else { 0.0 };
        std::array::from_fn(|input| {
            let (at, shift) = self.place(output, input);
            let stored = i32::from(block[at] >> shift) & (2 * self.zero() - 1);
            (stored - self.zero()) as f32 * scale + offset
        })
    }

    fn header_bytes(inputs: usize) -> usize {
        (inputs / BLOCK * size_of::<f32>()).next_multiple_of(LINE)
    }

    /// The size of a packed matrix: a whole number of cache lines.
    pub fn packed_bytes(self, outputs: usize, inputs: usize) -> usize {
        Self::header_bytes(inputs) + outputs.div_ceil(PANEL) * (inputs / BLOCK) * self.block_bytes()
    }

    /// Packs a matrix. `read` gives the blocks of some outputs, one output after another.
    pub fn pack(
        self,
        outputs: usize,
        inputs: usize,
        pool: &Pool,
        read: impl Fn(Range<usize>) -> Vec<WeightBlock> + Sync,
    ) -> Vec<u8> {
        let blocks = inputs / BLOCK;
        let mut packed = vec![0; self.packed_bytes(outputs, inputs)];
        let (header, panels) = packed.split_at_mut(Self::header_bytes(inputs));
        let norms = Mutex::new(vec![0f32; blocks]);
        pool.each(panels.chunks_mut(blocks * self.block_bytes()).enumerate(), |(index, panel)| {
            let mut panel_norms = vec![0f32; blocks];
            for (output, row) in read(index * PANEL..outputs.min((index + 1) * PANEL)).chunks(blocks).enumerate() {
                for ((weights, block), norm) in
                    row.iter().zip(panel.chunks_mut(self.block_bytes())).zip(&mut panel_norms)
                {
                    self.write(weights, output, block);
                    *norm = norm.max(weights.half_norm());
                }
            }
            norms.lock().unwrap().iter_mut().zip(panel_norms).for_each(|(norm, found)| *norm = norm.max(found));
        });
        header[..blocks * size_of::<f32>()].copy_from_slice(bytemuck::cast_slice(&norms.into_inner().unwrap()));
        packed
    }
}

#[derive(Clone)]
pub struct Matrix {
    pub(super) format: Format,
    pub outputs: usize,
    pub inputs: usize,
    /// For each block of inputs, the largest `half_norm` of any output.
    pub(super) norms: Vec<f32>,
    bytes: SharedBytes,
    panels_at: usize,
}

impl Matrix {
    /// Views what [`Format::pack`] made, which lies in `bytes` from `start`.
    pub fn new(format: Format, outputs: usize, inputs: usize, bytes: SharedBytes, start: usize) -> Self {
        let packed = &(*bytes).as_ref()[start..][..format.packed_bytes(outputs, inputs)];
        let norms = bytemuck::pod_collect_to_vec(&packed[..inputs / BLOCK * size_of::<f32>()]);
        Self { format, outputs, inputs, norms, bytes, panels_at: start + Format::header_bytes(inputs) }
    }

    #[inline]
    pub(super) fn panel(&self, index: usize) -> &[u8] {
        let length = self.inputs / BLOCK * self.format.block_bytes();
        &(*self.bytes).as_ref()[self.panels_at + index * length..][..length]
    }

    /// The weights of one output, which for an embedding table is a token's vector.
    pub fn read_weights(&self, output: usize, weights: &mut [f32]) {
        for (weights, block) in
            weights.as_chunks_mut().0.iter_mut().zip(self.panel(output / PANEL).chunks(self.format.block_bytes()))
        {
            *weights = self.format.read(output % PANEL, block);
        }
    }
}
