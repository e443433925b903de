//! Keys and values, in pages that are allocated when first used.
//!
//! Each head is 16-bit integers with a scale. That is about the size of half floats, which wasm has no instructions
//! for, and more precise where it matters: on a key's largest values.

use std::ops::Range;

use super::fixed::round_head;
use super::memory::reserve;
use crate::Result;
use crate::backend::Slot;
use crate::backend::simd::*;
use crate::model::ModelConfig;

const SLOTS_IN_PAGE: usize = 64;

/// The values of a head that one vector holds.
pub const PART: usize = 8;

/// Some of a key, and as much of its value.
#[derive(Clone, Copy)]
pub struct Part {
    pub key: I16x8,
    pub value: I16x8,
}

#[derive(Clone, Copy, Default)]
pub struct Scales {
    pub key: f32,
    pub value: f32,
}

/// One token's key and value in one head.
#[derive(Clone, Copy, Default)]
pub struct Entry<'a> {
    pub parts: &'a [Part],
    pub scales: Scales,
}

/// One key and value head of one layer.
#[derive(Clone, Copy)]
pub struct Head {
    /// The layer.
    pub layer: usize,
    /// The head's number among the key and value heads.
    pub index: usize,
}

/// Entries by layer, then head, then slot.
struct Page {
    parts: Vec<Part>,
    scales: Vec<Scales>,
}

/// The keys and values of every slot.
pub struct KvCache {
    layers: usize,
    kv_heads: usize,
    head_size: usize,
    pages: Vec<Page>,
}

impl KvCache {
    /// A cache with no memory yet.
    pub fn new(model: &ModelConfig) -> Self {
        Self { layers: model.layers.len(), kv_heads: model.kv_heads, head_size: model.head_size, pages: Vec::new() }
    }

    /// The memory that it takes once so many slots are in use.
    pub fn bytes(&self, slots: usize) -> u64 {
        let entry = self.head_size.div_ceil(PART) * size_of::<Part>() + size_of::<Scales>();
        let factors = [slots.div_ceil(SLOTS_IN_PAGE), SLOTS_IN_PAGE, self.layers, self.kv_heads, entry];
        factors.into_iter().fold(1, |bytes, factor| bytes.saturating_mul(factor as u64))
    }

    /// Allocates memory for the slots up to this one.
    pub fn claim(&mut self, slot: Slot) -> Result<()> {
        let entries = self.layers * self.kv_heads * SLOTS_IN_PAGE;
        let parts = entries * self.head_size.div_ceil(PART);
        while self.pages.len() <= slot as usize / SLOTS_IN_PAGE {
            let mut page = Page { parts: reserve(parts)?, scales: reserve(entries)? };
            page.parts.resize(parts, Part { key: splat(0), value: splat(0) });
            page.scales.resize(entries, Scales::default());
            self.pages.push(page);
        }
        Ok(())
    }

    /// Stores a token's keys and values of all heads.
    pub fn write(&mut self, layer: usize, slot: Slot, keys: &[f32], values: &[f32]) {
        for (index, (key, value)) in keys.chunks(self.head_size).zip(values.chunks(self.head_size)).enumerate() {
            let (entry, parts) = self.locate(Head { layer, index }, slot);
            let page = &mut self.pages[slot as usize / SLOTS_IN_PAGE];
            let ((key_scale, key), (value_scale, value)) = (round_head(key), round_head(value));
            page.scales[entry] = Scales { key: key_scale, value: value_scale };
            for (part, (key, value)) in page.parts[parts].iter_mut().zip(key.zip(value)) {
                *part = Part { key, value };
            }
        }
    }

    #[inline(always)]
    pub(super) fn entry(&self, head: Head, slot: Slot) -> Entry<'_> {
        let (page, (entry, parts)) = (&self.pages[slot as usize / SLOTS_IN_PAGE], self.locate(head, slot));
        Entry { parts: &page.parts[parts], scales: page.scales[entry] }
    }

    /// An entry's number within its page, and those of its parts.
    #[inline(always)]
    fn locate(&self, head: Head, slot: Slot) -> (usize, Range<usize>) {
        let entry = (head.layer * self.kv_heads + head.index) * SLOTS_IN_PAGE + slot as usize % SLOTS_IN_PAGE;
        let parts = self.head_size.div_ceil(PART);
        (entry, entry * parts..(entry + 1) * parts)
    }
}
