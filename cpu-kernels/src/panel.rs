//! Eight rows of a matrix, side by side, and how each format is read from them.
//!
//! A word holds 32 bits of each row, so each lane sums one output, and a scale applies to all eight at once. A panel is
//! its blocks, one after another, so that it is read in a straight line. A block is its floats, and then for each group
//! the subscales and the codes.
//!
//! Codes of 4, 6 or 8 bits are laid out as quads, with each of a row's four codes in a byte of its own. In the other
//! formats the 16 pairs of codes lie end to end in the group's words, a pair's first code in the low 16 bits of a row and
//! its second in the high 16.

use core::ops::Range;

use crate::Span;
use crate::format::{Format, GROUP, Spec, Subscales};
use crate::simd::*;

/// The rows in a panel.
pub const PANEL: usize = 8;

/// The unit of a panel's size: 32 bits of each of four rows, which is half a word.
pub type Vector = I32x4;

/// What the codes of IQ4 stand for, plus 128.
const IQ4_TABLE: [u8; 16] = [1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241];

/// A matrix, ready to multiply.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Panels {
    /// The format in which the weights are packed.
    pub format: Format,
    /// The outputs.
    pub rows: usize,
    /// The inputs.
    pub columns: usize,
    /// The panels, one after another.
    pub vectors: Span<Vector>,
}

impl Panels {
    /// The vectors in one panel.
    pub fn panel_length(format: Format, columns: usize) -> usize {
        let spec = format.spec();
        columns.div_ceil(GROUP * spec.block) * spec.block_length()
    }

    /// The number of panels.
    pub fn count(self) -> usize {
        self.rows.div_ceil(PANEL)
    }

    pub(crate) fn panel(self, index: usize) -> Span<Vector> {
        self.panels(index..index + 1)
    }

    /// The vectors of some panels.
    pub fn panels(self, indices: Range<usize>) -> Span<Vector> {
        let length = Self::panel_length(self.format, self.columns);
        self.vectors.part(indices.start * length..indices.end * length)
    }
}

/// Runs a block for each number below a constant of at most 16. It is written out, so that shifts by those numbers are
/// constants too: the compiler would leave so long a loop rolled.
macro_rules! unrolled {
    (for $name:ident in ..$count:expr => $body:block) => {
        // The main wasm module's copy of the kernels only checks the GPU, so it had better be small.
        if const { cfg!(all(target_arch = "wasm32", not(feature = "module"))) } {
            #[allow(clippy::needless_range_loop, reason = "the body is written for a constant")]
            for $name in 0..$count $body
        } else {
            unrolled!($name, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        }
    };
    ($name:ident, $count:expr, $body:block, $($number:literal)*) => {
        $(#[allow(unconditional_panic, reason = "a number that is past the count is never reached")]
        if const { $number < $count } {
            let $name: usize = $number;
            $body
        })*
    };
}
pub(crate) use unrolled;

/// A word among some vectors.
#[inline(always)]
pub(crate) fn word(vectors: &[Vector], index: usize) -> I32x8 {
    vectors[2 * index].combine(vectors[2 * index + 1])
}

/// Writes a word among some vectors.
#[inline(always)]
pub(crate) fn set_word(vectors: &mut [Vector], index: usize, word: I32x8) {
    (vectors[2 * index], vectors[2 * index + 1]) = word.split();
}

/// Three words hold three quads of six-bit codes, and the top two bits of their bytes make a fourth. Other bits fall on
/// those here, since masking them costs more, so packing has flipped the top bits to make up for them.
#[inline(always)]
pub(crate) fn fourth_quad([first, second, third]: [U16x16; 3]) -> U16x16 {
    first >> 6 ^ second >> 4 ^ third >> 2
}

impl Spec {
    /// The vectors in a group.
    pub const fn group_length(self) -> usize {
        self.has_subscales() as usize + 2 * self.bits()
    }

    /// The blocks that hold some groups of a panel.
    pub fn blocks(self, panel: &[Vector], groups: Range<usize>) -> &[Vector] {
        &panel[groups.start / self.block * self.block_length()..groups.end / self.block * self.block_length()]
    }

    /// The vectors in a block.
    pub const fn block_length(self) -> usize {
        2 * self.floats + self.block * self.group_length()
    }
}

/// One group of a panel. Its methods are inlined where the format is a constant.
#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    spec: Spec,
    floats: &'a [Vector],
    vectors: &'a [Vector],
}

