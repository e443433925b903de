//! The prefix cache: which token's keys and values each slot holds, and for a few slots, where the logits after it are.
//!
//! The slots form a tree in which a path from the root spells a sequence. Sequences with a common start share its
//! slots, so reuse across requests, `n`, the branches of token healing and scoring need no bookkeeping of their own, and
//! nothing is ever copied.

use super::logits_cache::LogitsCache;
use super::recurrent::{MOST_SEQUENCES, StatePool};
use crate::backend::{Capacity, Slot};
use crate::model::ModelConfig;
use crate::vocab::TokenId;

/// The tree of slots.
pub struct PrefixCache {
    capacity: usize,
    /// By slot. Slots are handed out from zero up, so that a backend can claim memory as it goes.
    nodes: Vec<Node>,
    roots: Vec<Slot>,
    free: Vec<Slot>,
    logits_cache: LogitsCache,
    /// In a model with the delta rule, the states from which cached sequences can go on.
    pub state_pool: Option<StatePool>,
    /// The number of the batch that is being planned. Slots that it uses cannot be taken.
    now: u64,
    /// The parent of the slot that was last taken, which is usually the next to go.
    next_victim: Option<Slot>,
}

#[derive(Default)]
struct Node {
    /// Absent while the slot is outside the tree.
    token: Option<TokenId>,
    parent: Option<Slot>,
    children: Vec<Slot>,
    last_used: u64,
}

impl PrefixCache {
    pub fn new(model: &ModelConfig, capacity: Capacity) -> Self {
        Self {
            capacity: capacity.slots,
            nodes: Vec::new(),
            roots: Vec::new(),
            free: Vec::new(),
            logits_cache: LogitsCache::new(),
            state_pool: StatePool::new(model, capacity),
            now: 0,
            next_victim: None,
        }
    }

    /// Starts on a new batch: the slots of earlier ones may be taken again.
    pub fn tick(&mut self) {
        self.now += 1;
        if let Some(pool) = &mut self.state_pool {
            pool.tick();
        }
    }

    /// The slot of `token` after the sequence that ends in `parent`, if it has run. Finding it counts as using it.
    pub fn find(&mut self, parent: Option<Slot>, token: TokenId) -> Option<Slot> {
        let children = parent.map_or(&self.roots, |parent| &self.node(parent).children);
        let slot = children.iter().copied().find(|&child| self.node(child).token == Some(token))?;
        self.nodes[slot as usize].last_used = self.now;
        if self.next_victim == Some(slot) {
            self.next_victim = None;
        }
        Some(slot)
    }

    /// The slots of as much of a sequence as has run.
    pub fn find_start(&mut self, tokens: &[TokenId]) -> Vec<Slot> {
        let mut slots = Vec::with_capacity(tokens.len());
        for &token in tokens {
            let Some(slot) = self.find(slots.last().copied(), token) else { break };
            slots.push(slot);
        }
        slots
    }

    /// The slots of a whole sequence, if all of it has run.
    pub fn find_all(&mut self, tokens: &[TokenId]) -> Option<Vec<Slot>> {
        Some(self.find_start(tokens)).filter(|slots| slots.len() == tokens.len())
    }

    /// The token in a slot of the tree.
    pub fn token(&self, slot: Slot) -> Option<TokenId> {
        self.node(slot).token
    }

    /// How many of a cached sequence's tokens need not run again for it to go on. What that takes is kept for this batch.
    pub fn reach(&mut self, slots: &[Slot]) -> usize {
        self.state_pool.as_mut().map_or(slots.len(), |pool| pool.reach(slots))
    }

    /// The sequences that may run at once.
    pub fn most_sequences(&self) -> usize {
        if self.state_pool.is_some() { MOST_SEQUENCES } else { usize::MAX }
    }

    /// A slot outside the tree, taken if need be from the end of the sequence that has been idle longest.
    pub fn allocate(&mut self) -> Option<Slot> {
        if self.free.is_empty() && self.nodes.len() < self.capacity {
            self.nodes.push(Node::default());
            return Some(self.nodes.len() as Slot - 1);
        }
        let slot = self.free.pop().or_else(|| self.evict())?;
        self.logits_cache.forget(slot);
        if let Some(pool) = &mut self.state_pool {
            pool.forget(slot);
        }
        Some(slot)
    }

    /// The cached row that holds the logits after a slot, if they were kept.
    pub fn find_logits(&mut self, slot: Slot) -> Option<usize> {
        self.logits_cache.find(slot, self.now)
    }

    /// A cached row on which this batch is to keep the logits after a slot.
    pub fn claim_logits(&mut self, slot: Slot) -> Option<usize> {
        self.logits_cache.take(slot, self.now)
    }

    /// Records that an allocated slot holds `token` after `parent`.
    pub fn link(&mut self, slot: Slot, parent: Option<Slot>, token: TokenId) {
        self.nodes[slot as usize] = Node { token: Some(token), parent, children: Vec::new(), last_used: self.now };
        self.children_mut(parent).push(slot);
    }

    /// Records that an allocated slot holds the last of `tokens`, unless another does or the rest is gone.
    pub fn adopt(&mut self, slot: Slot, tokens: &[TokenId]) {
        let place = tokens.split_last().and_then(|(&token, before)| Some((self.find_all(before)?.pop(), token)));
        match place {
            Some((parent, token)) if self.find(parent, token).is_none() => self.link(slot, parent, token),
            _ => self.release(slot),
        }
    }

    /// Gives back an allocated slot that was never linked.
    pub fn release(&mut self, slot: Slot) {
        self.free.push(slot);
    }

    fn evict(&mut self) -> Option<Slot> {
        let is_idle_end = |slot: &Slot| {
            let node = self.node(*slot);
            node.token.is_some() && node.children.is_empty() && node.last_used < self.now
        };
        let oldest = || (0..self.nodes.len() as Slot).filter(is_idle_end).min_by_key(|&slot| self.node(slot).last_used);
        let slot = self.next_victim.filter(is_idle_end).or_else(oldest)?;

        let Node { parent, last_used, .. } = std::mem::take(&mut self.nodes[slot as usize]);
        self.children_mut(parent).retain(|&child| child != slot);
        self.next_victim = parent.filter(|&parent| self.node(parent).last_used == last_used);
        Some(slot)
    }

    fn node(&self, slot: Slot) -> &Node {
        &self.nodes[slot as usize]
    }

    fn children_mut(&mut self, parent: Option<Slot>) -> &mut Vec<Slot> {
        match parent {
            Some(parent) => &mut self.nodes[parent as usize].children,
            None => &mut self.roots,
        }
    }
}
