//! Eight rows of a matrix, side by side, and how each format is read from them.
//!
//! A panel has the planes of [`Layout`](crate::model::Layout), transposed so that a vector holds the same word of
//! eight rows. Each lane then sums one output, and scales apply to all eight at once.

use super::fixed::PAIRS;
use crate::backend::simd::*;
use crate::model::{GROUPS_IN_BLOCK, Levels, Quantized, Scaling};

/// The rows in a panel.
pub const PANEL: usize = 8;

/// The format of float weights once loaded, and of any weights once widened.
pub const WIDE: Quantized = Quantized {
    low_bits: 16,
    high_bits: 0,
    zero: 0,
    levels: Levels::Even,
    scaling: Scaling::Scale,
    groups_per_scale: 1,
};

/// Whether a format's codes are kept in two's complement, so that its zero needs no subtracting.
pub fn is_signed(format: Quantized) -> bool {
    format == WIDE || format.high_bits == 0 && format.zero != 0
}

/// The pair of weights that a field of a group's word holds, in a plane of `BITS`-bit codes.
#[inline(always)]
pub const fn pair_in<const BITS: usize>(word: usize, field: usize) -> usize {
    if BITS == 16 { word } else { 2 * (word + field % (8 / BITS) * BITS) + field / (8 / BITS) }
}

/// A field of every 16 bits in a word: a pair of codes for each row.
#[inline(always)]
pub fn extract<const BITS: usize, const SIGNED: bool>(word: I16x16, field: usize) -> I16x16 {
    if SIGNED {
        word << (16 - BITS * (field + 1)) as u32 >> (16 - BITS) as u32
    } else {
        word >> (BITS * field) as u32 & ((1 << BITS) - 1)
    }
}

/// The planes of eight rows.
#[derive(Clone, Copy)]
pub struct Panel<'a> {
    pub format: Quantized,
    pub codes: &'a [I16x16],
    pub high: &'a [I16x16],
    pub scales: &'a [F32x8],
    pub subscales: &'a [U16x8],
}

/// A weight is `scale × code + offset`, with these for each group.
#[derive(Default)]
pub struct Factors {
    scales: Vec<F32x8>,
    /// For the whole group, and in addition for its second half. Empty where the format has none.
    offsets: [Vec<F32x8>; 2],
}

impl<'a> Panel<'a> {
    fn groups(self) -> usize {
        self.codes.len() / usize::from(self.format.low_bits)
    }

    /// The scales and offsets of each group, worked out in `room` if need be. Subscales of half groups are not in
    /// them: [`Self::widen`] multiplies those into the codes.
    pub fn factors(self, room: &'a mut Factors) -> (&'a [F32x8], &'a [Vec<F32x8>; 2]) {
        let Factors { scales, offsets: [offsets, second_offsets] } = room;
        let pairs = self.scales.as_chunks::<2>().0;
        let blocks = self.subscales.as_chunks::<GROUPS_IN_BLOCK>().0;
        let float = |bits: U16x8| {
            let (low, high) = bits.widen();
            low.combine(high).bitcast::<I32x8>().to_float::<F32x8>()
        };
        for list in [&mut *scales, offsets, second_offsets] {
            list.clear();
        }
        match self.format.scaling {
            Scaling::Scale => return (self.scales, &room.offsets),
            Scaling::ScaleOffset => {
                scales.extend(pairs.iter().map(|[scale, _]| scale));
                offsets.extend(pairs.iter().map(|[_, offset]| offset));
            }
            Scaling::GroupSubscales => {
                for (&[d, m], block) in pairs.iter().zip(blocks) {
                    scales.extend(block.iter().map(|&bytes| d * float(bytes & 0xFF)));
                    offsets.extend(block.iter().map(|&bytes| -m * float(bytes >> 8)));
                }
            }
            Scaling::HalfSubscales => self.scales.iter().for_each(|&d| scales.extend([d; GROUPS_IN_BLOCK])),
            Scaling::HalfNibbles => {
                for (&[d, m], block) in pairs.iter().zip(blocks) {
                    scales.extend([d; GROUPS_IN_BLOCK]);
                    offsets.extend(block.iter().map(|&bytes| -m * float(bytes >> 4 & 15)));
                    second_offsets.extend(block.iter().map(|&bytes| m * (float(bytes >> 4 & 15) - float(bytes >> 12))));
                }
            }
        }
        (&room.scales, &room.offsets)
    }

    /// The codes in the format [`WIDE`], less their zero and times the subscale of their half group. They are written
    /// to `room` if need be.
    pub fn widen(self, room: &'a mut Vec<I16x16>) -> &'a [I16x16] {
        let widen = match (self.format.low_bits, self.format.high_bits) {
            (16, _) => return self.codes,
            (8, _) => Self::widen_as::<8, 0, true>,
            (4, 0) if is_signed(self.format) => Self::widen_as::<4, 0, true>,
            (4, 0) => Self::widen_as::<4, 0, false>,
            (4, 1) => Self::widen_as::<4, 1, false>,
            (4, _) => Self::widen_as::<4, 2, false>,
            (_, 0) => Self::widen_as::<2, 0, false>,
            (_, _) => Self::widen_as::<2, 1, false>,
        };
        room.resize(self.groups() * PAIRS, splat(0));
        widen(self, room.as_chunks_mut().0);
        room
    }

    fn widen_as<const LOW: usize, const HIGH: usize, const SIGNED: bool>(self, groups: &mut [[I16x16; PAIRS]]) {
        let zero = splat::<I16x16>(self.format.zero.into());
        for (group, (wide, low)) in groups.iter_mut().zip(self.codes.as_chunks::<LOW>().0).enumerate() {
            let high = &self.high[group * HIGH..][..HIGH];
            let subscales = self.half_subscales(group);
            for (half, wide) in wide.as_chunks_mut::<{ PAIRS / 2 }>().0.iter_mut().enumerate() {
                for (within, wide) in wide.iter_mut().enumerate() {
                    let pair = half * PAIRS / 2 + within;
                    let mut code = read::<LOW, SIGNED>(low, pair);
                    if HIGH > 0 {
                        code = (code | read::<HIGH, false>(high, pair) << LOW as u32) - zero;
                    }
                    *wide = subscales.map_or(code, |subscales| code * subscales[half]);
                }
            }
        }
    }

    #[inline(always)]
    fn half_subscales(self, group: usize) -> Option<[I16x16; 2]> {
        let bytes = self.subscales.get(group)?.bitcast::<I16x8>();
        let halves = match self.format.scaling {
            Scaling::HalfSubscales => [bytes << 8 >> 8, bytes >> 8],
            Scaling::HalfNibbles => [bytes & 15, bytes >> 8 & 15],
            _ => return None,
        };
        Some(halves.map(|half| half.zip_low(half).combine(half.zip_high(half))))
    }
}

/// A pair of codes from a group's words: the inverse of [`pair_in`].
#[inline(always)]
fn read<const BITS: usize, const SIGNED: bool>(words: &[I16x16], pair: usize) -> I16x16 {
    extract::<BITS, SIGNED>(words[pair / 2 % BITS], pair / 2 / BITS + pair % 2 * (8 / BITS))
}
