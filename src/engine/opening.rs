//! The first token after a prefix: one draw over new texts, from all the spellings of the boundary.

use super::boundary::Boundary;
use super::choice::Choice;
use super::gate::Gate;
use super::round::dead_end;
use super::rules::Rules;
use super::survey::Survey;
use super::weighing::{Branches, Weights};
use crate::api::{Logprob, Result, TokenLogprobs};
use crate::backend::Adjustment;
use crate::backend::logits::{self, log_add};
use crate::vocab::TokenId;

/// A boundary that waits for its weights.
pub struct Opening {
    boundary: Boundary,
    gate: Gate,
    pub survey: Survey,
    branches: Branches,
}

/// A new text, and all the spellings that lead to it.
struct Outcome<'a> {
    text: &'a [u8],
    /// The model's own log-probability.
    logprob: f32,
    /// The same after bias and penalties.
    score: f32,
    /// The best spelling, which the sequence goes on from: its score, branch and last token.
    best: (f32, &'a [TokenId], TokenId),
}

impl Opening {
    pub fn new(boundary: Boundary, gate: Gate, rules: &Rules) -> Self {
        let mut wanted = boundary.wanted();
        wanted.logits_after(&boundary.plain);
        // A repetition penalty scales the logit, which a log-probability does not give.
        for cut in boundary.cuts.iter().filter(|_| rules.sampler.has_penalties()) {
            wanted.logits_after(&cut.branch);
        }
        let (survey, branches) = wanted.survey(&boundary.stem);
        // When the prefix grows by a keystroke, nearly the same branches are weighed again.
        Self { boundary, gate, survey: Survey { kept_depth: usize::MAX, ..survey }, branches }
    }

    /// Writes the first token of each choice.
    pub fn draw(mut self, rules: &Rules, choices: &mut [Choice]) -> Result<()> {
        let outcomes = outcomes(&self.boundary, &Weights::new(self.survey, self.branches)?, rules)?;
        let scores = allowed_scores(&outcomes, &mut self.gate, rules)?;

        let entry = |outcome: &Outcome| {
            let bytes = if outcome.text.is_empty() { rules.vocab.label(outcome.best.2) } else { outcome.text };
            Logprob { bytes: bytes.to_vec(), logprob: outcome.logprob.min(0.0) }
        };
        let top: Option<Vec<_>> = rules.logprobs.map(|count| {
            let own: Vec<f32> = outcomes.iter().map(|outcome| outcome.logprob).collect();
            logits::best(&own, count).into_iter().map(|index| entry(&outcomes[index])).collect()
        });

        for choice in choices {
            let outcome = &outcomes[rules.sampler.draw_from_all(&scores, choice.key()).ok_or_else(dead_end)?];
            let (_, branch, token) = outcome.best;
            choice.tokens = [&self.boundary.stem, branch].concat();
            choice.write(token, outcome.text, top.clone().map(|top| TokenLogprobs { chosen: entry(outcome), top }))?;
        }
        Ok(())
    }
}

/// Every new text once, in the order of its bytes. Tokens that write nothing come first, and stay apart.
fn outcomes<'a>(boundary: &'a Boundary, weights: &Weights, rules: &'a Rules) -> Result<Vec<Outcome<'a>>> {
    let vocab = &*rules.vocab;
    let silent = (0..vocab.size() as TokenId).filter(|&token| !vocab.writing().allows(token));
    let everything: Vec<TokenId> = silent.chain(vocab.starting_with(&[]).iter().copied()).collect();
    let cuts = boundary.cuts.iter().map(|cut| (&cut.branch, cut.overlap, &cut.candidates));

    let total = boundary.total_weight(weights)?;
    let mut outcomes = Vec::new();
    for (branch, overlap, candidates) in [(&boundary.plain, 0, &everything)].into_iter().chain(cuts) {
        let (before, next) = weights.after(branch).map(|(before, next)| (before - total, next))?;
        let adjustments = rules.sampler.selection(&[&boundary.stem[..], branch].concat(), 0, None).adjustments;
        outcomes.extend(candidates.iter().map(|&token| {
            let own = next.logprob(token);
            let score = before + own + change(&adjustments, token, own + next.normalizer());
            Outcome { text: &vocab.bytes(token)[overlap..], logprob: before + own, score, best: (score, branch, token) }
        }));
    }

    // Each spelling's texts are in order already, which a stable sort makes use of.
    outcomes.sort_by_key(|outcome| outcome.text);
    outcomes.dedup_by(|other, kept| {
        let same = other.text == kept.text && !kept.text.is_empty();
        if same {
            kept.logprob = log_add(kept.logprob, other.logprob);
            kept.score = log_add(kept.score, other.score);
            kept.best = if other.best.0 > kept.best.0 { other.best } else { kept.best };
        }
        same
    });
    Ok(outcomes)
}

/// What bias and penalties add to a token's logit.
fn change(adjustments: &[Adjustment], token: TokenId, logit: f32) -> f32 {
    let found = adjustments.binary_search_by_key(&token, |adjustment| adjustment.token);
    found.map_or(0.0, |index| adjustments[index].apply(logit) - logit)
}

/// The outcomes' scores, with −∞ for what the gate forbids.
fn allowed_scores(outcomes: &[Outcome], gate: &mut Gate, rules: &Rules) -> Result<Vec<f32>> {
    let Some(mask) = gate.mask()? else { return Ok(outcomes.iter().map(|outcome| outcome.score).collect()) };
    // What starts with a refused text is refused too, and comes right after it.
    let mut refused: Option<&[u8]> = None;
    let mut allows = |text, token| -> Result<bool> {
        let text: &[u8] = text;
        let allowed = match refused {
            _ if rules.vocab.bytes(token).len() == text.len() => mask.allows(token),
            Some(start) if text.starts_with(start) => false,
            _ => gate.allows(text)?,
        };
        if !allowed && !text.is_empty() && !refused.is_some_and(|start| text.starts_with(start)) {
            refused = Some(text);
        }
        Ok(allowed)
    };
    let score = |outcome: &Outcome, allowed| if allowed { outcome.score } else { f32::NEG_INFINITY };
    outcomes.iter().map(|outcome| Ok(score(outcome, allows(outcome.text, outcome.best.2)?))).collect()
}
