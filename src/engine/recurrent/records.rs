//! Which slot's inputs to the delta rule each of the backend's records holds.

use std::collections::HashMap;

use crate::backend::{Record, Slot};

/// The records, with times that count batches.
pub struct Records {
    entries: Vec<Entry>,
    by_slot: HashMap<Slot, Record>,
}

#[derive(Clone, Default)]
struct Entry {
    slot: Option<Slot>,
    last_used: u64,
    /// How many states have it in their history. It stays as it is while any has.
    pins: usize,
}

impl Records {
    pub fn new(count: usize) -> Self {
        Self { entries: vec![Entry::default(); count], by_slot: HashMap::new() }
    }

    /// How many of the first slots have records. Those records count as used.
    pub fn cover(&mut self, slots: &[Slot], now: u64) -> usize {
        let count = slots.iter().take_while(|slot| self.by_slot.contains_key(slot)).count();
        for record in self.of(&slots[..count]) {
            self.entries[record as usize].last_used = now;
        }
        count
    }

    /// Whether all these slots have records.
    pub fn have(&self, slots: &[Slot]) -> bool {
        slots.iter().all(|slot| self.by_slot.contains_key(slot))
    }

    /// The records of slots that have them.
    pub fn of(&self, slots: &[Slot]) -> Vec<Record> {
        slots.iter().filter_map(|slot| self.by_slot.get(slot).copied()).collect()
    }

    /// The record that has been idle longest, unless this batch and the states need them all.
    pub fn idlest(&self, now: u64) -> Option<Record> {
        let idle = (0..).zip(&self.entries).filter(|(_, entry)| entry.last_used < now && entry.pins == 0);
        idle.min_by_key(|(_, entry)| entry.last_used).map(|(record, _)| record)
    }

    /// Gives the idlest record to a slot that is about to run, unless it has one.
    pub fn claim(&mut self, slot: Slot, now: u64) {
        let Some(record) = self.by_slot.get(&slot).copied().or_else(|| self.idlest(now)) else { return };
        let entry = &mut self.entries[record as usize];
        if let Some(previous) = entry.slot.replace(slot) {
            self.by_slot.remove(&previous);
        }
        entry.last_used = now;
        self.by_slot.insert(slot, record);
    }

    /// Frees the record of a slot that is to hold another token.
    pub fn forget(&mut self, slot: Slot) {
        if let Some(record) = self.by_slot.remove(&slot) {
            let entry = &mut self.entries[record as usize];
            (entry.slot, entry.last_used) = (None, 0);
        }
    }

    /// Moves a state's pins from its old history to its new one.
    pub fn repin(&mut self, old: &[Record], new: &[Record]) {
        old.iter().for_each(|&record| self.entries[record as usize].pins -= 1);
        new.iter().for_each(|&record| self.entries[record as usize].pins += 1);
    }
}
