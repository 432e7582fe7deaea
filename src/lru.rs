//! A small cache that forgets what was used longest ago. Its items need no hash, only a test that finds them.

use std::collections::VecDeque;

/// The engine's prefixes and grammars and the server's tasks go together, so there are as many of each.
const CAPACITY: usize = 16;

/// The latest item comes first.
pub struct Lru<T>(VecDeque<T>);

impl<T> Default for Lru<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Lru<T> {
    /// Finds an item, and makes it the latest.
    pub fn get(&mut self, is_wanted: impl Fn(&T) -> bool) -> Option<&mut T> {
        let item = self.0.remove(self.0.iter().position(is_wanted)?)?;
        Some(self.insert(item))
    }

    pub fn insert(&mut self, item: T) -> &mut T {
        self.0.truncate(CAPACITY - 1);
        self.0.push_front(item);
        &mut self.0[0]
    }

    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.0.retain(keep);
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::{CAPACITY, Lru};

    #[test]
    fn an_item_in_use_outlives_newer_ones() {
        let mut cache = Lru::default();
        cache.insert(0);
        for item in 1..=CAPACITY {
            cache.insert(item);
            assert!(cache.get(|&item| item == 0).is_some());
        }
        assert_eq!((cache.iter().count(), cache.get(|&item| item == 1)), (CAPACITY, None));
    }
}
