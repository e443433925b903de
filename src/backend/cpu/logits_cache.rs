//! Logits that are kept for later batches.

use super::memory::reserve;
use crate::backend::CACHED_LOGITS;
use crate::{Error, Result};

/// A cached row takes memory from when it is first filled.
#[derive(Default)]
pub struct LogitsCache([Vec<f32>; CACHED_LOGITS]);

impl LogitsCache {
    /// Their size when all are full.
    pub fn bytes(vocab_size: usize) -> u64 {
        (CACHED_LOGITS * size_of::<f32>()) as u64 * vocab_size as u64
    }

    pub fn put(&mut self, cache_row: usize, logits: &[f32]) -> Result<()> {
        let kept = self.0.get_mut(cache_row).ok_or_else(not_cached)?;
        if kept.is_empty() {
            *kept = reserve(logits.len())?;
        }
        kept.clear();
        kept.extend(logits);
        Ok(())
    }

    pub fn get(&self, cache_row: usize) -> Result<&[f32]> {
        self.0.get(cache_row).map(Vec::as_slice).filter(|logits| !logits.is_empty()).ok_or_else(not_cached)
    }
}

fn not_cached() -> Error {
    Error::internal("A query names a row of the logits cache that is empty or does not exist.")
}
