//! The causal filter that the short convolution and the delta rule share.

use half::f16;

use crate::backend::cpu::pointwise::from_half;

/// Filters each channel. `inputs` go back in time from the token's own, and end early at the start of a sequence.
pub fn filter<'a>(weights: &[f32], inputs: impl Iterator<Item = &'a [f16]>, output: &mut [f32]) {
    let taps = weights.len() / output.len();
    for (tap, inputs) in (0..taps).rev().zip(inputs) {
        for ((sum, &input), weights) in output.iter_mut().zip(inputs).zip(weights.chunks_exact(taps)) {
            *sum += weights[tap] * from_half(input);
        }
    }
}
