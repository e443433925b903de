//! The probabilities of several ways to go on from one stem, gathered in one survey.

use std::collections::{BTreeMap, BTreeSet};

use super::round::wrong_answer;
use super::survey::Survey;
use crate::api::Result;
use crate::backend::{Answer, Ask};
use crate::sample::log_sum_exp;
use crate::vocab::TokenId;

/// Past this many tokens it is cheaper to take a whole row of logits than to look each one up.
const MOST_LISTED: usize = 512;

/// What is wanted after each branch: some tokens, or with `None` all of them.
#[derive(Default)]
pub struct Wanted(BTreeMap<Vec<TokenId>, Option<BTreeSet<TokenId>>>);

/// What the model said after each branch.
pub struct Weights(BTreeMap<Vec<TokenId>, Next>);

/// The distribution of the token after a branch, as far as it was wanted.
pub enum Next {
    Listed(BTreeMap<TokenId, f32>),
    Whole { logits: Vec<f32>, normalizer: f32 },
}

impl Wanted {
    /// Asks for the probability of each token of a branch, after those before it.
    pub fn branch(&mut self, branch: &[TokenId]) {
        for (length, &token) in branch.iter().enumerate() {
            self.tokens_after(&branch[..length], &[token]);
        }
    }

    pub fn tokens_after(&mut self, branch: &[TokenId], tokens: &[TokenId]) {
        if tokens.len() > MOST_LISTED {
            self.logits_after(branch);
        } else if let Some(listed) = self.0.entry(branch.to_vec()).or_insert(Some(BTreeSet::new())) {
            listed.extend(tokens);
        }
    }

    pub fn logits_after(&mut self, branch: &[TokenId]) {
        self.0.insert(branch.to_vec(), None);
    }

    /// One question a branch, each after the branches that it extends.
    pub fn survey(self, stem: &[TokenId]) -> Survey {
        let mut survey = Survey::new(stem);
        for (branch, tokens) in self.0 {
            survey.ask(&branch, tokens.map_or(Ask::Logits, |tokens| Ask::Logprobs(tokens.into_iter().collect())));
        }
        survey
    }
}

impl Weights {
    /// Reads an answered survey that [`Wanted::survey`] made.
    pub fn new(survey: Survey) -> Result<Self> {
        let pairs = survey.questions.into_iter().zip(survey.answers).map(|(question, answer)| {
            let next = match (question.ask, answer) {
                (Ask::Logprobs(tokens), Answer::Logprobs(values)) => {
                    Next::Listed(tokens.into_iter().zip(values).collect())
                }
                (Ask::Logits, Answer::Logits(logits)) => Next::Whole { normalizer: log_sum_exp(&logits), logits },
                _ => return Err(wrong_answer()),
            };
            Ok((question.branch, next))
        });
        pairs.collect::<Result<_>>().map(Self)
    }

    pub fn after(&self, branch: &[TokenId]) -> Result<&Next> {
        self.0.get(branch).ok_or_else(wrong_answer)
    }

    /// The log-probability of a whole branch.
    pub fn of(&self, branch: &[TokenId]) -> Result<f32> {
        branch.iter().enumerate().map(|(length, &token)| Ok(self.after(&branch[..length])?.logprob(token))).sum()
    }
}

impl Next {
    pub fn logprob(&self, token: TokenId) -> f32 {
        let logprob = match self {
            Self::Listed(logprobs) => logprobs.get(&token).copied(),
            Self::Whole { logits, normalizer } => logits.get(token as usize).map(|logit| logit - normalizer),
        };
        logprob.unwrap_or(f32::NEG_INFINITY)
    }

    /// What turns a log-probability back into a logit. Unknown, and so zero, for listed tokens.
    pub fn normalizer(&self) -> f32 {
        match self {
            Self::Listed(_) => 0.0,
            Self::Whole { normalizer, .. } => *normalizer,
        }
    }
}
