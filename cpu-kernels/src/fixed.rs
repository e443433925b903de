//! Floats as 16-bit integers with a shared scale.
//!
//! Wasm has no fused multiply-add, but it has an integer one that does twice the work of its float instructions. A sum
//! of products must then fit 32 bits. By Cauchy–Schwarz it does if the lengths of the two vectors multiply to less than
//! 2³¹, so the scales bound those lengths.

use crate::format::GROUP;
use crate::simd::*;

/// The integer instruction multiplies two weights at once: numbers `i` and `i + 2` of each four.
pub const PAIRS: usize = GROUP / 2;

/// A quad is four weights in a row, and so two pairs.
pub const QUADS: usize = GROUP / 4;

// Each leaves room for rounding to lengthen a vector.
const LONGEST_WEIGHTS: f32 = 32_760.0;
const LONGEST_INPUTS: f32 = 65_500.0;
const LONGEST_HEAD: f32 = 46_300.0;

/// The highest number that two signed bytes make.
const HIGHEST_INPUT: f32 = 127.0 * 256.0 + 127.0;

/// Added to a length, to cover zeros, and values whose squares underflow.
const MIN_LENGTH: f32 = 1e-14;

/// The columns of a pair, within its group.
#[inline(always)]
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

/// The least scale that keeps each integer within `highest`, and the vector no longer than `longest`. It is not finite if
/// any value is not.
#[inline(always)]
fn least_scale(values: &[f32], longest: f32, highest: f32) -> f32 {
    let by_length = (splat::<F32x4>(sum_of_squares(values)).sqrt()[0] + MIN_LENGTH) / longest;
    let by_peak = fold(values, 0.0, splat(0.0), |peak, x| larger(peak, x.abs())).reduce_max() / highest;
    if by_peak > by_length { by_peak } else { by_length }
}

/// The scale of a query, key or value, and its integers. The last eight are filled up with zeros.
pub fn round_head(values: &[f32]) -> (f32, impl Iterator<Item = I16x8>) {
    let scale = least_scale(values, LONGEST_HEAD, f32::from(i16::MAX));
    let round = move |four: &[f32]| round(load(four, 0.0) / scale);
    (scale, values.chunks(8).map(move |eight| round(eight).narrow(round(&eight[4..]))))
}

/// The scales and the pairs of a group of weights, with a row in each lane. A scale is a power of two, so a 16-bit
/// float is rounded only if it is among the smaller ones of its group.
#[inline(always)]
pub fn round_weights(weights: &[F32x4; GROUP]) -> (F32x4, impl Iterator<Item = I32x4>) {
    const FRACTION: i32 = (1 << 23) - 1;
    let squares = weights.iter().fold(splat::<F32x4>(0.0), |sum, &weight| sum + weight * weight);
    let least = (squares.sqrt() + MIN_LENGTH) / LONGEST_WEIGHTS;
    let power_of_two = (least.bitcast::<I32x4>() + FRACTION) & !FRACTION;
    let scale = least.is_finite().select(power_of_two.bitcast::<F32x4>(), least);
    let inverse = scale.recip();
    let pair = move |[first, second]: [usize; 2]| round_pairs(weights[first] * inverse, weights[second] * inverse);
    (scale, (0..PAIRS).map(columns_of_pair).map(pair))
}

/// A group of a matrix's inputs. For the relaxed kernels, `split_into_bytes` rewrites its integers and their sums.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Fixed {
    /// Two 16-bit integers each.
    pub(crate) pairs: [i32; PAIRS],
    /// What 1 stands for.
    pub(crate) scale: f32,
    /// The sum of the integers.
    pub(crate) sum: i32,
    /// The sum of each half of the integers.
    pub(crate) half_sums: [i32; 2],
    /// The sum of the values, and the sum of their second half.
    pub(crate) float_sums: [f32; 2],
}

impl Fixed {
    /// The first group of some inputs, filled up with zeros.
    pub(crate) fn new(values: &[f32]) -> Self {
        let mut padded = [0.0; GROUP];
        let values: &[f32; GROUP] = values.first_chunk().unwrap_or_else(|| {
            padded[..values.len()].copy_from_slice(values);
            &padded
        });
        let scale = least_scale(values, LONGEST_INPUTS, HIGHEST_INPUT);
        let (mut pairs, mut halves, inverse) = ([0; PAIRS], [splat::<I32x4>(0); 2], scale.recip());
        for (index, (pairs, eight)) in pairs.as_chunks_mut().0.iter_mut().zip(values.as_chunks::<8>().0).enumerate() {
            let twos = |four| (load(four, 0.0) * inverse).bitcast::<U64x2>();
            let (firsts, seconds) = twos(&eight[..4]).interleave(twos(&eight[4..]));
            let rounded = round_pairs(firsts.bitcast(), seconds.bitcast());
            rounded.store_array(pairs);
            halves[index / 2] += rounded.bitcast::<I16x8>().pairwise_widening_add();
        }
        let half_sums = halves.map(I32x4::reduce_sum);
        let sum = half_sums[0] + half_sums[1];
        Self { pairs, scale, sum, half_sums, float_sums: [sum as f32 * scale, half_sums[1] as f32 * scale] }
    }
}
