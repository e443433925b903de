//! Which slot's logits each of the backend's shelves holds.

use crate::backend::{SHELVES, Slot};

/// The shelves, with times that count batches.
pub struct Shelves([Shelf; SHELVES]);

#[derive(Clone, Copy, Default)]
struct Shelf {
    slot: Option<Slot>,
    last_used: u64,
}

impl Shelves {
    pub fn new() -> Self {
        Self([Shelf::default(); SHELVES])
    }

    /// The shelf with the logits that follow a slot. Finding it counts as using it.
    pub fn find(&mut self, slot: Slot, now: u64) -> Option<usize> {
        let index = self.0.iter().position(|shelf| shelf.slot == Some(slot))?;
        self.0[index].last_used = now;
        Some(index)
    }

    /// Gives a slot the shelf that has been idle longest, unless this batch uses them all.
    pub fn take(&mut self, slot: Slot, now: u64) -> Option<usize> {
        let idle = self.0.iter_mut().enumerate().filter(|(_, shelf)| shelf.last_used < now);
        let (index, shelf) = idle.min_by_key(|(_, shelf)| shelf.last_used)?;
        *shelf = Shelf { slot: Some(slot), last_used: now };
        Some(index)
    }

    /// Empties the shelf of a slot that is to hold another token.
    pub fn forget(&mut self, slot: Slot) {
        self.0.iter_mut().filter(|shelf| shelf.slot == Some(slot)).for_each(|shelf| *shelf = Shelf::default());
    }
}
