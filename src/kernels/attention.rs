//! Causal attention, a page at a time.
//!
//! Queries that read the same page are multiplied with it together, whichever sequence they come
//! from, so a prompt that a batch shares is one matrix product. Pages lie at fixed positions and
//! are folded in one by one, so a query's result is the same in any company.

use super::matrix::LINE;
use super::page::{HeadPage, Heads, PAGE_POSITIONS, Page, WORD_RANGE, rotate_to_words};
use super::rows::SharedRows;
use super::simd::{Job, Simd, unrolled, with_rows};
use super::{Cpu, Rows};
use std::ops::Range;
use std::sync::Arc;

/// As many queries as fit the first-level cache beside a page.
const QUERIES_PER_TASK: usize = 48;
const HALF_PAGE: usize = PAGE_POSITIONS / 2;
const STEPS_AT_ONCE: usize = 4;
const HIDDEN: f32 = -1e30;

pub struct Queries<'a> {
    pub rows: &'a Rows,
    /// Each row's cosines and then its sines.
    pub cos_sin: &'a Rows,
    /// Each row's pages, and its position in them.
    pub row_positions: &'a [(&'a [Arc<Page>], usize)],
    /// How many positions a row sees, its own included.
    pub window: usize,
    pub score_divisor: f32,
}

impl Queries<'_> {
    #[inline]
    fn first_visible(&self, position: usize) -> usize {
        (position + 1).saturating_sub(self.window)
    }
}

impl Cpu {
    pub fn attend(&self, heads: Heads, layer: usize, queries: &Queries) -> Rows {
        let mut result = Rows::unfilled(queries.rows.count(), queries.rows.width);
        let output = &result.share();
        let per_head = queries.rows.count() * heads.query_heads / heads.key_heads;
        let tasks = (0..heads.key_heads).flat_map(|head| {
            (0..per_head)
                .step_by(QUERIES_PER_TASK)
                .map(move |first| (head, first..per_head.min(first + QUERIES_PER_TASK)))
        });
        self.pool.each(tasks, |(head, share)| self.kernel.run(Attend { heads, layer, head, share, queries, output }));
        result
    }
}

/// Some of the queries that read one key head, counted row by row.
struct Attend<'a> {
    heads: Heads,
    layer: usize,
    head: usize,
    share: Range<usize>,
    queries: &'a Queries<'a>,
    output: &'a SharedRows<'a>,
}

/// Neighbouring queries that read the same page.
struct Run<'a> {
    lanes: &'a [i32],
    first_position: usize,
    queries: Range<usize>,
}

/// One query's softmax so far.
#[derive(Clone, Copy)]
struct Query {
    position: usize,
    first_visible: usize,
    scale: f32,
    top_score: f32,
    total_weight: f32,
}

struct Softmax {
    dimension: usize,
    queries: Vec<Query>,
    /// Each query as pairs of words.
    words: Vec<i32>,
    /// Each query's weighted sum of values.
    sums: Vec<f32>,
}

impl<'a> Attend<'a> {
    /// The row and the columns of a query.
    #[inline]
    fn locate(&self, query: usize) -> (usize, Range<usize>) {
        let group = self.heads.query_heads / self.heads.key_heads;
        let first = (self.head * group + query % group) * self.heads.dimension;
        (query / group, first..first + self.heads.dimension)
    }

    fn runs(&self) -> Vec<Run<'a>> {
        let row_positions: Vec<_> =
            self.share.clone().map(|query| self.queries.row_positions[self.locate(query).0]).collect();
        let last_position = row_positions.iter().map(|&(_, position)| position).max().unwrap_or(0);
        let mut runs = Vec::<Run>::new();
        for first_position in (0..=last_position).step_by(PAGE_POSITIONS) {
            let mut previous = None;
            for (query, &(pages, position)) in row_positions.iter().enumerate() {
                let is_seen = position >= first_position
                    && self.queries.first_visible(position) < first_position + PAGE_POSITIONS;
                let page = is_seen.then(|| &pages[first_position / PAGE_POSITIONS]);
                match (page, previous, runs.last_mut()) {
                    (Some(page), Some(previous), Some(run)) if Arc::ptr_eq(page, previous) => run.queries.end += 1,
                    (Some(page), ..) => {
                        let lanes = page.lanes(self.heads, self.layer, self.head);
                        runs.push(Run { lanes, first_position, queries: query..query + 1 });
                    }
                    (None, ..) => {}
                }
                previous = page;
            }
        }
        runs
    }
}

