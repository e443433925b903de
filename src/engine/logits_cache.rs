//! Which slot's logits each of the rows of the backend's logits cache holds.

use crate::backend::{CACHED_LOGITS, Slot};

/// The rows, with times that count batches.
pub struct LogitsCache([CachedRow; CACHED_LOGITS]);

#[derive(Clone, Copy, Default)]
struct CachedRow {
    slot: Option<Slot>,
    last_used: u64,
}

impl LogitsCache {
    pub fn new() -> Self {
        Self([CachedRow::default(); CACHED_LOGITS])
    }

    /// The cached row with the logits that follow a slot. Finding it counts as using it.
    pub fn find(&mut self, slot: Slot, now: u64) -> Option<usize> {
        let index = self.0.iter().position(|cache_row| cache_row.slot == Some(slot))?;
        self.0[index].last_used = now;
        Some(index)
    }

    /// Gives a slot the cached row that has been idle longest, unless this batch uses them all.
    pub fn take(&mut self, slot: Slot, now: u64) -> Option<usize> {
        let idle = self.0.iter_mut().enumerate().filter(|(_, cache_row)| cache_row.last_used < now);
        let (index, cache_row) = idle.min_by_key(|(_, cache_row)| cache_row.last_used)?;
        *cache_row = CachedRow { slot: Some(slot), last_used: now };
        Some(index)
    }

    /// Empties the cached row of a slot that is to hold another token.
    pub fn forget(&mut self, slot: Slot) {
        self.0
            .iter_mut()
            .filter(|cache_row| cache_row.slot == Some(slot))
            .for_each(|cache_row| *cache_row = CachedRow::default());
    }
}
