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

/// Where a layer's entries start in a page, and their size.
#[derive(Clone, Copy)]
struct Region {
    first_entry: usize,
    first_part: usize,
    head_size: usize,
}

/// The keys and values of every slot, in the layers that have their own.
pub struct KvCache {
    /// By layer.
    regions: Vec<Region>,
    /// The heads of all layers, and their parts.
    heads: usize,
    parts: usize,
    pages: Vec<Page>,
}

impl KvCache {
    /// A cache with no memory yet.
    pub fn new(model: &ModelConfig) -> Self {
        let (mut regions, mut heads, mut parts) = (Vec::new(), 0, 0);
        for layer in &model.layers {
            let own = layer.attention().filter(|attention| attention.shared_kv.is_none()).copied().unwrap_or_default();
            let (first_entry, first_part) = (heads * SLOTS_IN_PAGE, parts * SLOTS_IN_PAGE);
            regions.push(Region { first_entry, first_part, head_size: own.head_size });
            heads += own.kv_heads;
            parts += own.kv_heads * own.head_size.div_ceil(PART);
        }
        Self { regions, heads, parts, pages: Vec::new() }
    }

    /// The memory that it takes once so many slots are in use.
    pub fn bytes(&self, slots: usize) -> u64 {
        let slot = self.parts as u64 * size_of::<Part>() as u64 + (self.heads * size_of::<Scales>()) as u64;
        (slots.div_ceil(SLOTS_IN_PAGE) as u64).saturating_mul(SLOTS_IN_PAGE as u64 * slot)
    }

    /// Allocates memory for the slots up to this one.
    pub fn claim(&mut self, slot: Slot) -> Result<()> {
        let (entries, parts) = (self.heads * SLOTS_IN_PAGE, self.parts * SLOTS_IN_PAGE);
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
        let head_size = self.regions[layer].head_size;
        for (index, (key, value)) in keys.chunks(head_size).zip(values.chunks(head_size)).enumerate() {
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
        let Region { first_entry, first_part, head_size } = self.regions[head.layer];
        let (entry, parts) = (head.index * SLOTS_IN_PAGE + slot as usize % SLOTS_IN_PAGE, head_size.div_ceil(PART));
        (first_entry + entry, first_part + entry * parts..first_part + (entry + 1) * parts)
    }
}
