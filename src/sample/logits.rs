//! Arithmetic on whole rows of logits or scores.

use cpu_kernels::simd::*;

use crate::vocab::TokenMask;

/// The tokens that are looked at together: one word of a mask.
const CHUNK: usize = 32;
/// The score of a token that is not allowed.
const BARRED: f32 = f32::NEG_INFINITY;

/// The model's own distribution over a row of logits.
pub struct Softmax {
    best: f32,
    /// log Σ exp(logit − best logit)
    pub log_mass: f32,
}

impl Softmax {
    /// Sums a row.
    pub fn of(logits: &[f32]) -> Self {
        let best = highest(logits);
        Self { best, log_mass: log_mass(logits, best, 1.0) }
    }

    /// The log-probability of the token with this logit.
    pub fn logprob(&self, logit: f32) -> f32 {
        logit - self.best - self.log_mass
    }
}

/// Whether no logit is NaN or infinite.
pub fn are_finite(logits: &[f32]) -> bool {
    fold(logits, 0.0, splat::<F32x4>(0.0).is_finite(), |finite, four| finite & four.is_finite()).all_true()
}

/// Gives −∞ to the tokens that a mask forbids.
pub fn apply_mask(scores: &mut [f32], mask: &TokenMask) {
    for (index, chunk) in scores.chunks_mut(CHUNK).enumerate() {
        match mask.0.get(index).copied().unwrap_or(0) {
            0 => chunk.fill(BARRED),
            u32::MAX => {}
            word => (0..).zip(chunk).for_each(|(bit, x)| *x = if word >> bit & 1 == 1 { *x } else { BARRED }),
        }
    }
}

/// The indices of the highest scores above −∞, best first, and among equals the lowest first.
pub fn best(scores: &[f32], count: usize) -> Vec<usize> {
    let (mut kept, mut to_beat) = (Vec::new(), BARRED);
    for (number, chunk) in scores.chunks(CHUNK).enumerate() {
        if peaks(chunk).simd_le(to_beat).all_true() {
            continue;
        }
        for (offset, &score) in chunk.iter().enumerate() {
            if score > to_beat {
                kept.push(rank_key(score, number * CHUNK + offset));
            }
        }
        // Dropping the worse half raises the bar, so that most later chunks are passed over whole.
        if kept.len() / 2 > count {
            to_beat = scores[*kept.select_nth_unstable(count).1 as u32 as usize];
            kept.truncate(count);
        }
    }
    kept.sort_unstable();
    kept.iter().take(count).map(|&key| key as u32 as usize).collect()
}

/// A number that rises as a score falls, with the index in its low half. It is much quicker to compare than the two.
#[inline(always)]
fn rank_key(score: f32, index: usize) -> u64 {
    // Adding nought makes the two zeros one.
    let bits = (score + 0.0).to_bits();
    let falling = if score < 0.0 { bits } else { 0x7FFF_FFFF - bits };
    u64::from(falling) << 32 | index as u64
}

/// The highest score.
pub fn highest(scores: &[f32]) -> f32 {
    peaks(scores).reduce_max()
}

/// log Σ exp((score − best) / temperature), where no score is above `best`.
pub fn log_mass(scores: &[f32], best: f32, temperature: f32) -> f32 {
    // In parts, because one sum in f32 would stop counting the many small terms once it held a large one.
    let mass = |part| fold(part, BARRED, splat::<F32x4>(0.0), |sum, four| sum + exp((four - best) / temperature));
    scores.chunks(8 * CHUNK).map(|part| f64::from(mass(part).reduce_sum())).sum::<f64>().ln() as f32
}

/// exp((score − best) / temperature) for each score, where none is above `best`.
pub fn weights(scores: &[f32], best: f32, temperature: f32) -> Vec<f32> {
    let mut weights = scores.to_vec();
    for four in weights.chunks_mut(4) {
        store(exp((load(four, BARRED) - best) / temperature), four);
    }
    weights
}

/// log Σ exp(score)
pub fn log_sum_exp(scores: &[f32]) -> f32 {
    let best = highest(scores);
    best + log_mass(scores, best, 1.0)
}

/// log(exp(a) + exp(b))
pub fn log_add(a: f32, b: f32) -> f32 {
    let (low, high) = (a.min(b), a.max(b));
    if low == f32::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
}

#[inline(always)]
fn peaks(scores: &[f32]) -> F32x4 {
    fold(scores, BARRED, splat(BARRED), larger)
}
