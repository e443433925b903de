//! The kernels that treat each token by itself. A slice holds tokens, or heads, one after another.

use crate::backend::simd::*;
use crate::model::{Activation, Rope};

/// Norms each run of `weights.len()` values.
pub fn rms_norm(values: &mut [f32], weights: &[f32], epsilon: f32) {
    for values in values.chunks_mut(weights.len()) {
        let factor = (sum_of_squares(values) / weights.len() as f32 + epsilon).sqrt().recip();
        values.iter_mut().zip(weights).for_each(|(value, weight)| *value *= factor * weight);
    }
}

/// Adds `terms` to each run of as many values.
pub fn add(values: &mut [f32], terms: &[f32]) {
    for values in values.chunks_mut(terms.len()) {
        values.iter_mut().zip(terms).for_each(|(value, term)| *value += term);
    }
}

/// Turns each gate into `activation(gate) × up`.
pub fn gate(gates: &mut [f32], ups: &[f32], activation: Activation) {
    // Both functions are x × sigmoid(a·x + b·x³), since 1 + tanh(u) = 2 × sigmoid(2u).
    let (a, b) = match activation {
        Activation::Silu => (1.0, 0.0),
        Activation::GeluTanh => (1.595_769, 1.595_769 * 0.044_715),
    };
    let gated = |gates: &[f32], ups| {
        let x = load(gates, 0.0);
        let small = exp(-(x * (x * b * x + a)).abs());
        x * x.simd_lt(0.0).select(small, splat(1.0)) / (small + 1.0) * load(ups, 0.0)
    };
    let ((gates, last_gates), (ups, last_ups)) = (gates.as_chunks_mut::<4>(), ups.as_chunks::<4>());
    for (gates, ups) in gates.iter_mut().zip(ups) {
        gated(gates, ups).store_array(gates);
    }
    store(gated(last_gates, last_ups), last_gates);
}

/// A rotary embedding at one position.
pub struct Rotation {
    sines: Vec<f32>,
    cosines: Vec<f32>,
}

impl Rotation {
    /// Works out the angles, which all heads and layers share.
    pub fn new(rope: &Rope, position: usize) -> Self {
        let (cosines, sines) = rope.cos_sin(position).map(|[cos, sin]| (cos, sin)).unzip();
        Self { sines, cosines }
    }

    /// Rotates each head of a token.
    pub fn apply(&self, heads: &mut [f32], head_size: usize) {
        for head in heads.chunks_mut(head_size) {
            let (firsts, seconds) = head.split_at_mut(self.sines.len());
            for ((a, b), (sin, cos)) in firsts.iter_mut().zip(seconds).zip(self.sines.iter().zip(&self.cosines)) {
                (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
            }
        }
    }
}
