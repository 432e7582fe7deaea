//! A row-major buffer of activations.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    pub values: Vec<f32>,
    pub width: usize,
}

thread_local! {
    /// Every layer needs buffers of the same sizes, and clearing new ones would leave other threads idle.
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}
const SPARE_BUFFERS: usize = 12;

impl Drop for Rows {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            spare.push(std::mem::take(&mut self.values));
            if spare.len() > SPARE_BUFFERS {
                spare.remove(0);
            }
        });
    }
}

impl Rows {
    /// Rows that hold anything, for a caller that fills them all.
    pub fn unfilled(count: usize, width: usize) -> Self {
        let same_size = |spare: &mut Vec<Vec<f32>>| {
            spare.iter().rposition(|values| values.len() == count * width).map(|index| spare.remove(index))
        };
        Self { values: SPARE.with_borrow_mut(same_size).unwrap_or_else(|| vec![0.0; count * width]), width }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.values.len() / self.width
    }

    #[inline]
    pub fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.width..][..self.width]
    }

    pub fn select(&self, indices: &[usize]) -> Self {
        let rows: Vec<_> = indices.iter().map(|&index| self.row(index)).collect();
        Self { values: rows.concat(), width: self.width }
    }

    /// Whole rows, and enough of them to be worth handing to another thread.
    pub(super) fn values_per_task(&self) -> usize {
        8192_usize.next_multiple_of(self.width)
    }

    pub(super) fn share(&mut self) -> SharedRows<'_> {
        let (count, width) = (self.count(), self.width);
        SharedRows { start: self.values.as_mut_ptr(), count, width, borrow: PhantomData }
    }
}

/// Rows that several threads fill at once, each in columns of its own.
pub(super) struct SharedRows<'a> {
    start: *mut f32,
    count: usize,
    width: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the only access is `cells`, whose callers keep to disjoint cells.
unsafe impl Sync for SharedRows<'_> {}

impl SharedRows<'_> {
    /// # Safety
    /// Nothing else may use these cells while the slice lives.
    #[allow(clippy::mut_from_ref)]
    #[inline(always)]
    pub unsafe fn cells(&self, row: usize, columns: Range<usize>) -> &mut [f32] {
        assert!(row < self.count && columns.start <= columns.end && columns.end <= self.width);
        // SAFETY: in bounds by the assertion, and unaliased by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.width + columns.start), columns.len()) }
    }
}