impl Job for Attend<'_> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (dimension, count) = (self.heads.dimension, self.share.len());
        let mut softmax = Softmax {
            dimension,
            queries: Vec::with_capacity(count),
            words: vec![0; count * dimension / 2],
            sums: vec![0.0; count * dimension],
        };
        for (query, words) in self.share.clone().zip(softmax.words.chunks_mut(dimension / 2)) {
            let (row, columns) = self.locate(query);
            let scale =
                rotate_to_words(simd, &self.queries.rows.row(row)[columns], self.queries.cos_sin.row(row), words);
            let scale = scale * std::f32::consts::LOG2_E / self.queries.score_divisor;
            let position = self.queries.row_positions[row].1;
            softmax.queries.push(Query {
                position,
                first_visible: self.queries.first_visible(position),
                scale,
                top_score: HIDDEN,
                total_weight: 0.0,
            });
        }

        let runs = self.runs();
        for (index, run) in runs.iter().enumerate() {
            let page = HeadPage::new(run.lanes, dimension);
            let next: &[u8] = bytemuck::cast_slice(runs.get(index + 1).unwrap_or(run).lanes);
            // Keys and values are fetched side by side, as two streams are faster than one.
            let (keys, values) = next.split_at(next.len() / 2);
            let mut upcoming = keys.chunks(LINE).zip(values.chunks(LINE));
            let lines_per_tile = upcoming.len().div_ceil(run.queries.len().div_ceil(S::ROWS));
            for first in run.queries.clone().step_by(S::ROWS) {
                for (keys, values) in upcoming.by_ref().take(lines_per_tile) {
                    simd.prefetch(keys.as_ptr());
                    simd.prefetch(values.as_ptr());
                }
                with_rows!(
                    S::ROWS.min(run.queries.end - first),
                    softmax.fold_in::<S>(simd, page, run.first_position, first)
                );
            }
        }

        for ((query, state), sums) in self.share.clone().zip(&softmax.queries).zip(softmax.sums.chunks(dimension)) {
            let (row, columns) = self.locate(query);
            // SAFETY: each query belongs to one task.
            let cells = unsafe { self.output.cells(row, columns) };
            for (cell, sum) in cells.iter_mut().zip(sums) {
                *cell = sum / state.total_weight;
            }
        }
    }
}

