//! Each kind of question, answered from a row of logits.

use super::{Answer, Ask, Candidate, Selection, Top};
use crate::api::{Code, Error, Result};
use crate::vocab::TokenId;

/// Answers a question about the token whose logits these are.
pub fn answer(ask: &Ask, logits: &[f32]) -> Result<Answer> {
    if !logits.iter().all(|logit| logit.is_finite()) {
        let message = "The model produced logits that are not finite. Its weights may be corrupt: download it again, \
                       or try another quantization.";
        return Err(Error::new(Code::NonFiniteLogits, message));
    }
    Ok(match ask {
        Ask::Logits => Answer::Logits(logits.to_vec()),
        Ask::Top(selection) => Answer::Top(top(selection, logits)),
        Ask::Logprobs(tokens) => {
            let normalizer = normalizer(logits);
            let logprob = |&token| logits.get(token as usize).map(|logit| logit - normalizer);
            let logprobs = tokens.iter().map(logprob).collect::<Option<_>>();
            Answer::Logprobs(logprobs.ok_or_else(|| Error::internal("A token is outside the model's vocabulary."))?)
        }
    })
}

fn top(selection: &Selection, logits: &[f32]) -> Top {
    let mut scores = logits.to_vec();
    for adjustment in &selection.adjustments {
        if let Some(score) = scores.get_mut(adjustment.token as usize) {
            *score = adjustment.apply(*score);
        }
    }
    let normalizer = normalizer(logits);
    let mut candidates = Vec::<Candidate>::new();
    for (token, score) in (0 as TokenId..).zip(&mut scores) {
        if selection.mask.as_ref().is_some_and(|mask| !mask.allows(token)) {
            *score = f32::NEG_INFINITY;
        } else if candidates.len() < selection.count || candidates.last().is_some_and(|last| *score > last.score) {
            let place = candidates.partition_point(|other| other.score >= *score);
            candidates.insert(place, Candidate { token, score: *score, logprob: logits[token as usize] - normalizer });
            candidates.truncate(selection.count);
        }
    }
    let mass = |best: &Candidate| log_mass(&scores, best.score, selection.temperature);
    Top { log_mass: candidates.first().map_or(f32::NEG_INFINITY, mass), candidates }
}

fn normalizer(logits: &[f32]) -> f32 {
    let best = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    best + log_mass(logits, best, 1.0)
}

fn log_mass(scores: &[f32], best: f32, temperature: f32) -> f32 {
    scores.iter().map(|score| f64::from(((score - best) / temperature).exp())).sum::<f64>().ln() as f32
}
