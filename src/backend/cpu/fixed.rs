//! Floats as 16-bit integers with a shared scale.
//!
//! Wasm has no fused multiply-add, but it has an integer one that does twice the work of its float instructions. A sum
//! of products must then fit 32 bits. By Cauchy–Schwarz it does if the lengths of the two vectors multiply to less than
//! 2³¹, so the scales bound those lengths.

use crate::backend::simd::*;
use crate::model::GROUP;

/// The integer instruction multiplies two weights at once: numbers `i` and `i + 2` of each four.
pub const PAIRS: usize = GROUP / 2;

// Each leaves room for rounding to lengthen a vector.
const LONGEST_WEIGHTS: f32 = 32_760.0;
const LONGEST_INPUTS: f32 = 65_500.0;
const LONGEST_HEAD: f32 = 46_300.0;

/// The columns of a pair, within its group.
pub fn columns_of_pair(pair: usize) -> [usize; 2] {
    let first = pair / 2 * 4 + pair % 2;
    [first, first + 2]
}

/// Rounds to 16-bit integers, and puts one of each vector in each lane.
#[inline(always)]
pub fn round_pairs(firsts: F32x4, seconds: F32x4) -> I32x4 {
    round(firsts) & 0xFFFF | round(seconds) << 16
}

/// Only the low 16 bits of each lane count.
#[inline(always)]
fn round(values: F32x4) -> I32x4 {
    (values + ROUNDER).bitcast()
}

/// The least scale that keeps each integer within 16 bits, and the vector no longer than `longest`. It is not finite if
/// any value is not.
#[inline(always)]
fn least_scale(values: &[f32], longest: f32) -> f32 {
    // The floor covers zeros, and values whose squares underflow.
    let by_length = (sum_of_squares(values).sqrt() + 1e-14) / longest;
    let by_peak = fold(values, 0.0, splat(0.0), |peak, x| larger(peak, x.abs())).reduce_max() / f32::from(i16::MAX);
    if by_peak > by_length { by_peak } else { by_length }
}

/// The scale of a query, key or value, and its integers. The last eight are filled up with zeros.
pub fn round_head(values: &[f32]) -> (f32, impl Iterator<Item = I16x8>) {
    let scale = least_scale(values, LONGEST_HEAD);
    let round = move |four: &[f32]| round(load(four, 0.0) / scale);
    (scale, values.chunks(8).map(move |eight| round(eight).narrow(round(&eight[4..]))))
}

/// A group of a matrix's weights or inputs.
#[derive(Clone, Copy)]
pub struct Fixed {
    /// Two 16-bit integers each.
    pub pairs: [i32; PAIRS],
    /// What 1 stands for.
    pub scale: f32,
    /// The sum of all the floats, and that of the second half.
    pub sums: [f32; 2],
}

impl Fixed {
    /// The first group of some inputs, filled up with zeros.
    pub fn of_inputs(values: &[f32]) -> Self {
        let mut padded = [0.0; GROUP];
        let values = values.first_chunk().unwrap_or_else(|| {
            padded[..values.len()].copy_from_slice(values);
            &padded
        });
        Self::new(values, least_scale(values, LONGEST_INPUTS))
    }

    /// The scale is a power of two, so a 16-bit float is rounded only if it is among the smaller ones of its group.
    #[inline(always)]
    pub fn of_weights(values: &[f32; GROUP]) -> Self {
        const FRACTION: u32 = (1 << 23) - 1;
        let least = least_scale(values, LONGEST_WEIGHTS);
        let power_of_two = || f32::from_bits((least.to_bits() + FRACTION) & !FRACTION);
        Self::new(values, if least.is_finite() { power_of_two() } else { least })
    }

    #[inline(always)]
    fn new(values: &[f32; GROUP], scale: f32) -> Self {
        let (mut pairs, inverse) = ([0; PAIRS], scale.recip());
        for (pairs, eight) in pairs.as_chunks_mut().0.iter_mut().zip(values.as_chunks::<8>().0) {
            let twos = |four| (load(four, 0.0) * inverse).bitcast::<U64x2>();
            let (firsts, seconds) = twos(&eight[..4]).interleave(twos(&eight[4..]));
            round_pairs(firsts.bitcast(), seconds.bitcast()).store_array(pairs);
        }
        let sum = |values| fold(values, 0.0, splat::<F32x4>(0.0), |sum, x| sum + x).reduce_sum();
        Self { pairs, scale, sums: [sum(values), sum(&values[GROUP / 2..])] }
    }
}
