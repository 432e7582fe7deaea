//! Attention for a whole pass in a few batched products, however many sequences it has.
//!
//! Sequences of about the same size form a group, padded to one shape. The prompt that they share is
//! read once, in one product for all their rows; only each one's own keys and values are gathered.

use super::cache::{Slots, ZERO_SLOT};
use super::{RowPosition, TensorBackend};
use crate::model::lm::Feed;
use anyhow::Result;
use candle_core::Tensor;
use candle_nn::ops;
use std::collections::BTreeMap;

/// A longer run of one sequence's rows is cut up, so that its earlier rows skip its later keys.
const MAX_PIECE_ROWS: usize = 256;
/// Bounds the memory of a group, as a count of scores and gathered values.
const MAX_GROUP_VALUES: usize = 1 << 28;
/// Tensor cores want sizes that are multiples of this.
const ALIGNMENT: usize = 8;
const HIDDEN: f64 = -1e30;

pub struct Groups {
    groups: Vec<Group>,
    /// For each row of the pass, its place among the groups' padded rows.
    sources: Tensor,
}

struct Group {
    pieces: usize,
    /// The rows of the pass, piece by piece.
    rows: Tensor,
    own: Part,
    /// The shared prefix. Its slots are padded with room for the own part's scores, so that one softmax covers both.
    shared: Option<Part>,
}

/// Some keys, and what is added to their scores to hide them.
struct Part {
    slots: Tensor,
    mask: Option<Tensor>,
}

/// Neighbouring rows of one sequence.
struct Piece<'a> {
    first_row: usize,
    row_positions: &'a [RowPosition],
    /// Up to the last row's own.
    slots: &'a [usize],
}

impl Groups {
    pub fn new(
        backend: &TensorBackend,
        feeds: &[Feed<Slots>],
        row_positions: &[RowPosition],
        window: usize,
    ) -> Result<Self> {
        let slots: Vec<_> = feeds.iter().map(|feed| feed.cache.state.list()).collect();
        let (mut alike, mut first_row) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for row_positions in row_positions
            .chunk_by(|a, b| a.feed == b.feed)
            .flat_map(|row_positions| row_positions.chunks(MAX_PIECE_ROWS))
        {
            let last = row_positions[row_positions.len() - 1];
            let slots = &slots[last.feed][..=last.position];
            let sizes = [row_positions.len().max(16), slots.len().max(256)].map(|size| (size - 1).ilog2() / 2);
            alike.entry((slots[0], sizes)).or_default().push(Piece { first_row, row_positions, slots });
            first_row += row_positions.len();
        }

        let (mut groups, mut sources, mut padded_rows) = (Vec::new(), vec![0; row_positions.len()], 0);
        for pieces in alike.values() {
            let heads = backend.heads;
            let (rows, shared, own) = sizes(backend, pieces);
            let values = rows * heads.query_heads * (shared + own) + own * heads.key_heads * heads.dimension;
            for pieces in pieces.chunks((MAX_GROUP_VALUES / values).max(1)) {
                groups.push(Group::new(backend, pieces, (rows, shared, own), window)?);
                for piece in pieces {
                    (0..piece.row_positions.len()).for_each(|row| sources[piece.first_row + row] = padded_rows + row);
                    padded_rows += rows;
                }
            }
        }
        Ok(Self { groups, sources: backend.indices(sources)? })
    }

    /// The queries and the result are (key heads, rows, the columns of their query heads).
    pub fn attend(&self, backend: &TensorBackend, queries: &Tensor, log: &[Tensor; 2]) -> Result<Tensor> {
        let results = self.groups.iter().map(|group| group.attend(backend, queries, log));
        Ok(Tensor::cat(&results.collect::<Result<Vec<_>>>()?, 1)?.contiguous()?.index_select(&self.sources, 1)?)
    }
}

/// The rows of the longest piece, the positions that all share, and the most that one has beyond those.
fn sizes(backend: &TensorBackend, pieces: &[Piece]) -> (usize, usize, usize) {
    let most = |size: fn(&Piece) -> usize| pieces.iter().map(size).max().unwrap_or(0);
    let in_common = |piece: &Piece| {
        pieces[0].slots.iter().zip(&piece.slots[..piece.row_positions[0].position]).take_while(|(a, b)| a == b).count()
    };
    let can_share = pieces.len() > 1 && !backend.differentiable;
    let shared = if can_share { pieces.iter().map(in_common).min().unwrap_or(0) / ALIGNMENT * ALIGNMENT } else { 0 };
    (
        most(|piece| piece.row_positions.len()),
        shared,
        (most(|piece| piece.slots.len()) - shared).next_multiple_of(ALIGNMENT),
    )
}

