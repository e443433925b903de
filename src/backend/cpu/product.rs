//! The product of a matrix and any number of tokens.

use std::hint::black_box;
use std::ops::Range;

use super::fixed::Fixed;
use super::matrix::Packed;
use super::pace::Pace;
use super::panel::{Factors, PANEL, Panel, extract, is_signed, pair_in};
use crate::backend::simd::*;
use crate::model::GROUP;

/// The tokens that share a reading of the weights. Their sums fill the vector registers that V8 has on x86.
const TILE: usize = 4;

/// From this many tokens on, widening a panel once costs less than extracting its codes for every tile.
const WORTH_WIDENING: usize = 2 * TILE + 1;

/// Multiplications between looks at the clock.
const WORK_AT_ONCE: usize = 1 << 23;

/// The tokens that a matrix multiplies.
pub struct Inputs {
    tokens: usize,
    /// By tile, then group, then token.
    groups: Vec<Fixed>,
}

impl Inputs {
    /// Takes `columns` values for each token.
    pub fn new(values: &[f32], columns: usize) -> Self {
        let tokens = values.len() / columns;
        let mut groups = Vec::with_capacity(tokens * columns.div_ceil(GROUP));
        for tile in values.chunks(TILE * columns) {
            for start in (0..columns).step_by(GROUP) {
                groups.extend(tile.chunks(columns).map(|token| Fixed::of_inputs(&token[start..])));
            }
        }
        Self { tokens, groups }
    }
}

impl Packed {
    /// The outputs of each token, one token after another.
    pub async fn multiply(&self, inputs: &Inputs, pace: &Pace) -> Vec<f32> {
        let mut outputs = vec![0.0; inputs.tokens * self.rows];
        let mut room = Room::default();
        let at_once = (WORK_AT_ONCE / (PANEL * GROUP * inputs.groups.len()).max(1)).max(1);
        for panel in 0..self.rows.div_ceil(PANEL) {
            self.multiply_panel(panel, inputs, &mut room, &mut outputs);
            if panel % at_once == 0 {
                pace.maybe_yield().await;
            }
        }
        outputs
    }

    // A call of its own, because a wasm engine optimizes a hot function only for its next call.
    #[inline(never)]
    fn multiply_panel(&self, index: usize, inputs: &Inputs, room: &mut Room, outputs: &mut [f32]) {
        let panel = self.panel(index);
        let (scales, offsets) = panel.factors(&mut room.factors);
        let (codes, kernels) = match direct_kernels(panel) {
            Some(kernels) if inputs.tokens < WORTH_WIDENING => (panel.codes, kernels),
            _ => (panel.widen(&mut room.codes), kernels::<16, true>()),
        };
        let mut outputs = outputs.chunks_mut(self.rows);
        for tile in inputs.groups.chunks(TILE * scales.len()) {
            let mut totals = [splat(0.0); TILE];
            let totals = &mut totals[..tile.len() / scales.len()];
            kernels[totals.len() - 1](codes, scales, offsets, tile, totals);
            for (total, output) in totals.iter().zip(&mut outputs) {
                store(*total, &mut output[index * PANEL..]);
            }
        }
    }
}

#[derive(Default)]
struct Room {
    codes: Vec<I16x16>,
    factors: Factors,
}

/// [`multiply_tile`] for each number of tokens.
type Kernels = &'static [fn(&[I16x16], &[F32x8], &[Vec<F32x8>; 2], &[Fixed], &mut [F32x8]); TILE];

fn kernels<const BITS: usize, const SIGNED: bool>() -> Kernels {
    &[
        multiply_tile::<BITS, SIGNED, 1>,
        multiply_tile::<BITS, SIGNED, 2>,
        multiply_tile::<BITS, SIGNED, 3>,
        multiply_tile::<BITS, SIGNED, 4>,
    ]
}

/// The kernels that read a panel's codes as they are, if there are any.
fn direct_kernels(panel: Panel) -> Option<Kernels> {
    match (panel.format.low_bits, panel.format.high_bits, is_signed(panel.format)) {
        (8, 0, true) => Some(kernels::<8, true>()),
        (4, 0, true) => Some(kernels::<4, true>()),
        (4, 0, false) => Some(kernels::<4, false>()),
        _ => None,
    }
}

/// Adds the products of a panel and a tile of tokens to `totals`. This is where the time goes.
fn multiply_tile<const BITS: usize, const SIGNED: bool, const TOKENS: usize>(
    codes: &[I16x16],
    scales: &[F32x8],
    offsets: &[Vec<F32x8>; 2],
    inputs: &[Fixed],
    totals: &mut [F32x8],
) {
    let inputs = inputs.as_chunks::<TOKENS>().0;
    let totals = &mut totals[..TOKENS];
    // V8 loads all that a turn of a loop reads before it computes, and spills what its registers cannot hold. So the
    // number of words is hidden from LLVM, which would otherwise unroll their loop.
    let hidden_bits = black_box(BITS);
    for ((words, &scale), inputs) in codes.as_chunks::<BITS>().0.iter().zip(scales).zip(inputs) {
        let mut sums = [splat::<I32x8>(0); TOKENS];
        in_rounds::<BITS, TOKENS>(
            #[inline(always)]
            |fields| {
                for index in (0..hidden_bits).map(|index| index % BITS) {
                    for field in fields.clone() {
                        let codes = extract::<BITS, SIGNED>(words[index], field);
                        for token in 0..TOKENS {
                            let pair = splat::<I32x8>(inputs[token].pairs[pair_in::<BITS>(index, field)]);
                            sums[token] += codes.pairwise_dot_product(pair.bitcast::<I16x16>());
                        }
                    }
                }
            },
        );
        for token in 0..TOKENS {
            totals[token] += sums[token].to_float::<F32x8>() * scale * inputs[token].scale;
        }
    }
    for (part, offsets) in offsets.iter().enumerate() {
        for (&offset, inputs) in offsets.iter().zip(inputs) {
            for token in 0..TOKENS {
                totals[token] += offset * inputs[token].sums[part];
            }
        }
    }
}

/// Visits the fields of a word: all at once, or one by one if their inputs would not fit in registers together.
#[inline(always)]
fn in_rounds<const BITS: usize, const TOKENS: usize>(mut visit: impl FnMut(Range<usize>)) {
    if BITS == 4 && TOKENS > 2 {
        // Written out, so that each shift is a constant.
        visit(0..1);
        visit(1..2);
        visit(2..3);
        visit(3..4);
    } else {
        visit(0..16 / BITS);
    }
}
