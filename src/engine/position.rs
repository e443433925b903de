//! One position of a sequence: the queries that it needs, and the token that their results give.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::generation_config::GenerationConfig;
use super::overruled::Overruled;
use super::query_set::wrong_result;
use super::token_filter::TokenFilter;
use crate::backend::{QueryKind, QueryResult};
use crate::output::{Logprob, TokenLogprobs};
use crate::sample::{Sampler, SamplingParams, Top};
use crate::vocab::{TokenId, TokenMask};
use crate::{Code, Error, Result};

/// How one token is decided.
pub enum Position {
    Forced(TokenId),
    /// The positions after a sample hold only if it gives the draft's token.
    Sampled {
        params: SamplingParams,
        draft: Option<TokenId>,
    },
    /// Whether to call a tool is decided as if the answer were free. A token that is sampled freely stands if it is
    /// `allowed`, in a call or an answer. Any other shows that the model wants to answer, so an answer's token is taken.
    CallOrAnswer {
        free: SamplingParams,
        allowed: Rc<TokenMask>,
        answer: SamplingParams,
    },
}

/// A token, and what the model's results said of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub token: TokenId,
    pub logprobs: Option<TokenLogprobs>,
    /// Whether the token begins an answer, even if a call could begin with it too.
    pub declines_call: bool,
    pub overruled: Option<Overruled>,
}

impl Decision {
    pub fn new(token: TokenId) -> Self {
        Self { token, logprobs: None, declines_call: false, overruled: None }
    }
}

impl Position {
    /// The position with this index in a reply that may still become a call or an answer.
    pub fn call_or_answer(
        filter: &mut TokenFilter,
        sampler: &Sampler,
        config: &GenerationConfig,
        place: usize,
    ) -> Result<Self> {
        let (vocab, allowed) = (&config.vocab, filter.mask()?.unwrap_or_default());
        let mut answering = filter.clone();
        answering.drop_calls();
        // White space says nothing of what the model wants, so it is sampled only where it may be written.
        let mut free = TokenMask(vec![u32::MAX; allowed.0.len()]);
        for &token in [b" ", b"\n"].into_iter().flat_map(|blank| vocab.starting_with(blank)) {
            free.set(token, allowed.allows(token) || !vocab.bytes(token).trim_ascii().is_empty());
        }
        // No reply reaches the position `!place`, so the two samples get different random numbers.
        let free = sampler.params(!place, Some(Rc::new(free)));
        Ok(Self::CallOrAnswer { free, allowed, answer: sampler.params(place, answering.mask()?) })
    }

    /// The token that the next position follows.
    pub fn assumed(&self) -> Option<TokenId> {
        match *self {
            Self::Forced(token) => Some(token),
            Self::Sampled { draft, .. } => draft,
            Self::CallOrAnswer { .. } => None,
        }
    }

    /// The queries that [`Position::decide`] takes the results of.
    pub fn queries(&self, config: &GenerationConfig) -> Vec<QueryKind> {
        let mut queries = match self {
            Self::Forced(token) => Vec::from_iter(config.logprobs.map(|_| QueryKind::Logprobs(vec![*token]))),
            Self::Sampled { params, .. } => vec![QueryKind::Top(params.clone())],
            Self::CallOrAnswer { free, answer, .. } => {
                vec![QueryKind::Top(free.clone()), QueryKind::Top(answer.clone())]
            }
        };
        queries.extend(self.alternatives(config).map(|count| QueryKind::Top(SamplingParams::best(count))));
        queries
    }

    /// The token of the position. A sample is repeated here where it can be, and then overrides the device's.
    pub fn decide(
        &self,
        config: &GenerationConfig,
        results: &mut impl Iterator<Item = QueryResult>,
    ) -> Result<Decision> {
        let sample = |top: &Top, params| top.exact_sample(params).or(top.sampled).ok_or_else(dead_end);
        let mut decision = Decision::new(0);
        let mut allowed_probability = 1.0;
        let (token, logprob) = match self {
            Self::Forced(token) if config.logprobs.is_none() => return Ok(Decision::new(*token)),
            Self::Forced(token) => match results.next() {
                Some(QueryResult::Logprobs(own)) => (*token, *own.first().ok_or_else(wrong_result)?),
                _ => return Err(wrong_result()),
            },
            Self::Sampled { params, .. } => {
                let top = next_top(results)?;
                allowed_probability = top.allowed_probability(params);
                sample(&top, params).map(|sampled| (sampled.token, sampled.logprob))?
            }
            Self::CallOrAnswer { free, allowed, answer } => {
                let (free, answers) = (sample(&next_top(results)?, free)?, next_top(results)?);
                decision.declines_call = !allowed.allows(free.token);
                let sampled = if decision.declines_call { sample(&answers, answer)? } else { free };
                (sampled.token, sampled.logprob)
            }
        };
        let likeliest = if self.alternatives(config).is_some() { next_top(results)?.candidates } else { Vec::new() };
        if let (Self::Sampled { params: SamplingParams { mask: Some(mask), .. }, .. }, [wanted, ..]) =
            (self, &*likeliest)
            && !mask.allows(wanted.token)
        {
            decision.overruled = Overruled::new(config.vocab.bytes(wanted.token), allowed_probability);
        }
        let labelled = |token, logprob| Logprob { bytes: config.vocab.label(token).to_vec(), logprob };
        let logprobs = config.logprobs.map(|count| TokenLogprobs {
            chosen: labelled(token, logprob),
            top: likeliest.iter().take(count).map(|other| labelled(other.token, other.logprob)).collect(),
        });
        Ok(Decision { token, logprobs, ..decision })
    }

    /// How many of the model's own likeliest tokens are wanted, for logprobs or to see whether a mask overrules it.
    fn alternatives(&self, config: &GenerationConfig) -> Option<usize> {
        let is_watched = match self {
            // With tools alone, the mask of free text overrules no value, so that text is spared the second query.
            Self::Sampled { params: SamplingParams { mask: Some(mask), .. }, .. } => {
                config.has_constraint || !mask.allows_most()
            }
            _ => false,
        };
        Some(config.logprobs.unwrap_or(0).max(is_watched.into())).filter(|&count| count > 0)
    }
}

fn next_top(results: &mut impl Iterator<Item = QueryResult>) -> Result<Top> {
    match results.next() {
        Some(QueryResult::Top(top)) => Ok(top),
        _ => Err(wrong_result()),
    }
}

pub fn dead_end() -> Error {
    let message = "No token of this model can continue the text within the constraint. Loosen the constraint.";
    Error::new(Code::InvalidConstraint, message)
}
