//! The prefix cache's side of stored contexts. The host keeps the bytes, and calls these methods between steps.
//!
//! A piece of a context is the tokens of a sequence from some start to its end, and perhaps the recurrent state there.

use futures_util::future::LocalBoxFuture;
use serde::Serialize;

use super::Engine;
use crate::Result;
use crate::backend::{CachePart, Slot};
use crate::vocab::TokenId;

/// How much of a sequence is in the prefix cache.
#[derive(Debug, PartialEq, Serialize)]
pub struct CachedExtent {
    /// Its first tokens that have slots.
    pub length: usize,
    /// The lengths at which its last two recurrent states stand, if the model has any, the furthest first.
    pub checkpoints: Vec<usize>,
}

impl Engine {
    /// The prompt of a request that has just started, or of the first in its list.
    pub fn prompt_of(&self, id: u32) -> Option<Vec<TokenId>> {
        Some(self.jobs.iter().find(|job| job.id == id)?.sequences.first()?.tokens.clone())
    }

    /// Leaves a request out of the batches while its stored context is read, or takes it in again.
    pub fn set_restoring(&mut self, id: u32, restoring: bool) {
        self.jobs.iter_mut().filter(|job| job.id == id).for_each(|job| job.restoring = restoring);
    }

    /// Drops every request, so that what they have run can be stored before the engine ends.
    pub fn abort_all(&mut self) {
        self.retire(|_| true);
    }

    /// The prompts and replies of the last few requests that have ended since the last call.
    pub fn take_finished(&mut self) -> Vec<Vec<TokenId>> {
        self.finished.drain(..).collect()
    }

    /// How much of a sequence is cached.
    pub fn cached_extent(&mut self, tokens: &[TokenId]) -> CachedExtent {
        let slots = self.cache.find_start(tokens);
        let checkpoints = self.cache.state_pool.as_ref().map_or(Vec::new(), |pool| pool.last_checkpoints(&slots));
        CachedExtent { length: slots.len(), checkpoints }
    }

    /// The bytes of a piece, if it is still cached.
    pub fn read_piece(
        &mut self,
        tokens: &[TokenId],
        start: usize,
        with_state: bool,
    ) -> Option<LocalBoxFuture<'static, Result<Vec<u8>>>> {
        let slots = self.cache.find_all(tokens)?;
        let mut part = CachePart { slots: slots.get(start..)?.to_vec(), ..CachePart::default() };
        if with_state {
            let (state, records) = self.cache.state_pool.as_ref()?.state_after(*slots.last()?)?;
            (part.state, part.records) = (Some(state), records);
        }
        Some(self.backend.read_cache(&part))
    }

    /// Puts a piece into the cache, and says whether it could. The tokens before it must be cached.
    pub fn write_piece(&mut self, tokens: &[TokenId], start: usize, with_state: bool, bytes: &[u8]) -> bool {
        self.cache.tick();
        let mut slots = self.cache.find_start(tokens);
        if slots.len() < start {
            return false;
        }
        let wanted = tokens.len() - slots.len();
        let new: Vec<Slot> = std::iter::from_fn(|| self.cache.allocate()).take(wanted).collect();
        if new.len() < wanted {
            new.into_iter().for_each(|slot| self.cache.release(slot));
            return false;
        }
        for slot in new {
            self.cache.link(slot, slots.last().copied(), tokens[slots.len()]);
            slots.push(slot);
        }

        let mut part = CachePart { slots: slots[start..].to_vec(), ..CachePart::default() };
        if with_state
            && let Some((state, records)) = self.cache.state_pool.as_mut().and_then(|pool| pool.restore(&slots))
        {
            (part.state, part.records) = (Some(state), records);
        }
        let is_written = self.backend.write_cache(&part, bytes).is_ok();
        if !is_written {
            self.clear_cache();
        }
        is_written
    }
}
