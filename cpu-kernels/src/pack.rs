//! From the planes that loading gives, which are row after row, to panels.
//!
//! A plane of `b`-bit codes has `4b` bytes a group. Weight `i` is in byte `i % 4b`, at bit `b × (i / 4b)`.

use core::array;

use crate::Span;
use crate::fixed::{PAIRS, QUADS, round_weights};
use crate::format::{Format, GROUP, SPECS, for_format};
use crate::panel::{PANEL, Panels, Vector, fourth_quad, set_word, unrolled};
use crate::simd::*;

/// What the plane of codes holds.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Source {
    /// The codes of the panels' own format.
    Codes,
    /// Floats, for [`Format::Wide`].
    F32,
    /// Half floats, for [`Format::Wide`].
    F16,
    /// Brain floats, for [`Format::Wide`].
    Bf16,
}

/// Packs some rows of a matrix.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pack {
    /// What the rows hold.
    pub source: Source,
    /// Low bits or floats, high bits, f16 scales, and subscales.
    pub planes: [Span<u8>; 4],
    /// Written: the panels of just these rows.
    pub panels: Panels,
}

/// One plane of a panel's rows.
type Plane<'a> = [&'a [u8]; PANEL];

impl Pack {
    pub(crate) unsafe fn run(&self, index: usize) {
        let rows = self.panels.rows;
        // The last row stands in for those that a panel lacks. Their outputs are never written.
        let planes = self.planes.map(|plane| -> Plane {
            array::from_fn(|row| unsafe {
                plane.chunk((index * PANEL + row).min(rows - 1), plane.length() / rows).get()
            })
        });
        let panel = unsafe { self.panels.panel(index).get_mut() };
        match self.source {
            Source::Codes => for_format!(self.panels.format, F => pack_codes::<F>(&planes, panel)),
            Source::F32 => pack_floats::<1>(&planes[0], panel, |word| [word.bitcast()]),
            Source::F16 => pack_floats::<2>(&planes[0], panel, |word| [from_f16(word), from_f16(word >> 16)]),
            Source::Bf16 => {
                pack_floats::<2>(&planes[0], panel, |word| [(word << 16).bitcast(), (word & !0xFFFF).bitcast()])
            }
        }
    }
}

#[inline(never)]
fn pack_codes<const F: usize>([low, high, scales, subscales]: &[Plane; 4], panel: &mut [Vector]) {
    let spec = const { SPECS[F] };
    if spec.bits() == 16 {
        unreachable!("wide panels are made of floats");
    }
    for (index, block) in panel.chunks_exact_mut(spec.block_length()).enumerate() {
        let (floats, groups) = block.split_at_mut(2 * spec.floats);
        for (float, vectors) in floats.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            let sign = if float == 1 && spec.has_subscales() { -1.0 } else { 1.0 };
            *vectors = gather_halves(scales, index * spec.floats + float).map(|bits| (from_f16(bits) * sign).bitcast());
        }
        for (group, vectors) in (index * spec.block..).zip(groups.chunks_exact_mut(spec.group_length())) {
            if spec.has_subscales() {
                let [first, second] = gather_halves(subscales, group);
                vectors[0] = first | second << 16;
            }
            let (low, high) = (gather_codes(low, group, spec.low_bits), gather_codes(high, group, spec.high_bits));
            let mut pairs = [splat::<U16x16>(0); PAIRS];
            unrolled!(for pair in ..PAIRS => {
                pairs[pair] = field(&low, spec.low_bits, pair);
                if spec.high_bits > 0 {
                    pairs[pair] |= field(&high, spec.high_bits, pair) << spec.low_bits as u32;
                }
            });
            let words = &mut vectors[spec.has_subscales() as usize..];
            if spec.has_quads() {
                write_quads(&pairs, spec.bits(), words)
            } else {
                write_pairs(&pairs, spec.bits(), words)
            }
        }
    }
}

/// Writes a group's codes as `Group::quad` reads them.
#[inline(always)]
fn write_quads(pairs: &[U16x16; PAIRS], bits: usize, words: &mut [Vector]) {
    let quad = |index: usize| pairs[2 * index] | pairs[2 * index + 1] << 8;
    match bits {
        4 => unrolled!(for index in ..QUADS => {
            let (first_rows, last_rows) = quad(index).split();
            words[index] = (first_rows | last_rows << 4).bitcast();
        }),
        6 => unrolled!(for half in ..2 => {
            let three = [quad(4 * half), quad(4 * half + 1), quad(4 * half + 2)];
            let tops = quad(4 * half + 3) ^ fourth_quad(three);
            for (index, shift) in [6, 4, 2].into_iter().enumerate() {
                set_word(words, 3 * half + index, (three[index] | tops << shift & 0xC0C0).bitcast());
            }
        }),
        _ => unrolled!(for index in ..QUADS => { set_word(words, index, quad(index).bitcast()) }),
    }
}

