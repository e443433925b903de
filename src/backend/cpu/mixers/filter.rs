//! The causal filter that the short convolution and the delta rule share.

use half::f16;

use crate::backend::cpu::pointwise::from_half;

/// Filters each channel. `weights` has one tap of all channels after another. `inputs` go back in time from the token's
/// own, and end early at the start of a sequence.
pub fn filter<'a>(weights: &[f32], inputs: impl Iterator<Item = &'a [f16]>, output: &mut [f32]) {
    for (weights, inputs) in weights.rchunks_exact(output.len()).zip(inputs) {
        for ((sum, &input), weight) in output.iter_mut().zip(inputs).zip(weights) {
            *sum += weight * from_half(input);
        }
    }
}
