//! Each kind of question, answered from a row of logits.

use std::borrow::Cow;

use super::simd::*;
use super::{Answer, Ask, Candidate, Selection, Top};
use crate::api::{Code, Error, Result};
use crate::vocab::TokenId;

/// The tokens that are looked at together: one word of a mask.
const CHUNK: usize = 32;

/// The score of a token that is not allowed.
const BARRED: f32 = f32::NEG_INFINITY;

/// Answers a question about the token whose logits these are.
pub fn answer(ask: &Ask, logits: &[f32]) -> Result<Answer> {
    check_finite(logits)?;
    Ok(match ask {
        Ask::Logits => Answer::Logits(logits.to_vec()),
        Ask::Top(selection) => Answer::Top(top(selection, logits)),
        Ask::Logprobs(tokens) => {
            let softmax = Softmax::of(logits);
            let logprob = |&token| logits.get(token as usize).map(|&logit| softmax.logprob(logit));
            let logprobs = tokens.iter().map(logprob).collect::<Option<_>>();
            Answer::Logprobs(logprobs.ok_or_else(|| Error::internal("A token is outside the model's vocabulary."))?)
        }
    })
}

/// Fails if the model produced NaN or infinity.
pub(super) fn check_finite(logits: &[f32]) -> Result<()> {
    let finite = fold(logits, 0.0, splat::<F32x4>(0.0).is_finite(), |finite, four| finite & four.is_finite());
    let message = "The model produced logits that are not finite. Its weights may be corrupt: download it again, or \
                   try another quantization.";
    if finite.all_true() { Ok(()) } else { Err(Error::new(Code::NonFiniteLogits, message)) }
}

fn top(selection: &Selection, logits: &[f32]) -> Top {
    let (scores, softmax) = (scores(selection, logits), Softmax::of(logits));
    let mut candidates = Vec::<Candidate>::new();
    let mut to_beat = BARRED;
    for (first, chunk) in (0..).step_by(CHUNK).zip(scores.chunks(CHUNK)) {
        if peaks(chunk).simd_le(to_beat).all_true() {
            continue;
        }
        for (token, &score) in (first..).zip(chunk) {
            if score > to_beat {
                let candidate = Candidate { token: token as TokenId, score, logprob: softmax.logprob(logits[token]) };
                candidates.insert(candidates.partition_point(|other| other.score >= score), candidate);
                candidates.truncate(selection.count);
                to_beat = candidates.get(selection.count.saturating_sub(1)).map_or(BARRED, |last| last.score);
            }
        }
    }
    let log_mass = match candidates.first() {
        None => f32::NEG_INFINITY,
        Some(_) if matches!(scores, Cow::Borrowed(_)) && selection.temperature == 1.0 => softmax.log_mass,
        Some(best) => log_mass(&scores, best.score, selection.temperature),
    };
    Top { candidates, log_mass }
}

fn scores<'a>(selection: &Selection, logits: &'a [f32]) -> Cow<'a, [f32]> {
    let mut scores = Cow::Borrowed(logits);
    for adjustment in &selection.adjustments {
        if let Some(score) = scores.to_mut().get_mut(adjustment.token as usize) {
            *score = adjustment.apply(*score).clamp(f32::MIN, f32::MAX);
        }
    }
    if let Some(mask) = &selection.mask {
        for (index, chunk) in scores.to_mut().chunks_mut(CHUNK).enumerate() {
            match mask.0.get(index).copied().unwrap_or(0) {
                0 => chunk.fill(BARRED),
                u32::MAX => {}
                word => (0..).zip(chunk).for_each(|(bit, x)| *x = if word >> bit & 1 == 1 { *x } else { BARRED }),
            }
        }
    }
    scores
}

/// The model's own distribution.
struct Softmax {
    best: f32,
    log_mass: f32,
}

impl Softmax {
    fn of(logits: &[f32]) -> Self {
        let best = peaks(logits).reduce_max();
        Self { best, log_mass: log_mass(logits, best, 1.0) }
    }

    fn logprob(&self, logit: f32) -> f32 {
        logit - self.best - self.log_mass
    }
}

#[inline(always)]
fn peaks(scores: &[f32]) -> F32x4 {
    fold(scores, BARRED, splat(BARRED), larger)
}

fn log_mass(scores: &[f32], best: f32, temperature: f32) -> f32 {
    // In parts, because one sum in f32 would stop counting the many small terms once it held a large one.
    let mass = |part| fold(part, BARRED, splat::<F32x4>(0.0), |sum, four| sum + exp((four - best) / temperature));
    scores.chunks(8 * CHUNK).map(|part| f64::from(mass(part).reduce_sum())).sum::<f64>().ln() as f32
}