/// Writes a group's pairs of codes end to end.
#[inline(always)]
fn write_pairs(pairs: &[U16x16; PAIRS], bits: usize, words: &mut [Vector]) {
    let mut filled = [splat::<U16x16>(0); 8];
    unrolled!(for pair in ..PAIRS => {
        let (word, shift) = (pair * bits / 16, pair * bits % 16);
        filled[word] |= pairs[pair] << shift as u32;
        if shift + bits > 16 {
            filled[word + 1] |= pairs[pair] >> (16 - shift) as u32;
        }
    });
    for (index, word) in filled[..bits].iter().enumerate() {
        set_word(words, index, word.bitcast());
    }
}

/// `floats` gives the `N` weights in 32 bits.
#[inline(never)]
fn pack_floats<const N: usize>(plane: &Plane, panel: &mut [Vector], floats: impl Fn(I32x4) -> [F32x4; N]) {
    for (group, block) in panel.chunks_exact_mut(Format::Wide.spec().block_length()).enumerate() {
        for (half, rows) in plane.as_chunks().0.iter().enumerate() {
            let mut weights = [splat(0.0); GROUP];
            for (index, weights) in (group * GROUP / (4 * N)..).zip(weights.chunks_exact_mut(4 * N)) {
                for (weights, word) in weights.as_chunks_mut().0.iter_mut().zip(transpose(rows, index)) {
                    *weights = floats(word);
                }
            }
            let (scale, pairs) = round_weights(&weights);
            block[half] = scale.bitcast();
            for (word, pair) in block[2..].as_chunks_mut::<2>().0.iter_mut().zip(pairs) {
                word[half] = pair;
            }
        }
    }
}

/// A pair of codes, from the words of a plane's group.
#[inline(always)]
fn field(words: &[U16x16; 8], bits: usize, pair: usize) -> U16x16 {
    words[pair / 2 % bits] >> (pair % 2 * 8 + pair / 2 / bits * bits) as u32 & ((1 << bits) - 1)
}

/// The `bits` words of a group, each with a row in each lane.
#[inline(always)]
fn gather_codes(plane: &Plane, group: usize, bits: usize) -> [U16x16; 8] {
    let (mut words, halves) = ([splat(0); 8], plane.as_chunks().0);
    for four in 0..bits / 4 {
        let index = group * bits / 4 + four;
        let (first, second) = (transpose(&halves[0], index), transpose(&halves[1], index));
        for word in 0..4 {
            words[4 * four + word] = first[word].combine(second[word]).bitcast();
        }
    }
    for (index, word) in (group * bits..).zip(&mut words[..bits % 4]) {
        *word = gather_words(plane, index).bitcast();
    }
    words
}

/// The four words in some 16 bytes of four rows, each with a row in each lane.
#[inline(always)]
fn transpose(rows: &[&[u8]; 4], index: usize) -> [I32x4; 4] {
    let row = |row: usize| U8x16::load_array_ref(ISA, &rows[row].as_chunks().0[index]).bitcast::<I32x4>();
    let (evens, odds) = (row(0).interleave(row(2)), row(1).interleave(row(3)));
    let (first, second) = (evens.0.interleave(odds.0), evens.1.interleave(odds.1));
    [first.0, first.1, second.0, second.1]
}

fn gather_words(plane: &Plane, index: usize) -> I32x8 {
    I32x8::from_fn(ISA, |row| i32::from_le_bytes(plane[row].as_chunks().0[index]))
}

/// Gathers the 16-bit number at this index from each of the eight rows.
fn gather_halves(plane: &Plane, index: usize) -> [I32x4; 2] {
    I32x8::from_fn(ISA, |row| u16::from_le_bytes(plane[row].as_chunks().0[index]).into()).split().into()
}

/// The half float in the low 16 bits of each lane. No step makes a denormal, which would be slow.
#[inline(always)]
fn from_f16(bits: I32x4) -> F32x4 {
    let magnitude = bits & 0x7FFF;
    let exponent = magnitude.simd_ge(0x7C00).select(splat::<I32x4>(224 << 23), splat(112 << 23));
    let subnormal = magnitude.to_float::<F32x4>() / (1 << 24) as f32;
    let unsigned = magnitude.simd_lt(0x400).select(subnormal.bitcast::<I32x4>(), (magnitude << 13) + exponent);
    (unsigned | (bits & 0x8000) << 16).bitcast()
}
