//! Each kind of query, answered from a row of logits.

use std::borrow::Cow;

use super::logits::{best, highest, log_mass};
use super::simd::*;
use super::{Candidate, QueryKind, QueryResult, Selection, Top};
use crate::vocab::TokenId;
use crate::{Error, Result};

/// Answers a query about the token whose logits these are.
pub fn answer(kind: &QueryKind, logits: &[f32]) -> Result<QueryResult> {
    if !are_finite(logits) {
        return Ok(QueryResult::NotFinite);
    }
    Ok(match kind {
        QueryKind::Logits => QueryResult::Logits(logits.to_vec()),
        QueryKind::Top(selection) => QueryResult::Top(top(selection, logits)),
        QueryKind::Logprobs(tokens) => {
            let softmax = Softmax::of(logits);
            let logprob = |&token| logits.get(token as usize).map(|&logit| softmax.logprob(logit));
            let logprobs = tokens.iter().map(logprob).collect::<Option<_>>();
            QueryResult::Logprobs(
                logprobs.ok_or_else(|| Error::internal("A token is outside the model's vocabulary."))?,
            )
        }
    })
}

fn are_finite(logits: &[f32]) -> bool {
    fold(logits, 0.0, splat::<F32x4>(0.0).is_finite(), |finite, four| finite & four.is_finite()).all_true()
}

fn top(selection: &Selection, logits: &[f32]) -> Top {
    let (scores, softmax) = (selection.scores(logits), Softmax::of(logits));
    let candidate = |token: usize| Candidate {
        token: token as TokenId,
        score: scores[token],
        logprob: softmax.logprob(logits[token]),
    };
    let candidates: Vec<_> = best(&scores, selection.count).into_iter().map(candidate).collect();
    let log_mass = match candidates.first() {
        None => f32::NEG_INFINITY,
        Some(_) if matches!(scores, Cow::Borrowed(_)) && selection.temperature == 1.0 => softmax.log_mass,
        Some(best) => log_mass(&scores, best.score, selection.temperature),
    };
    let top = Top { candidates, log_mass, drawn: None };
    let beyond = || selection.draw?.among_all(&scores, selection.temperature).map(candidate);
    Top { drawn: top.exact_draw(selection).or_else(beyond), ..top }
}

/// The model's own distribution.
struct Softmax {
    best: f32,
    log_mass: f32,
}

impl Softmax {
    fn of(logits: &[f32]) -> Self {
        let best = highest(logits);
        Self { best, log_mass: log_mass(logits, best, 1.0) }
    }

    fn logprob(&self, logit: f32) -> f32 {
        logit - self.best - self.log_mass
    }
}
