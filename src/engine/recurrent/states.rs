//! Which sequence each of the backend's recurrent states stands for.

use std::ops::{Index, IndexMut};

use crate::backend::{Record, STATES, Slot};

/// The states, with times that count batches.
#[derive(Default)]
pub struct States([State; STATES]);

#[derive(Default)]
pub struct State {
    /// The last slot of the sequence that it has been through. Absent, it stands for nothing.
    pub slot: Option<Slot>,
    /// The tokens in that sequence.
    pub length: usize,
    /// The records of its last tokens, which the filter needs for the next ones.
    pub history: Vec<Record>,
    pub role: Role,
    pub last_used: u64,
    /// The last batch that counted on it. That batch cannot give it to another sequence.
    pub last_needed: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It moves with the end of a sequence, so that a decode step replays nothing.
    #[default]
    Live,
    /// A checkpoint that follows the end at a distance, for branches that start a few tokens back.
    Trailing,
    /// A checkpoint that stays where later requests are likely to branch off.
    Fixed,
}

impl State {
    /// Whether a sequence starts with this state's. A slot in the tree implies those before it.
    pub fn is_on(&self, slots: &[Slot]) -> bool {
        self.slot.is_some() && slots.get(self.length - 1).copied() == self.slot
    }
}

impl States {
    /// The state that is furthest along a sequence, among those of this role or a later one.
    pub fn furthest(&self, slots: &[Slot], least: Role) -> Option<usize> {
        let usable = (0..STATES).filter(|&state| self[state].role >= least && self[state].is_on(slots));
        usable.max_by_key(|&state| self[state].length)
    }

    /// The tokens that a state has been through. With no state, a sequence starts from nothing.
    pub fn length(&self, state: Option<usize>) -> usize {
        state.map_or(0, |state| self[state].length)
    }

    /// The state that is least missed, unless this batch needs them all. A live one is quickly made again.
    pub fn victim(&self, now: u64) -> Option<usize> {
        let worth = |state: &State| (state.slot.is_some(), state.role != Role::Live, state.last_used);
        (0..STATES).filter(|&state| self[state].last_needed < now).min_by_key(|&state| worth(&self[state]))
    }

    /// Keeps a state for this batch.
    pub fn need(&mut self, state: Option<usize>, now: u64) {
        if let Some(state) = state {
            (self[state].last_used, self[state].last_needed) = (now, now);
        }
    }

    /// The state after exactly this slot.
    pub fn at(&self, slot: Slot) -> Option<usize> {
        self.0.iter().position(|state| state.slot == Some(slot))
    }
}

impl Index<usize> for States {
    type Output = State;

    fn index(&self, state: usize) -> &State {
        &self.0[state]
    }
}

impl IndexMut<usize> for States {
    fn index_mut(&mut self, state: usize) -> &mut State {
        &mut self.0[state]
    }
}
