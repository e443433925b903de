//! The second, smaller pool of slots, for layers with a sliding window and for short convolutions.
//!
//! These layers read only a sequence's last tokens, so the pool gives a *window slot* to only some of the prefix cache's
//! slots. A token can run where the window before it is whole. Elsewhere the sequence runs again from the last place
//! where it is, which may be its start. So the pool keeps the window at the end of each sequence, and at *checkpoints*,
//! where later requests are likely to branch off. What a window has merely passed over is reused first.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use super::recurrent::LONG_RERUN;
use crate::backend::{Capacity, Run, Slot};
use crate::model::Network;

/// The margin is one part in this many of the pool.
const MARGIN_SHARE: usize = 12;

/// The number of turns whose starts are remembered, which is more than the pool has windows for.
const MAX_TURNS: usize = 16;

/// Which token each window slot holds. Its times count batches.
pub struct WindowPool {
    /// The tokens that a row reads, its own included.
    window: usize,
    /// The tokens that are kept before a window, so that a branch may start this far back. As many window slots are left
    /// for the new rows of a batch.
    margin: usize,
    /// An entry for each window slot.
    entries: Vec<Entry>,
    /// The window slots, least missed first, or `None` until a token needs one. A worth here may be too low, since
    /// entries are used meanwhile. Whatever lowers an entry's worth must add it again or drop the heap.
    victims: Option<BinaryHeap<Reverse<(Worth, Slot)>>>,
    /// What the pool knows of each slot of the prefix cache.
    tokens: Vec<Token>,
    /// The length and the last slot of the latest prompts that started a turn, newest first.
    turns: VecDeque<(usize, Slot)>,
    /// How many entries are pinned, and how many the sequences of this batch have been promised.
    pinned: usize,
    reserved: usize,
    now: u64,
}

#[derive(Clone, Default)]
struct Entry {
    slot: Option<Slot>,
    worth: Worth,
}

/// How much an entry would be missed. The fields are compared in order, so margins go before their windows.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Worth {
    /// Whether the batch that is being planned reads or writes the entry.
    is_pinned: bool,
    /// Whether the token lies in or just before a window that is worth keeping.
    is_wanted: bool,
    last_used: u64,
    /// The token's index in its sequence.
    index: usize,
}

#[derive(Clone, Default)]
struct Token {
    window_slot: Option<Slot>,
    /// Whether the token stays wanted after a window has passed over it.
    is_in_checkpoint: bool,
}

impl WindowPool {
    /// An empty pool, if the backend has one.
    pub fn new(network: &Network, capacity: Capacity) -> Option<Self> {
        let size = capacity.window_slots?;
        Some(Self {
            window: network.window?,
            margin: size / MARGIN_SHARE,
            entries: vec![Entry::default(); size],
            victims: None,
            tokens: vec![Token::default(); capacity.slots],
            turns: VecDeque::new(),
            pinned: 0,
            reserved: 0,
            now: 0,
        })
    }

    /// The tokens that a row reads, its own included.
    pub fn window(&self) -> usize {
        self.window
    }