impl Group {
    fn new(
        backend: &TensorBackend,
        pieces: &[Piece],
        (rows, shared, own): (usize, usize, usize),
        window: usize,
    ) -> Result<Self> {
        // A short piece repeats its last row.
        let padded_rows = || {
            pieces.iter().flat_map(|piece| (0..rows).map(move |row| (piece, row.min(piece.row_positions.len() - 1))))
        };
        let heads_per_key = backend.heads.query_heads / backend.heads.key_heads;
        let positions =
            padded_rows().flat_map(|(piece, row)| vec![piece.row_positions[row].position as f32; heads_per_key]);
        let positions = Tensor::from_iter(positions, &backend.device)?.unsqueeze(1)?;
        let mask = |keys: std::ops::Range<usize>| -> Result<_> {
            let back =
                positions.broadcast_sub(&Tensor::arange(keys.start as f32, keys.end as f32, &backend.device)?)?;
            let hidden = back.lt(0.0)?.maximum(&back.ge(window as f64)?)?;
            Ok((hidden.to_dtype(backend.precision)? * HIDDEN)?.flatten_all()?)
        };
        let own_slots = pieces.iter().flat_map(|piece| padded(&piece.slots[shared..], own));
        let shared_part = || -> Result<_> {
            let slots = backend.indices(padded(&pieces[0].slots[..shared], shared + own))?;
            Ok(Part { slots, mask: (shared + own > window).then(|| mask(0..shared + own)).transpose()? })
        };
        Ok(Self {
            pieces: pieces.len(),
            rows: backend.indices(padded_rows().map(|(piece, row)| piece.first_row + row))?,
            own: Part { slots: backend.indices(own_slots)?, mask: Some(mask(shared..shared + own)?) },
            shared: (shared > 0).then(shared_part).transpose()?,
        })
    }

    fn attend(&self, backend: &TensorBackend, queries: &Tensor, [keys, values]: &[Tensor; 2]) -> Result<Tensor> {
        let (key_heads, dimension) = (backend.heads.key_heads, backend.heads.dimension);
        let queries = queries.index_select(&self.rows, 1)?;
        // The own parts are a product for each head and piece, and the shared part one for each head.
        let gather =
            |log: &Tensor, part: &Part, products| log.index_select(&part.slots, 1)?.reshape((products, (), dimension));
        let score = |part: &Part, queries: &Tensor, keys: &Tensor| {
            let scores = queries.matmul(&keys.t()?)?;
            let flat = scores.reshape((key_heads, ()))?;
            part.mask.iter().try_fold(flat, |scores, mask| scores.broadcast_add(mask))?.reshape(scores.shape())
        };

        let own_products = key_heads * self.pieces;
        let own_queries = queries.reshape((own_products, (), dimension))?;
        let (own_keys, own_values) = (gather(keys, &self.own, own_products)?, gather(values, &self.own, own_products)?);
        let Some(shared) = &self.shared else {
            let attended =
                backend.ops.attention([&own_queries, &own_keys, &own_values], &|q, k| score(&self.own, q, k))?;
            return Ok(attended.reshape(queries.shape())?);
        };
        let scores = score(shared, &queries.reshape((key_heads, (), dimension))?, &gather(keys, shared, key_heads)?)?;
        let own = own_keys.dim(1)?;
        let first_own = scores.dim(2)? - own;
        scores.slice_set(&score(&self.own, &own_queries, &own_keys)?.reshape((key_heads, (), own))?, 2, first_own)?;
        let weights = ops::softmax_last_dim(&scores)?;
        let from_shared = weights.matmul(&gather(values, shared, key_heads)?)?.reshape(queries.shape())?;
        let own_weights = weights.narrow(2, first_own, own)?.reshape((own_products, (), own))?;
        Ok((from_shared + own_weights.matmul(&own_values)?.reshape(queries.shape())?)?)
    }
}

fn padded(slots: &[usize], length: usize) -> impl Iterator<Item = usize> {
    slots.iter().copied().chain(std::iter::repeat(ZERO_SLOT)).take(length)
}
