//! Logits that are kept for later batches.

use super::memory::reserve;
use crate::api::{Error, Result};
use crate::backend::SHELVES;

/// A shelf takes memory from when it is first filled.
#[derive(Default)]
pub struct Shelves([Vec<f32>; SHELVES]);

impl Shelves {
    /// Their size when all are full.
    pub fn bytes(vocab_size: usize) -> u64 {
        (SHELVES * size_of::<f32>()) as u64 * vocab_size as u64
    }

    pub fn put(&mut self, shelf: usize, logits: &[f32]) -> Result<()> {
        let kept = self.0.get_mut(shelf).ok_or_else(no_shelf)?;
        if kept.is_empty() {
            *kept = reserve(logits.len())?;
        }
        kept.clear();
        kept.extend(logits);
        Ok(())
    }

    pub fn get(&self, shelf: usize) -> Result<&[f32]> {
        self.0.get(shelf).map(Vec::as_slice).filter(|logits| !logits.is_empty()).ok_or_else(no_shelf)
    }
}

fn no_shelf() -> Error {
    Error::internal("A query names a shelf that is empty or does not exist.")
}
