//! The positions that one choice settles in one forward pass: forced text, a draw, and draws after guessed tokens.

use super::gate::Gate;
use super::rules::Rules;
use super::survey::Survey;
use crate::api::{Error, Logprob, Result, TokenLogprobs};
use crate::backend::logits::{adjusted, log_sum_exp};
use crate::backend::{Answer, Ask, SHELVES, Selection};
use crate::sample::DrawKey;
use crate::vocab::TokenId;

/// The most tokens that a round forces. A draw follows them, and its step lets other requests and aborts through.
const MOST_FORCED: usize = 31;

/// The tokens at the start of a reply whose logits are kept, since whoever is typing may type just them. A long reply
/// leaves the other shelves to its boundary.
pub const KEPT_OF_REPLY: usize = SHELVES / 2;

/// Positions, and the questions that settle them.
pub struct Round {
    pub survey: Survey,
    pub positions: Vec<Position>,
}

/// How one token is settled.
pub enum Position {
    Forced(TokenId),
    /// The positions after a draw hold only if it gives `guess`.
    Drawn {
        selection: Selection,
        guess: Option<TokenId>,
    },
}

/// Where a choice stands.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub tokens: &'a [TokenId],
    pub generated: usize,
    /// Whether the last draw needed more than the best tokens.
    pub needs_logits: bool,
}

impl Round {
    /// Plans the positions after `standing`, trying the tokens of `draft` for as long as the gate lets them through.
    pub fn new(rules: &Rules, standing: Standing, gate: &mut Gate, draft: &[TokenId]) -> Result<Self> {
        let kept_depth = KEPT_OF_REPLY.saturating_sub(standing.generated);
        let mut round = Self { survey: Survey { kept_depth, ..Survey::new(standing.tokens) }, positions: Vec::new() };
        let mut tokens = standing.tokens.to_vec();
        let mut forced = gate.forced()?.into_iter();
        // The choice's own gate only moves with tokens that are settled.
        let mut ahead: Option<Gate> = None;
        loop {
            let branch = &tokens[standing.tokens.len()..];
            let generated = standing.generated + branch.len();
            let position = match forced.next().filter(|_| branch.len() < MOST_FORCED) {
                Some(token) => Position::Forced(token),
                None => {
                    let mask = ahead.as_mut().unwrap_or(gate).mask()?;
                    let guess = draft.strip_prefix(branch).and_then(|rest| rest.first().copied());
                    let guess = guess.filter(|&token| mask.as_ref().is_none_or(|mask| mask.allows(token)));
                    Position::Drawn { selection: rules.sampler.selection(&tokens, generated, mask), guess }
                }
            };
            for ask in position.asks(rules, standing.needs_logits) {
                round.survey.ask(branch, ask);
            }
            let assumed = position.assumed();
            round.positions.push(position);

            let Some(token) = assumed.filter(|&token| rules.ended_by(token).is_none()) else { return Ok(round) };
            tokens.push(token);
            let ahead = ahead.get_or_insert_with(|| gate.clone());
            ahead.push(rules.vocab.bytes(token))?;
            if ahead.is_finished()? || rules.limit_reached(tokens.len(), generated + 1).is_some() {
                return Ok(round);
            }
            if forced.len() == 0 {
                forced = ahead.forced()?.into_iter();
            }
        }
    }
}

impl Position {
    /// The token that the next position follows.
    pub fn assumed(&self) -> Option<TokenId> {
        match *self {
            Self::Forced(token) => Some(token),
            Self::Drawn { guess, .. } => guess,
        }
    }

    /// The questions that [`Position::settle`] takes the answers of.
    pub fn asks(&self, rules: &Rules, needs_logits: bool) -> Vec<Ask> {
        let wants_logits = needs_logits || (rules.capacity.logits_are_cheap && !rules.sampler.is_greedy());
        let chosen = match self {
            Self::Forced(token) => rules.logprobs.map(|_| Ask::Logprobs(vec![*token])),
            Self::Drawn { .. } if wants_logits => Some(Ask::Logits),
            Self::Drawn { selection, .. } => Some(Ask::Top(selection.clone())),
        };
        let plain = |count| Ask::Top(Selection::best(count));
        chosen.into_iter().chain(rules.logprobs.filter(|&count| count > 0).map(plain)).collect()
    }

    /// The token and its logprobs entry, or `None` if the draw needs all the logits.
    pub fn settle(
        &self,
        rules: &Rules,
        key: DrawKey,
        answers: &mut impl Iterator<Item = Answer>,
    ) -> Result<Option<(TokenId, Option<TokenLogprobs>)>> {
        if let (Self::Forced(token), None) = (self, rules.logprobs) {
            return Ok(Some((*token, None)));
        }
        let (token, logprob) = match (self, answers.next()) {
            (Self::Forced(token), Some(Answer::Logprobs(own))) => (*token, *own.first().ok_or_else(wrong_answer)?),
            (Self::Drawn { selection, .. }, Some(Answer::Top(top))) => {
                let Some(drawn) = rules.sampler.draw_from_top(&top, selection, key) else { return Ok(None) };
                (drawn.token, drawn.logprob)
            }
            (Self::Drawn { selection, .. }, Some(Answer::Logits(logits))) => {
                let drawn = rules.sampler.draw_from_all(&adjusted(&logits, selection), key).ok_or_else(dead_end)?;
                (drawn as TokenId, rules.logprobs.map_or(0.0, |_| logits[drawn] - log_sum_exp(&logits)))
            }
            _ => return Err(wrong_answer()),
        };
        let alternatives = match rules.logprobs {
            None => return Ok(Some((token, None))),
            Some(0) => Vec::new(),
            Some(_) => match answers.next() {
                Some(Answer::Top(top)) => top.candidates,
                _ => return Err(wrong_answer()),
            },
        };
        let labelled = |token, logprob| Logprob { bytes: rules.vocab.label(token).to_vec(), logprob };
        let top = alternatives.iter().map(|other| labelled(other.token, other.logprob)).collect();
        Ok(Some((token, Some(TokenLogprobs { chosen: labelled(token, logprob), top }))))
    }
}

pub fn wrong_answer() -> Error {
    Error::internal("The backend's answer does not fit the question.")
}

pub fn dead_end() -> Error {
    let message = "No token of this model can continue the text within the constraint. Loosen the constraint.";
    Error::new(crate::api::Code::InvalidConstraint, message)
}
