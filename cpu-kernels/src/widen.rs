//! Panels of any format as 16-bit codes, which cost nothing to extract.

use core::ops::Range;

use crate::Span;
use crate::fixed::{PAIRS, columns_of_pair};
use crate::format::{Format, GROUP, SPECS, Spec, for_format};
use crate::panel::{Group, PANEL, Panels, Vector, set_word, unrolled};
use crate::simd::*;

/// The groups that are widened at once: whole blocks of every format, and few enough to stay in the first cache.
pub(crate) const STRIP: usize = 32;

/// Room for a widened strip.
pub(crate) struct Room([Vector; STRIP * Format::WideHalfOffsets.spec().block_length()]);

impl Room {
    #[inline(always)]
    pub fn new() -> Self {
        Self([splat(0); _])
    }

    /// The room that some blocks, a strip at most, take in another format whose blocks are single groups.
    pub fn for_blocks(&mut self, blocks: &[Vector], from: Spec, to: Spec) -> &mut [Vector] {
        &mut self.0[..blocks.len() / from.block_length() * from.block * to.block_length()]
    }
}

/// Some blocks in the format [`Format::widened`].
pub(crate) fn widen<'a>(room: &'a mut Room, format: Format, blocks: &'a [Vector]) -> &'a [Vector] {
    if format == format.widened() {
        return blocks;
    }
    let room = room.for_blocks(blocks, format.spec(), format.widened().spec());
    for_format!(format, F => widen_blocks::<F>(blocks, room));
    room
}

/// Starts a block with a group's scale and offsets, and returns the rest of it.
#[inline(always)]
pub(crate) fn write_floats<'a>(spec: Spec, group: Group, block: &'a mut [Vector]) -> &'a mut [Vector] {
    set_word(block, 0, group.scale().bitcast());
    for index in 0..spec.offsets() {
        set_word(block, 1 + index, group.offset(index).bitcast());
    }
    &mut block[2 * (1 + spec.offsets())..]
}

/// Subtracts the zero from each code, and multiplies it by the subscale of its half group.
#[inline(never)]
fn widen_blocks<const F: usize>(blocks: &[Vector], room: &mut [Vector]) {
    let spec = const { SPECS[F] };
    for (index, block) in room.chunks_exact_mut(2 * (1 + spec.offsets() + PAIRS)).enumerate() {
        let group = Group::new(spec, blocks, index);
        let words = write_floats(spec, group, block);
        let both = |subscale: I32x8| (subscale & 0xFFFF | subscale << 16).bitcast::<I16x16>();
        let subscales = if spec.scales_halves() {
            [both(group.half_subscale(0)), both(group.half_subscale(1))]
        } else {
            [splat(1); 2]
        };
        unrolled!(for pair in ..PAIRS => {
            let codes = (group.codes(group.words(), pair) * spec.step - spec.zero) * subscales[pair / (PAIRS / 2)];
            set_word(words, pair, codes.bitcast());
        });
    }
}

/// Rows of a matrix as floats, such as the embeddings of some tokens.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rows {
    /// The matrix.
    pub matrix: Panels,
    /// The numbers of the rows.
    pub rows: Span<u32>,
    /// Written: one row after another.
    pub outputs: Span<f32>,
}

impl Rows {
    pub(crate) unsafe fn run(&self, units: Range<usize>) {
        let (Panels { format, columns, .. }, mut room) = (self.matrix, Room::new());
        let wide = format.widened().spec();
        for unit in units {
            let row = unsafe { self.rows.get() }[unit] as usize;
            let (panel, lane) = (unsafe { self.matrix.panel(row / PANEL).get() }, row % PANEL);
            let outputs = unsafe { self.outputs.chunk(unit, columns).get_mut() };
            for (first, outputs) in (0..).step_by(STRIP).zip(outputs.chunks_mut(STRIP * GROUP)) {
                let groups = first..first + outputs.len().div_ceil(GROUP);
                let blocks = widen(&mut room, format, format.spec().blocks(panel, groups));
                for (block, outputs) in blocks.chunks(wide.block_length()).zip(outputs.chunks_mut(GROUP)) {
                    let word = |index: usize| block[2 * index + lane / 4][lane % 4];
                    outputs.copy_from_slice(&dequantize(wide.floats, word)[..outputs.len()]);
                }
            }
        }
    }
}

/// The weights of a row's wide group, from its words.
fn dequantize(floats: usize, word: impl Fn(usize) -> i32) -> [f32; GROUP] {
    let float = |index| if index < floats { f32::from_bits(word(index).cast_unsigned()) } else { 0.0 };
    let (scale, offsets) = (float(0), [float(1), float(1) + float(2)]);
    let mut weights = [0.0; GROUP];
    for pair in 0..PAIRS {
        let (codes, offset) = (word(floats + pair), offsets[pair / (PAIRS / 2)]);
        let [first, second] = columns_of_pair(pair);
        weights[first] = scale * f32::from(codes as i16) + offset;
        weights[second] = scale * f32::from((codes >> 16) as i16) + offset;
    }
    weights
}