    /// Starts on a new batch: what earlier ones needed may be taken again.
    pub fn start_batch(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.worth.is_pinned = false);
        (self.pinned, self.reserved) = (0, 0);
        self.victims = None;
        self.now += 1;
    }

    /// Promises room to a sequence of `length` tokens, whose first ones have these slots, if it fits beside the sequences
    /// before it. A window that loses one token is lost whole, so sequences that do not fit must not run together.
    pub fn reserve(&mut self, slots: &[Slot], length: usize) -> bool {
        let reach = self.last_whole_window(slots);
        let present = &slots[length.saturating_sub(self.window).min(reach)..reach];
        let shared =
            present.iter().filter(|&&slot| self.entry(slot).is_some_and(|entry| entry.worth.is_pinned)).count();
        self.reserved += length.min(self.window) - shared;
        let fits = self.reserved + self.margin <= self.entries.len();
        if fits {
            self.reach(slots);
        }
        fits
    }

    /// How many of a sequence's tokens need not run again for it to go on. The window there is kept for this batch.
    pub fn reach(&mut self, slots: &[Slot]) -> usize {
        let reach = self.last_whole_window(slots);
        slots[self.first_read(reach)..reach].iter().for_each(|&slot| self.pin(slot));
        // A request that leaves a cached sequence here, as after a shared system prompt, is seldom the last to do so.
        if slots.len() > reach + LONG_RERUN {
            self.keep_checkpoint(slots);
        }
        reach
    }

    /// Whether so many more tokens fit beside those that this batch needs.
    pub fn has_room(&self, tokens: usize) -> bool {
        self.pinned + tokens <= self.entries.len()
    }

    /// Gives a window slot to the token at this index, which runs in this batch. There must be room.
    pub fn add_row(&mut self, slot: Slot, index: usize) {
        self.claim(slot, index);
        self.pin(slot);
    }

    /// Gives a run of the finished batch its window slots.
    pub fn finish_run(&mut self, run: &mut Run) {
        run.window_slots = self.window_slots(&run.slots[self.first_read(run.start())..]).unwrap_or_default();
        self.slide(&run.slots, run.start());
    }

    /// Keeps a checkpoint at the end of a sequence. Rounds of tool calls also keep the one where their turn starts, since
    /// many templates write those rounds differently once the user has spoken again.
    pub fn expect_branch(&mut self, slots: &[Slot], starts_turn: bool) {
        let Some(end) = slots.last().map(|&slot| (slots.len(), slot)) else { return };
        self.keep_checkpoint(slots);
        if !starts_turn {
            let own_turns = self.turns.iter().filter(|&&(length, slot)| slots.get(length - 1) == Some(&slot));
            let start = own_turns.map(|&(length, _)| length).max().unwrap_or(0);
            self.keep_checkpoint(&slots[..start]);
        } else if !self.turns.contains(&end) {
            self.turns.truncate(MAX_TURNS - 1);
            self.turns.push_front(end);
        }
    }

    /// Frees the window slot of a slot that is to hold another token.
    pub fn forget(&mut self, slot: Slot) {
        if let Some(window_slot) = std::mem::take(&mut self.tokens[slot as usize]).window_slot {
            let entry = std::mem::take(&mut self.entries[window_slot as usize]);
            self.pinned -= usize::from(entry.worth.is_pinned);
            if let Some(victims) = &mut self.victims {
                victims.push(Reverse((Worth::default(), window_slot)));
            }
        }
    }

    /// The window slots of some slots, if they all have one.
    pub fn window_slots(&self, slots: &[Slot]) -> Option<Vec<Slot>> {
        slots.iter().map(|&slot| self.tokens[slot as usize].window_slot).collect()
    }

    /// The stretches of a sequence that have no window slots.
    pub fn gaps(&self, slots: &[Slot]) -> Vec<Range<usize>> {
        let mut gaps: Vec<Range<usize>> = Vec::new();
        for index in (0..slots.len()).filter(|&index| self.entry(slots[index]).is_none()) {
            match gaps.last_mut() {
                Some(gap) if gap.end == index => gap.end += 1,
                _ => gaps.push(index..index + 1),
            }
        }
        gaps
    }

    /// Window slots for a sequence's tokens from `start` on, for the caller to fill from storage. They must fit
    /// beside what the last batch needed, whose sequences are still running.
    pub fn restore(&mut self, slots: &[Slot], start: usize) -> Vec<Slot> {
        self.now += 1;
        (start..slots.len()).for_each(|index| self.claim(slots[index], index));
        self.slide(slots, start);
        self.window_slots(&slots[start..]).unwrap_or_default()
    }

    /// The first token that the row at this index reads.
    fn first_read(&self, index: usize) -> usize {
        (index + 1).saturating_sub(self.window)
    }

    /// The last index, up to a sequence's length, at which a row would find all the earlier tokens that it reads.
    fn last_whole_window(&self, slots: &[Slot]) -> usize {
        let mut end = slots.len();
        while let Some(gap) = (self.first_read(end)..end).find(|&index| self.entry(slots[index]).is_none()) {
            end = gap;
        }
        end
    }

    fn keep_checkpoint(&mut self, slots: &[Slot]) {
        for &slot in &slots[slots.len().saturating_sub(self.window + self.margin)..] {
            self.tokens[slot as usize].is_in_checkpoint = true;
            self.mark_used(slot);
        }
    }

    /// Lets go of the tokens that a sequence has left behind in growing from `start` tokens to its end.
    fn slide(&mut self, slots: &[Slot], start: usize) {
        self.victims = None;
        let kept = self.window + self.margin;
        for &slot in &slots[start.saturating_sub(kept)..slots.len().saturating_sub(kept)] {
            if let Token { window_slot: Some(window_slot), is_in_checkpoint: false } = self.tokens[slot as usize] {
                self.entries[window_slot as usize].worth.is_wanted = false;
            }
        }
    }

    /// Gives a token the window slot that is least missed, unless it has one.
    fn claim(&mut self, slot: Slot, index: usize) {
        if self.entry(slot).is_none()
            && let Some(window_slot) = self.least_missed()
        {
            if let Some(previous) = self.entries[window_slot as usize].slot {
                self.forget(previous);
            }
            self.entries[window_slot as usize] = Entry { slot: Some(slot), worth: Worth { index, ..Worth::default() } };
            self.tokens[slot as usize].window_slot = Some(window_slot);
        }
        self.mark_used(slot);
    }

    /// The window slot of the least worth, unless all are pinned.
    fn least_missed(&mut self) -> Option<Slot> {
        let ranked = |window_slot: Slot| Reverse((self.entries[window_slot as usize].worth, window_slot));
        let victims = self.victims.get_or_insert_with(|| (0..self.entries.len() as Slot).map(ranked).collect());
        loop {
            let mut first = victims.peek_mut()?;
            let Reverse((worth, window_slot)) = *first;
            if *first == ranked(window_slot) {
                return (!worth.is_pinned).then_some(window_slot);
            }
            *first = ranked(window_slot);
        }
    }

    fn pin(&mut self, slot: Slot) {
        self.mark_used(slot);
        if let Some(entry) = self.entry_mut(slot).filter(|entry| !entry.worth.is_pinned) {
            entry.worth.is_pinned = true;
            self.pinned += 1;
        }
    }

    fn mark_used(&mut self, slot: Slot) {
        let now = self.now;
        if let Some(entry) = self.entry_mut(slot) {
            (entry.worth.is_wanted, entry.worth.last_used) = (true, now);
        }
    }

    fn entry(&self, slot: Slot) -> Option<&Entry> {
        self.tokens[slot as usize].window_slot.map(|window_slot| &self.entries[window_slot as usize])
    }

    fn entry_mut(&mut self, slot: Slot) -> Option<&mut Entry> {
        self.tokens[slot as usize].window_slot.map(|window_slot| &mut self.entries[window_slot as usize])
    }
}
