//! A row-major buffer of activations.

use std::marker::PhantomData;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    pub values: Vec<f32>,
    pub width: usize,
}

impl Rows {
    pub fn zeros(count: usize, width: usize) -> Self {
        Self { values: vec![0.0; count * width], width }
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.width
    }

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
