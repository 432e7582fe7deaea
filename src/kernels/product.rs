//! Rows of activations times packed matrices.

use super::activations::{ActivationBlock, Quantise};
use super::matrix::{BLOCK, Format, LINE, Matrix, PANEL};
use super::rows::SharedRows;
use super::simd::{Job, Simd, unrolled, with_rows};
use super::{Cpu, Rows};
use std::ops::Range;

/// Blocks times lanes: the weights that stay near the core while all rows pass over them.
const LANES_PER_PASS: usize = 512;
/// One core reads memory half as fast again from several places at once as from one.
const STREAMS: usize = 4;
const TASKS_PER_THREAD: usize = 2;

impl Cpu {
    /// Multiplies the same rows by several matrices. Results are padded to whole panels.
    pub fn multiply<const N: usize>(&self, input: &Rows, matrices: [&Matrix; N]) -> [Rows; N] {
        let panels = matrices.map(|matrix| (0..matrix.outputs.div_ceil(PANEL)).collect::<Vec<_>>());
        self.multiply_panels(input, std::array::from_fn(|index| (matrices[index], &panels[index][..])))
    }

    /// Computes only the outputs of the listed panels, side by side.
    pub fn multiply_panels<const N: usize>(&self, input: &Rows, parts: [(&Matrix, &[usize]); N]) -> [Rows; N] {
        let activations = &self.quantise(input, parts.map(|(matrix, _)| matrix))[..];
        let mut outputs = parts.map(|(_, panels)| Rows::unfilled(input.count(), panels.len() * PANEL));
        let shared = outputs.each_mut().map(Rows::share);
        let mut panels_left: usize = parts.iter().map(|(_, panels)| panels.len()).sum();
        let mut tasks = Vec::new();
        for (&(matrix, panels), output) in parts.iter().zip(&shared) {
            let mut done = 0;
            while done < panels.len() {
                // Long tasks keep the weights streaming; short ones at the end let threads finish together.
                let count = panels_left.div_ceil(TASKS_PER_THREAD * self.pool.threads()).min(panels.len() - done);
                let panels = &panels[done..][..count];
                tasks.push(Product { matrix, panels, activations, output, first_column: done * PANEL });
                done += count;
                panels_left -= count;
            }
        }
        self.pool.each(tasks.into_iter(), |task| match task.matrix.format {
            Format::Bytes => self.kernel.run(InFormat::<false, false>(task)),
            Format::Nibbles => self.kernel.run(InFormat::<true, false>(task)),
            Format::OffsetNibbles => self.kernel.run(InFormat::<true, true>(task)),
        });
        outputs
    }

    fn quantise<const N: usize>(&self, input: &Rows, matrices: [&Matrix; N]) -> Vec<ActivationBlock> {
        assert!(matrices.iter().all(|matrix| matrix.inputs == input.width));
        let longest = |block| matrices.iter().map(|matrix| matrix.norms[block]).fold(0.0, f32::max);
        let weight_norms = &(0..input.width / BLOCK).map(longest).collect::<Vec<_>>();
        let mut blocks = bytemuck::zeroed_vec(input.values.len() / BLOCK);
        let values_per_task = input.values_per_task();
        let tasks = input.values.chunks(values_per_task).zip(blocks.chunks_mut(values_per_task / BLOCK));
        self.pool.each(tasks, |(rows, blocks)| self.kernel.run(Quantise { rows, weight_norms, blocks }));
        blocks
    }
}

/// One thread's share: all rows times some panels.
struct Product<'a> {
    matrix: &'a Matrix,
    panels: &'a [usize],
    activations: &'a [ActivationBlock],
    output: &'a SharedRows<'a>,
    first_column: usize,
}

struct InFormat<'a, const NIBBLES: bool, const OFFSETS: bool>(Product<'a>);

/// A few rows times two vectors of outputs, over some blocks.
struct Tile<'a> {
    weights: &'a [u8],
    blocks: Range<usize>,
    first_row: usize,
    /// The first of the outputs, within the panel and within the result.
    lane: usize,
    column: usize,
    /// This tile's share of the weights that come next, to fetch while it computes.
    upcoming: *const u8,
    stream_bytes: usize,
    upcoming_lines_per_block: usize,
}

