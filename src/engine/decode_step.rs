//! The positions that one choice settles in one forward pass: forced text, a draw, and draws after guessed tokens.

use super::generation_config::GenerationConfig;
use super::query_set::QuerySet;
use super::token_filter::TokenFilter;
use crate::backend::logits::{adjusted, log_sum_exp};
use crate::backend::{CACHED_LOGITS, QueryKind, QueryResult, Selection};
use crate::output::{Logprob, TokenLogprobs};
use crate::sample::DrawKey;
use crate::vocab::TokenId;
use crate::{Error, Result};

/// The most tokens that a decode step forces. A draw follows them, and its step lets other requests and aborts through.
const MOST_FORCED: usize = 31;

/// The tokens at the start of a reply whose logits are kept, since whoever is typing may type just them. A long reply
/// leaves the other rows to token healing.
pub const KEPT_OF_REPLY: usize = CACHED_LOGITS / 2;

/// Positions, and the queries that settle them.
pub struct DecodeStep {
    pub query_set: QuerySet,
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

impl DecodeStep {
    /// Plans the positions after `standing`, trying the tokens of `draft` for as long as the filter lets them through.
    pub fn new(
        config: &GenerationConfig,
        standing: Standing,
        filter: &mut TokenFilter,
        draft: &[TokenId],
    ) -> Result<Self> {
        let kept_depth = KEPT_OF_REPLY.saturating_sub(standing.generated);
        let mut step =
            Self { query_set: QuerySet { kept_depth, ..QuerySet::new(standing.tokens) }, positions: Vec::new() };
        let mut tokens = standing.tokens.to_vec();
        let mut forced = filter.forced()?.into_iter();
        // The choice's own filter only moves with tokens that are settled.
        let mut ahead: Option<TokenFilter> = None;
        loop {
            let branch = &tokens[standing.tokens.len()..];
            let generated = standing.generated + branch.len();
            let position = match forced.next().filter(|_| branch.len() < MOST_FORCED) {
                Some(token) => Position::Forced(token),
                None => {
                    let mask = ahead.as_mut().unwrap_or(filter).mask()?;
                    let guess = draft.strip_prefix(branch).and_then(|rest| rest.first().copied());
                    let guess = guess.filter(|&token| mask.as_ref().is_none_or(|mask| mask.allows(token)));
                    Position::Drawn { selection: config.sampler.selection(&tokens, generated, mask), guess }
                }
            };
            for kind in position.queries(config, standing.needs_logits) {
                step.query_set.ask(branch, kind);
            }
            let assumed = position.assumed();
            step.positions.push(position);

            let Some(token) = assumed.filter(|&token| config.ended_by(token).is_none()) else { return Ok(step) };
            tokens.push(token);
            let ahead = ahead.get_or_insert_with(|| filter.clone());
            ahead.push(config.vocab.bytes(token))?;
            if ahead.is_finished()? || config.limit_reached(tokens.len(), generated + 1).is_some() {
                return Ok(step);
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

    /// The queries that [`Position::verify`] takes the answers of.
    pub fn queries(&self, config: &GenerationConfig, needs_logits: bool) -> Vec<QueryKind> {
        let wants_logits = needs_logits || (config.capacity.logits_are_cheap && !config.sampler.is_greedy());
        let chosen = match self {
            Self::Forced(token) => config.logprobs.map(|_| QueryKind::Logprobs(vec![*token])),
            Self::Drawn { .. } if wants_logits => Some(QueryKind::Logits),
            Self::Drawn { selection, .. } => Some(QueryKind::Top(selection.clone())),
        };
        let plain = |count| QueryKind::Top(Selection::best(count));
        chosen.into_iter().chain(config.logprobs.filter(|&count| count > 0).map(plain)).collect()
    }

    /// The token and its logprobs entry, or `None` if the draw needs all the logits.
    pub fn verify(
        &self,
        config: &GenerationConfig,
        key: DrawKey,
        answers: &mut impl Iterator<Item = QueryResult>,
    ) -> Result<Option<(TokenId, Option<TokenLogprobs>)>> {
        if let (Self::Forced(token), None) = (self, config.logprobs) {
            return Ok(Some((*token, None)));
        }
        let (token, logprob) = match (self, answers.next()) {
            (Self::Forced(token), Some(QueryResult::Logprobs(own))) => (*token, *own.first().ok_or_else(wrong_answer)?),
            (Self::Drawn { selection, .. }, Some(QueryResult::Top(top))) => {
                let Some(drawn) = config.sampler.draw_from_top(&top, selection, key) else { return Ok(None) };
                (drawn.token, drawn.logprob)
            }
            (Self::Drawn { selection, .. }, Some(QueryResult::Logits(logits))) => {
                let drawn = config.sampler.draw_from_all(&adjusted(&logits, selection), key).ok_or_else(dead_end)?;
                (drawn as TokenId, config.logprobs.map_or(0.0, |_| logits[drawn] - log_sum_exp(&logits)))
            }
            _ => return Err(wrong_answer()),
        };
        let alternatives = match config.logprobs {
            None => return Ok(Some((token, None))),
            Some(0) => Vec::new(),
            Some(_) => match answers.next() {
                Some(QueryResult::Top(top)) => top.candidates,
                _ => return Err(wrong_answer()),
            },
        };
        let labelled = |token, logprob| Logprob { bytes: config.vocab.label(token).to_vec(), logprob };
        let top = alternatives.iter().map(|other| labelled(other.token, other.logprob)).collect();
        Ok(Some((token, Some(TokenLogprobs { chosen: labelled(token, logprob), top }))))
    }
}

pub fn wrong_answer() -> Error {
    Error::internal("The backend's answer does not fit the query.")
}

pub fn dead_end() -> Error {
    let message = "No token of this model can continue the text within the constraint. Loosen the constraint.";
    Error::new(crate::Code::InvalidConstraint, message)
}
