//! Arithmetic on whole rows of logits.

use crate::backend::Selection;

/// Each token's score under a selection: adjusted, and −∞ where the mask forbids it.
pub fn adjusted(logits: &[f32], selection: &Selection) -> Vec<f32> {
    let mut scores = logits.to_vec();
    for adjustment in &selection.adjustments {
        if let Some(score) = scores.get_mut(adjustment.token as usize) {
            *score = adjustment.apply(*score);
        }
    }
    if let Some(mask) = &selection.mask {
        (0..).zip(&mut scores).filter(|(token, _)| !mask.allows(*token)).for_each(|(_, s)| *s = f32::NEG_INFINITY);
    }
    scores
}

/// log Σ exp(x)
pub fn log_sum_exp(values: &[f32]) -> f32 {
    highest(values) + log_mass(values, 1.0)
}

/// log(exp(a) + exp(b))
pub fn log_add(a: f32, b: f32) -> f32 {
    let (low, high) = (a.min(b), a.max(b));
    if low == f32::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
}

/// log Σ exp((x − the highest x) / temperature)
pub(super) fn log_mass(values: &[f32], temperature: f32) -> f32 {
    let best = highest(values);
    values.iter().map(|value| f64::from(((value - best) / temperature).exp())).sum::<f64>().ln() as f32
}

fn highest(values: &[f32]) -> f32 {
    values.iter().fold(f32::NEG_INFINITY, |best, &value| if value > best { value } else { best })
}
