//! The keys and values of all sequences, in one log for each layer.
//!
//! A pass appends its rows in one copy, and a sequence is a list of runs in the log, so sharing and
//! rolling back move nothing. When the log is full, the runs that are still held move to a new one.

use super::TensorBackend;
use crate::model::lm::Feed;
use anyhow::Result;
use candle_core::Tensor;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// The slot that always holds zeros, for padding.
pub const ZERO_SLOT: usize = 0;

struct Run {
    first_slot: AtomicUsize,
    length: usize,
}

impl Run {
    fn slots(&self) -> Range<usize> {
        let first = self.first_slot.load(Relaxed);
        first..first + self.length
    }
}

/// A sequence's runs, each with the number of its slots that were not rolled back.
#[derive(Clone, Default)]
pub struct Slots(Vec<(Arc<Run>, usize)>);

impl Slots {
    /// The slot of each position.
    pub fn list(&self) -> Vec<usize> {
        self.0.iter().flat_map(|(run, used)| run.slots().take(*used)).collect()
    }

    fn truncate(&mut self, mut length: usize) {
        self.0.retain_mut(|(_, used)| {
            *used = length.min(*used);
            length -= *used;
            *used > 0
        });
    }
}

#[derive(Default)]
pub struct Store {
    /// Keys and values, as (key heads, slots, dimension).
    layers: Vec<[Tensor; 2]>,
    runs: Vec<Weak<Run>>,
    capacity: usize,
    /// The slots of the pass in progress.
    latest: Range<usize>,
}

impl Store {
    pub fn reserve(&mut self, backend: &TensorBackend, feeds: &mut [Feed<Slots>]) -> Result<()> {
        feeds.iter_mut().for_each(|feed| feed.cache.state.truncate(feed.cache.length));
        let rows = feeds.iter().map(|feed| feed.tokens.len()).sum();
        if self.latest.end + rows > self.capacity {
            self.compact(backend, if backend.differentiable { 0 } else { rows })?;
        }
        self.latest.start = self.latest.end;
        for Feed { cache, tokens, .. } in feeds {
            let run = Arc::new(Run { first_slot: self.latest.end.into(), length: tokens.len() });
            self.latest.end += run.length;
            self.runs.push(Arc::downgrade(&run));
            cache.state.0.push((run, tokens.len()));
        }
        Ok(())
    }

    /// Leaves room for `rows`, and for half as many again as are held, so that moving costs a constant per row.
    fn compact(&mut self, backend: &TensorBackend, rows: usize) -> Result<()> {
        let held: Vec<_> = self.runs.iter().filter_map(Weak::upgrade).collect();
        let mut sources: Vec<_> = [ZERO_SLOT].into_iter().chain(held.iter().flat_map(|run| run.slots())).collect();
        let used = sources.len();
        self.capacity = if rows == 0 { used } else { self.capacity.max((used + rows) * 3 / 2) };
        sources.resize(self.capacity, ZERO_SLOT);
        let (sources, heads) = (backend.indices(sources)?, backend.heads);
        if held.is_empty() {
            let zeros = Tensor::zeros((heads.key_heads, 1, heads.dimension), backend.precision, &backend.device)?;
            self.layers = vec![[zeros.clone(), zeros]; heads.layers];
        }
        // Should memory run out half way, the store is empty, and later passes fail rather than read the wrong slots.
        let move_layer = |layer: [Tensor; 2]| super::try_map(layer, |log| Ok(log.index_select(&sources, 1)?));
        self.layers = std::mem::take(&mut self.layers).into_iter().map(move_layer).collect::<Result<_>>()?;
        self.latest.end = 1;
        for run in &held {
            run.first_slot.store(self.latest.end, Relaxed);
            self.latest.end += run.length;
        }
        self.runs = held.iter().map(Arc::downgrade).collect();
        Ok(())
    }

    pub fn write(&mut self, layer: usize, keys_values: [Tensor; 2], differentiable: bool) -> Result<()> {
        let logs = self.layers.get_mut(layer).ok_or_else(|| anyhow::anyhow!("the device ran out of memory"))?;
        for (log, rows) in logs.iter_mut().zip(keys_values) {
            match differentiable {
                true => {
                    *log = Tensor::cat(&[&log.detach().narrow(1, 0, self.latest.start)?, &rows], 1)?.contiguous()?
                }
                false => log.slice_set(&rows, 1, self.latest.start)?,
            }
        }
        Ok(())
    }

    pub fn layer(&self, layer: usize) -> &[Tensor; 2] {
        &self.layers[layer]
    }
}
