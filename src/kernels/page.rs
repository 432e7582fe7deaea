//! Keys and values of 64 positions, as 16-bit integers with a scale for each position.
//!
//! That is as small as half precision and more exact, and words multiply twice as fast as floats.
//! Words are paired into lanes half a head, or half a page, apart, so that pairing needs no shuffle.

use super::rowwise::{nearest, sum_of_squares};
use super::simd::{Job, Simd};
use super::{Cpu, Rows};
use std::sync::Arc;

pub const PAGE_POSITIONS: usize = 64;
/// The length that a vector is scaled to. It leaves room for rounding, so no dot product overflows.
pub(super) const WORD_RANGE: f32 = 32_000.0;

/// The shape of attention. `dimension` is a multiple of 32.
#[derive(Clone, Copy, Debug)]
pub struct Heads {
    pub layers: usize,
    pub query_heads: usize,
    pub key_heads: usize,
    pub dimension: usize,
}

impl Heads {
    #[inline]
    fn lanes_per_head(self) -> usize {
        (self.dimension + 2) * PAGE_POSITIONS
    }

    pub fn page_bytes(self) -> usize {
        self.layers * self.key_heads * self.lanes_per_head() * size_of::<i32>()
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([i32; 16]);

/// One page for every layer and head.
#[derive(Clone)]
pub struct Page(Vec<CacheLine>);

/// One head's part of a page.
#[derive(Clone, Copy)]
pub(super) struct HeadPage<'a> {
    /// For each pair of dimensions, a lane for each position.
    pub keys: &'a [i32],
    /// For each pair of positions, a lane for each dimension.
    pub values: &'a [i32],
    pub key_scales: &'a [f32; PAGE_POSITIONS],
    pub value_scales: &'a [f32; PAGE_POSITIONS],
}

impl Page {
    pub fn new(heads: Heads) -> Self {
        Self(vec![CacheLine([0; 16]); heads.page_bytes() / size_of::<CacheLine>()])
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }

    #[inline(always)]
    pub(super) fn lanes(&self, heads: Heads, layer: usize, head: usize) -> &[i32] {
        let length = heads.lanes_per_head();
        &bytemuck::cast_slice(&self.0)[(layer * heads.key_heads + head) * length..][..length]
    }

    fn heads_mut(&mut self, heads: Heads, layer: usize) -> impl Iterator<Item = &mut [i32]> {
        let all = bytemuck::cast_slice_mut(&mut self.0).chunks_mut(heads.lanes_per_head());
        all.skip(layer * heads.key_heads).take(heads.key_heads)
    }
}

impl<'a> HeadPage<'a> {
    #[inline(always)]
    pub fn new(lanes: &'a [i32], dimension: usize) -> Self {
        let (words, scales) = lanes.split_at(dimension * PAGE_POSITIONS);
        let (keys, values) = words.split_at(words.len() / 2);
        let scales = bytemuck::cast_slice(scales).as_chunks().0;
        Self { keys, values, key_scales: &scales[0], value_scales: &scales[1] }
    }
}

impl Cpu {
    /// Appends rows of keys and values to their sequences. A sequence is its pages and the
    /// positions that its rows take; a page that another sequence shares is copied first.
    /// `cos_sin` holds RoPE's cosines and then its sines for each row.
    pub fn append<'a>(
        &self,
        heads: Heads,
        layer: usize,
        sequences: impl Iterator<Item = (&'a mut Vec<Arc<Page>>, std::ops::Range<usize>)>,
        [keys, values, cos_sin]: [&Rows; 3],
    ) {
        let task = |head| Append { head, keys, values, cos_sin, runs: Vec::new() };
        let mut tasks: Vec<_> = (0..heads.key_heads).map(task).collect();
        for (pages, positions) in sequences {
            pages.resize_with(positions.end.div_ceil(PAGE_POSITIONS), || Arc::new(Page::new(heads)));
            for (index, page) in pages.iter_mut().enumerate().skip(positions.start / PAGE_POSITIONS) {
                let first = index * PAGE_POSITIONS;
                let slots = positions.start.saturating_sub(first)..PAGE_POSITIONS.min(positions.end - first);
                for (task, lanes) in tasks.iter_mut().zip(Arc::make_mut(page).heads_mut(heads, layer)) {
                    task.runs.push((lanes, slots.clone()));
                }
            }
        }
        self.pool.each(tasks.into_iter(), |task| self.kernel.run(task));
    }
}

struct Append<'a> {
    head: usize,
    keys: &'a Rows,
    values: &'a Rows,
    cos_sin: &'a Rows,
    /// Where consecutive rows go: this head's part of a page, and the slots in it.
    runs: Vec<(&'a mut [i32], std::ops::Range<usize>)>,
}

impl Job for Append<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let dimension = self.cos_sin.width;
        let columns = self.head * dimension..(self.head + 1) * dimension;
        let mut pairs = vec![0; dimension / 2];
        let mut row = 0;
        for (lanes, slots) in self.runs {
            let (words, scales) = lanes.split_at_mut(dimension * PAGE_POSITIONS);
            let (keys, values) = words.split_at_mut(words.len() / 2);
            let scales: &mut [f32] = bytemuck::cast_slice_mut(scales);
            for slot in slots {
                scales[slot] =
                    rotate_to_words(simd, &self.keys.row(row)[columns.clone()], self.cos_sin.row(row), &mut pairs);
                for (lanes, &pair) in keys.chunks_exact_mut(PAGE_POSITIONS).zip(&pairs) {
                    lanes[slot] = pair;
                }

                let value = &self.values.row(row)[columns.clone()];
                let scale = word_scale(simd, value);
                scales[PAGE_POSITIONS + slot] = scale;
                let (pair, shift) = (slot % (PAGE_POSITIONS / 2), slot / (PAGE_POSITIONS / 2) * 16);
                for (lane, element) in values[pair * dimension..][..dimension].iter_mut().zip(value) {
                    *lane = *lane & !(0xffff << shift) | (nearest(element / scale) & 0xffff) << shift;
                }
                row += 1;
            }
        }
    }
}

#[inline(always)]
fn word_scale<S: Simd>(simd: S, vector: &[f32]) -> f32 {
    sum_of_squares(simd, vector).sqrt().max(1e-12) / WORD_RANGE
}

/// Applies the rotary position to a query or key, writes it as pairs of words, and returns their scale.
#[inline(always)]
pub(super) fn rotate_to_words<S: Simd>(simd: S, vector: &[f32], cos_sin: &[f32], pairs: &mut [i32]) -> f32 {
    // A rotation keeps the length, and RoPE's scale is at most one.
    let scale = word_scale(simd, vector);
    let (half, inverse) = (pairs.len(), 1.0 / scale);
    let (first, second, cosines, sines) =
        (&vector[..half], &vector[half..][..half], &cos_sin[..half], &cos_sin[half..][..half]);
    for index in 0..half {
        let low = nearest((first[index] * cosines[index] - second[index] * sines[index]) * inverse);
        let high = nearest((second[index] * cosines[index] + first[index] * sines[index]) * inverse);
        pairs[index] = low & 0xffff | high << 16;
    }
    scale
}
