//! Keys and values as half floats, in pages that are allocated when first used.

use super::memory::reserve;
use crate::api::Result;
use crate::backend::Slot;
use crate::backend::simd::*;
use crate::model::Description;

const SLOTS_IN_PAGE: usize = 64;

/// Eight half floats: the first four in the low halves of the lanes, the others in the high halves.
pub type Halves = I32x4;

/// The values in [`Halves`].
pub const HALVES: usize = 8;

/// [`decode`] leaves the exponent's bias to its caller, so what it returns is too small by this factor: 2¹¹².
pub const DECODED_SHORTFALL: f32 = (1_u128 << 112) as f32;

/// The floats of eight halves, divided by [`DECODED_SHORTFALL`].
#[inline(always)]
pub fn decode(halves: Halves) -> F32x8 {
    ((halves << 16).combine(halves) >> 3 & 0x8FFF_E000_u32.cast_signed()).bitcast()
}

/// Rounds to half floats, in the high half of each lane. What is too large is clamped. What would be denormal, and so
/// slow to multiply, becomes nought or the least normal number.
fn encode(values: F32x4) -> I32x4 {
    const LEAST: f32 = half::f16::MIN_POSITIVE.to_f32_const();
    const MOST: f32 = half::f16::MAX.to_f32_const();
    let size = values.abs().simd_lt(LEAST / 2.0).select(splat::<F32x4>(0.0), values.abs().clamp(LEAST, MOST));
    let rounded = ((size * DECODED_SHORTFALL.recip()).bitcast::<I32x4>() + (1 << 12)) << 3;
    rounded & !0xFFFF | values.bitcast::<I32x4>() & i32::MIN
}

/// Eight values of a key, and the same eight of its value.
#[derive(Clone, Copy)]
pub struct Part {
    pub key: Halves,
    pub value: Halves,
}

/// One key and value head of one layer.
#[derive(Clone, Copy)]
pub struct Head {
    /// The layer.
    pub layer: usize,
    /// The head's number among the key and value heads.
    pub index: usize,
}

/// The keys and values of every slot.
pub struct Cache {
    layers: usize,
    kv_heads: usize,
    head_size: usize,
    /// Each by layer, then head, then slot.
    pages: Vec<Vec<Part>>,
}

impl Cache {
    /// A cache with no memory yet.
    pub fn new(model: &Description) -> Self {
        Self { layers: model.layers.len(), kv_heads: model.kv_heads, head_size: model.head_size, pages: Vec::new() }
    }

    /// Allocates memory for the slots up to this one.
    pub fn claim(&mut self, slot: Slot) -> Result<()> {
        let length = self.layers * self.kv_heads * SLOTS_IN_PAGE * self.entry_length();
        while self.pages.len() <= slot as usize / SLOTS_IN_PAGE {
            let mut page = reserve(length)?;
            page.resize(length, Part { key: splat(0), value: splat(0) });
            self.pages.push(page);
        }
        Ok(())
    }

    /// Stores a token's keys and values of all heads.
    pub fn write(&mut self, layer: usize, slot: Slot, keys: &[f32], values: &[f32]) {
        for (index, (key, value)) in keys.chunks(self.head_size).zip(values.chunks(self.head_size)).enumerate() {
            let (page, range) = self.locate(Head { layer, index }, slot);
            let pack = |eight: &[f32]| encode(load(eight, 0.0)) >> 16 & 0xFFFF | encode(load(&eight[4..], 0.0));
            for ((part, key), value) in
                self.pages[page][range].iter_mut().zip(key.chunks(HALVES)).zip(value.chunks(HALVES))
            {
                *part = Part { key: pack(key), value: pack(value) };
            }
        }
    }

    /// Finds what some slots hold. The last part of each is filled up with zeros.
    #[inline(never)]
    pub(super) fn entries<'a>(&'a self, head: Head, slots: &[Slot], entries: &mut [&'a [Part]]) {
        for (entry, &slot) in entries.iter_mut().zip(slots) {
            let (page, range) = self.locate(head, slot);
            *entry = &self.pages[page][range];
        }
    }

    #[inline(always)]
    fn locate(&self, head: Head, slot: Slot) -> (usize, std::ops::Range<usize>) {
        let entry = (head.layer * self.kv_heads + head.index) * SLOTS_IN_PAGE + slot as usize % SLOTS_IN_PAGE;
        (slot as usize / SLOTS_IN_PAGE, entry * self.entry_length()..(entry + 1) * self.entry_length())
    }

    #[inline(always)]
    fn entry_length(&self) -> usize {
        self.head_size.div_ceil(HALVES)
    }
}