impl<'a> Group<'a> {
    /// The group among some blocks that has this index.
    #[inline(always)]
    pub fn new(spec: Spec, blocks: &'a [Vector], index: usize) -> Self {
        let block = &blocks[index / spec.block * spec.block_length()..][..spec.block_length()];
        let (floats, groups) = block.split_at(2 * spec.floats);
        Self { spec, floats, vectors: &groups[index % spec.block * spec.group_length()..][..spec.group_length()] }
    }

    /// Its subscales, if it has any.
    #[inline(always)]
    pub fn subscales(self) -> &'a [Vector] {
        &self.vectors[..self.spec.has_subscales() as usize]
    }

    /// The words of its codes.
    #[inline(always)]
    pub fn words(self) -> &'a [Vector] {
        &self.vectors[self.spec.has_subscales() as usize..]
    }

    /// A pair of codes for each row, counted from the start of some of its words.
    #[inline(always)]
    pub fn codes(self, words: &[Vector], pair: usize) -> I16x16 {
        let bits = self.spec.bits();
        let word = |index| word(words, index).bitcast::<U16x16>();
        let (index, shift) = (pair * bits / 16, (pair * bits % 16) as u32);
        let codes = if self.spec.has_table {
            // One look-up serves both pairs of a quad.
            let table = U8x32::block_splat(U8x16::load_array(ISA, IQ4_TABLE));
            let bytes = table.swizzle_dyn_within_blocks((self.quad(words, pair / 2) & 0x0F0F).bitcast::<U8x32>());
            bytes.bitcast::<U16x16>() >> (8 * (pair % 2) as u32) & 0xFF
        } else if self.spec.has_quads() {
            self.quad(words, pair / 2) >> (8 * (pair % 2) as u32) & ((1 << bits) - 1)
        } else if shift as usize + bits == 16 {
            word(index) >> shift
        } else if shift as usize + bits < 16 {
            word(index) >> shift & ((1 << bits) - 1)
        } else {
            word(index) >> shift | word(index + 1) << (16 - shift) & ((1 << bits) - 1)
        };
        codes.bitcast()
    }

    /// A quad of codes for each row, counted likewise. Each code is the low bits of a byte, whose other bits mean nothing.
    #[inline(always)]
    pub fn quad(self, words: &[Vector], quad: usize) -> U16x16 {
        let word = |index| word(words, index).bitcast::<U16x16>();
        match self.spec.bits() {
            // The first four rows have the low nibbles of a vector, and the others the high ones.
            4 => words[quad].bitcast::<U16x8>().combine(words[quad].bitcast::<U16x8>() >> 4),
            6 if quad % 4 < 3 => word(quad - quad / 4),
            6 => fourth_quad([word(quad / 4 * 3), word(quad / 4 * 3 + 1), word(quad / 4 * 3 + 2)]),
            _ => word(quad),
        }
    }

    /// The scale, which leaves out [`Self::half_subscale`].
    #[inline(always)]
    pub fn scale(self) -> F32x8 {
        match self.spec.subscales {
            Subscales::Group => self.float(0) * self.subscale_bits(0, 8).to_float::<F32x8>(),
            Subscales::SignedGroup => self.float(0) * self.signed_subscale(0).to_float::<F32x8>(),
            _ => self.float(0),
        }
    }

    /// The offset of the whole group, or what its second half has in addition.
    #[inline(always)]
    pub fn offset(self, index: usize) -> F32x8 {
        let times = match self.spec.subscales {
            Subscales::Group => self.subscale_bits(8, 8),
            Subscales::HalfNibbles if index == 0 => self.subscale_bits(4, 4),
            Subscales::HalfNibbles => self.subscale_bits(12, 4) - self.subscale_bits(4, 4),
            _ => return self.float(1 + index),
        };
        // Packing has negated the float.
        self.float(1) * times.to_float::<F32x8>()
    }

    /// The whole number that multiplies the codes of half the group, in the formats that have one.
    #[inline(always)]
    pub fn half_subscale(self, half: u32) -> I32x8 {
        match self.spec.subscales {
            Subscales::HalfNibbles => self.subscale_bits(8 * half, 4),
            _ => self.signed_subscale(8 * half),
        }
    }

    #[inline(always)]
    fn float(self, index: usize) -> F32x8 {
        word(self.floats, index).bitcast()
    }

    /// The first four rows have their subscales in the low 16 bits of the lanes, and the others in the high 16.
    #[inline(always)]
    fn subscale_bits(self, shift: u32, bits: u32) -> I32x8 {
        (self.vectors[0] >> shift).combine(self.vectors[0] >> (16 + shift)) & ((1 << bits) - 1)
    }

    #[inline(always)]
    fn signed_subscale(self, shift: u32) -> I32x8 {
        (self.vectors[0] << (24 - shift)).combine(self.vectors[0] << (8 - shift)) >> 24
    }
}