impl<const NIBBLES: bool, const OFFSETS: bool> Job for InFormat<'_, NIBBLES, OFFSETS> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Product { matrix, panels, activations, first_column, .. } = self.0;
        let (row_blocks, block_bytes) = (matrix.inputs / BLOCK, Self::FORMAT.block_bytes());
        let rows = activations.len() / row_blocks;
        let tiles_per_panel = rows.div_ceil(S::ROWS) * PANEL / (2 * S::LANES);
        let upcoming_lines_per_block = (block_bytes / LINE).div_ceil(STREAMS * tiles_per_panel);
        let pass_length = row_blocks.div_ceil(row_blocks.div_ceil(LANES_PER_PASS / S::LANES));
        let first = &matrix.panel(panels[0])[..pass_length * block_bytes];
        for at in (0..first.len() / STREAMS).step_by(LINE) {
            for stream in 0..STREAMS {
                simd.prefetch(&first[at + stream * (first.len() / STREAMS)]);
            }
        }
        for first_block in (0..row_blocks).step_by(pass_length) {
            let blocks = first_block..row_blocks.min(first_block + pass_length);
            let bytes = blocks.start * block_bytes..blocks.end * block_bytes;
            for (index, &panel) in panels.iter().enumerate() {
                let weights = &matrix.panel(panel)[bytes.clone()];
                let next = match panels.get(index + 1) {
                    Some(&next) => &matrix.panel(next)[bytes.clone()],
                    None => &matrix.panel(panels[0])[bytes.end..],
                };
                let stream_bytes = (next.len().min(weights.len()) / STREAMS).next_multiple_of(LINE);
                let mut upcoming = &next[..stream_bytes];
                for lane in (0..PANEL).step_by(2 * S::LANES) {
                    for first_row in (0..rows).step_by(S::ROWS) {
                        let tile = Tile {
                            weights,
                            blocks: blocks.clone(),
                            first_row,
                            lane,
                            column: first_column + index * PANEL + lane,
                            upcoming: upcoming.as_ptr(),
                            stream_bytes,
                            upcoming_lines_per_block: if upcoming.is_empty() { 0 } else { upcoming_lines_per_block },
                        };
                        with_rows!(S::ROWS.min(rows - first_row), self.tile::<S>(simd, tile));
                        upcoming = upcoming.get(upcoming_lines_per_block * LINE * blocks.len()..).unwrap_or_default();
                    }
                }
            }
        }
    }
}

impl<const NIBBLES: bool, const OFFSETS: bool> InFormat<'_, NIBBLES, OFFSETS> {
    const FORMAT: Format = match (NIBBLES, OFFSETS) {
        (false, _) => Format::Bytes,
        (true, false) => Format::Nibbles,
        (true, true) => Format::OffsetNibbles,
    };

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize>(&self, simd: S, tile: Tile) {
        let (format, Product { matrix, activations, output, .. }) = (Self::FORMAT, &self.0);
        let columns = tile.column..tile.column + 2 * S::LANES;
        let block_count = tile.blocks.len();
        let mut rows = [&activations[..0]; ROWS];
        let mut sums = [[simd.splat(0.0); 2]; ROWS];
        for row in 0..ROWS {
            let first_block = (tile.first_row + row) * (matrix.inputs / BLOCK) + tile.blocks.start;
            rows[row] = &activations[first_block..][..block_count];
            if tile.blocks.start > 0 {
                // SAFETY: no other task has this panel's columns.
                let cells = unsafe { output.cells(tile.first_row + row, columns.clone()) };
                sums[row] = [simd.load(cells), simd.load(&cells[S::LANES..])];
            }
        }

        assert!(tile.weights.len() == block_count * format.block_bytes() && tile.lane + 2 * S::LANES <= PANEL);
        let mut upcoming = tile.upcoming;
        let mut values = tile.weights[format.lane_at(tile.lane)..].as_ptr();
        let mut halves = tile.weights[2 * tile.lane..].as_ptr();
        // SAFETY: by the assertion, this tile's lanes lie inside each block.
        let read = |start: *const u8, at, length| unsafe { std::slice::from_raw_parts(start.add(at), length) };
        for index in 0..block_count {
            for _ in 0..tile.upcoming_lines_per_block {
                for stream in 0..STREAMS {
                    simd.prefetch(upcoming.wrapping_add(stream * tile.stream_bytes));
                }
                upcoming = upcoming.wrapping_add(LINE);
            }
            let mut dots = [[simd.splat_int(0); 2]; ROWS];
            for row in 0..ROWS {
                dots[row] = [simd.splat_int(rows[row][index].starts[usize::from(NIBBLES)]); 2];
            }
            unrolled!(step in [0, 1, 2, 3, 4, 5, 6, 7] {
                let mut weights = [simd.splat_int(0); 2];
                for vector in 0..2 {
                    let line = if NIBBLES { step / 2 } else { step };
                    let stored = simd.load_ints(read(values, format.lane_at(vector * S::LANES) + line * LINE, 4 * S::LANES));
                    weights[vector] = match (NIBBLES, step % 2) {
                        (false, _) => stored,
                        (true, 0) => simd.low_nibbles(stored),
                        (true, _) => simd.high_nibbles(stored),
                    };
                }
                for row in 0..ROWS {
                    let quad = simd.splat_int(rows[row][index].quads[step]);
                    for vector in 0..2 {
                        dots[row][vector] = simd.dot_bytes(dots[row][vector], weights[vector], quad);
                    }
                }
            });
            for vector in 0..2 {
                let at = 2 * vector * S::LANES;
                let scales = simd.load_halves(read(halves, format.scales_at() + at, 2 * S::LANES));
                for row in 0..ROWS {
                    let (activation, sum) = (&rows[row][index], &mut sums[row][vector]);
                    let dot = simd.to_floats(simd.widen(dots[row][vector]));
                    *sum = simd.mul_add(dot, simd.mul(scales, simd.splat(activation.scale)), *sum);
                    if OFFSETS {
                        let offsets = simd.load_halves(read(halves, format.offsets_at() + at, 2 * S::LANES));
                        *sum = simd.mul_add(offsets, simd.splat(activation.sum), *sum);
                    }
                }
            }
            (values, halves) = (values.wrapping_add(format.block_bytes()), halves.wrapping_add(format.block_bytes()));
        }

        for row in 0..ROWS {
            // SAFETY: no other task has this panel's columns.
            let cells = unsafe { output.cells(tile.first_row + row, columns.clone()) };
            simd.store(sums[row][0], cells);
            simd.store(sums[row][1], &mut cells[S::LANES..]);
        }
    }
}