impl Softmax {
    /// Folds a page into `ROWS` queries, from `first` on.
    #[inline(always)]
    fn fold_in<S: Simd, const ROWS: usize>(&mut self, simd: S, page: HeadPage, first_position: usize, first: usize) {
        let dimension = self.dimension;
        let queries = &mut self.queries[first..][..ROWS];
        let (mut words, mut visible) = ([&self.words[..0]; ROWS], [0; ROWS]);
        for row in 0..ROWS {
            words[row] = &self.words[(first + row) * (dimension / 2)..][..dimension / 2];
            visible[row] = PAGE_POSITIONS.min(queries[row].position + 1 - first_position);
        }
        let most_visible = visible.into_iter().max().unwrap_or(0);

        let mut scores = [[HIDDEN; PAGE_POSITIONS]; ROWS];
        for slot in (0..most_visible).step_by(2 * S::LANES) {
            let dots = word_tile(simd, words, page.keys, PAGE_POSITIONS, slot);
            for vector in 0..2 {
                let slot = slot + vector * S::LANES;
                let scales = simd.load(&page.key_scales[slot..]);
                for row in 0..ROWS {
                    simd.store(simd.mul(simd.to_floats(dots[row][vector]), scales), &mut scores[row][slot..]);
                }
            }
        }

        // Each stage runs over all rows before the next, so that their reductions overlap.
        let mut top_scores = [0.0; ROWS];
        for row in 0..ROWS {
            if visible[row] < PAGE_POSITIONS {
                scores[row][visible[row]..].fill(HIDDEN);
            }
            if queries[row].first_visible > first_position {
                scores[row][..queries[row].first_visible - first_position].fill(HIDDEN);
            }
            let mut top = simd.splat(HIDDEN);
            for lanes in scores[row].chunks_exact(S::LANES) {
                top = simd.max(top, simd.load(lanes));
            }
            top_scores[row] = queries[row].top_score.max(simd.lane_max(top) * queries[row].scale);
        }
        let (mut fades, mut steps) = ([1.0; ROWS], [0.0; ROWS]);
        for row in 0..ROWS {
            let query = &mut queries[row];
            let (mut total, mut scaled_total) = (simd.splat(0.0), simd.splat(0.0));
            for slot in (0..PAGE_POSITIONS).step_by(S::LANES) {
                let score = simd.load(&scores[row][slot..]);
                let weights = simd.exp2(simd.mul_add(score, simd.splat(query.scale), simd.splat(-top_scores[row])));
                let scaled = simd.mul(weights, simd.load(&page.value_scales[slot..]));
                (total, scaled_total) = (simd.add(total, weights), simd.add(scaled_total, scaled));
                simd.store(scaled, &mut scores[row][slot..]);
            }
            if top_scores[row] > query.top_score {
                fades[row] = (query.top_score - top_scores[row]).exp2();
                query.top_score = top_scores[row];
            }
            query.total_weight = query.total_weight * fades[row] + simd.lane_sum(total);
            // Weights that add up to a word's range cannot overflow a sum of words.
            steps[row] = simd.lane_sum(scaled_total) * (1.0 / WORD_RANGE) + 1e-35;
        }
        let mut weights = [[0; HALF_PAGE]; ROWS];
        for row in 0..ROWS {
            let inverse = simd.splat(1.0 / steps[row]);
            for slot in (0..HALF_PAGE).step_by(S::LANES) {
                let low = simd.round(simd.mul(simd.load(&scores[row][slot..]), inverse));
                let high = simd.round(simd.mul(simd.load(&scores[row][HALF_PAGE + slot..]), inverse));
                simd.store_ints(simd.pair_words(low, high), &mut weights[row][slot..]);
            }
        }

        for row in 0..ROWS {
            words[row] = &weights[row][..most_visible.min(HALF_PAGE).next_multiple_of(STEPS_AT_ONCE)];
        }
        for column in (0..dimension).step_by(2 * S::LANES) {
            let dots = word_tile(simd, words, page.values, dimension, column);
            for row in 0..ROWS {
                let sums = &mut self.sums[(first + row) * dimension + column..][..2 * S::LANES];
                for vector in 0..2 {
                    let sums = &mut sums[vector * S::LANES..];
                    let faded = simd.mul(simd.load(sums), simd.splat(fades[row]));
                    simd.store(simd.mul_add(simd.to_floats(dots[row][vector]), simd.splat(steps[row]), faded), sums);
                }
            }
        }
    }
}

/// Rows of word pairs times two vectors of columns, from `column` on, of a matrix `width` lanes wide.
#[inline(always)]
fn word_tile<S: Simd, const ROWS: usize>(
    simd: S,
    rows: [&[i32]; ROWS],
    matrix: &[i32],
    width: usize,
    column: usize,
) -> [[S::Ints; 2]; ROWS] {
    let steps = rows[0].len();
    assert!(steps.is_multiple_of(STEPS_AT_ONCE) && rows.iter().all(|row| row.len() == steps));
    assert!(column + 2 * S::LANES <= width && steps * width <= matrix.len());
    let mut dots = [[simd.splat_int(0); 2]; ROWS];
    for group in 0..steps / STEPS_AT_ONCE {
        unrolled!(step in [0, 1, 2, 3] {
            let step = group * STEPS_AT_ONCE + step;
            // SAFETY: in bounds by the assertions.
            let lanes = unsafe { matrix.get_unchecked(step * width + column..).get_unchecked(..2 * S::LANES) };
            let columns = [simd.load_ints(lanes), simd.load_ints(&lanes[S::LANES..])];
            for row in 0..ROWS {
                // SAFETY: likewise.
                let pair = simd.splat_int(unsafe { *rows[row].get_unchecked(step) });
                for vector in 0..2 {
                    dots[row][vector] = simd.dot_words(dots[row][vector], columns[vector], pair);
                }
            }
        });
    }
    dots
}
