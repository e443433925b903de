//! Floats as 16-bit integers with a scale for each group.
//!
//! Wasm has no fused multiply-add, but it has an integer one that does twice the work of its float instructions. The
//! sum of a group's products must then fit 32 bits. By Cauchy–Schwarz it does if the lengths of the two groups, as
//! vectors, multiply to less than 2³¹, so the scales bound those lengths.

use crate::backend::simd::*;
use crate::model::GROUP;

/// The integer instructions multiply two weights at once: numbers `i` and `i + 2` of each four.
pub const PAIRS: usize = GROUP / 2;

const LONGEST_WEIGHTS: f32 = 32_760.0;
const LONGEST_INPUTS: f32 = 65_500.0;

/// The columns of a pair, within its group.
pub fn columns_of_pair(pair: usize) -> [usize; 2] {
    let first = pair / 2 * 4 + pair % 2;
    [first, first + 2]
}

/// A group of floats.
#[derive(Clone, Copy)]
pub struct Fixed {
    /// Two 16-bit integers each.
    pub pairs: [i32; PAIRS],
    /// What 1 stands for. Not finite if any float was not.
    pub scale: f32,
    /// The sum of all the floats, and that of the second half.
    pub sums: [f32; 2],
}

impl Fixed {
    /// Up to a group of a matrix's inputs.
    pub fn of_inputs(values: &[f32]) -> Self {
        Self::new(values, |length, peak| {
            let (by_length, by_peak) = (length / LONGEST_INPUTS, peak / f32::from(i16::MAX));
            if by_peak > by_length { by_peak } else { by_length }
        })
    }

    /// A group of weights. The scale is a power of two, so a 16-bit float is rounded only if it is among the smallest.
    pub fn of_weights(values: &[f32]) -> Self {
        const FRACTION: u32 = (1 << 23) - 1;
        Self::new(values, |length, _| match length / LONGEST_WEIGHTS {
            least if least.is_finite() => f32::from_bits((least.to_bits() + FRACTION) & !FRACTION),
            broken => broken,
        })
    }

    #[inline(always)]
    fn new(values: &[f32], scale_for: impl Fn(f32, f32) -> f32) -> Self {
        let mut padded = [0.0; GROUP];
        let values = values.first_chunk::<GROUP>().unwrap_or_else(|| {
            padded[..values.len()].copy_from_slice(values);
            &padded
        });
        let length = fold(values, 0.0, splat::<F32x4>(0.0), |sum, x| sum + x * x).reduce_sum().sqrt();
        let peak = fold(values, 0.0, splat(0.0), |peak, x| larger(peak, x.abs())).reduce_max();
        let sum = |values| fold(values, 0.0, splat::<F32x4>(0.0), |sum, x| sum + x).reduce_sum();
        let second_half = sum(&values[GROUP / 2..]);
        // The floor covers a group of zeros, and one whose squares underflow.
        let scale = scale_for(length + 1e-14, peak);

        let mut pairs = [0; PAIRS];
        let inverse = scale.recip();
        for (pairs, eight) in pairs.as_chunks_mut().0.iter_mut().zip(values.as_chunks::<8>().0) {
            let round = |four| (load(four, 0.0) * inverse + ROUNDER).bitcast::<U64x2>();
            let (firsts, seconds) = round(&eight[..4]).interleave(round(&eight[4..]));
            (firsts.bitcast::<I32x4>() & 0xFFFF | seconds.bitcast::<I32x4>() << 16).store_array(pairs);
        }
        Self { pairs, scale, sums: [sum(&values[..GROUP / 2]) + second_half, second_half] }
    }
}
