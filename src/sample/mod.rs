//! Logits to a token.

mod draw;

use std::collections::BTreeMap;
use std::rc::Rc;

use draw::Filters;

use crate::backend::logits::{best, highest, log_mass};
use crate::backend::{Adjustment, Candidate, MAX_TOP, Selection, Top};
use crate::request::Sampling;
use crate::vocab::{TokenId, TokenMask};
use crate::{Error, Result};

/// Below this, dividing by the temperature only loses precision.
const LEAST_TEMPERATURE: f32 = 1e-5;

/// A request's sampling settings.
#[derive(Clone, Debug)]
pub struct Sampler {
    filters: Filters,
    repetition_penalty: f32,
    presence_penalty: f32,
    frequency_penalty: f32,
    logit_bias: Vec<(TokenId, f32)>,
    seed: u64,
}

/// Which draw of a request this is. The same key gives the same random number, so a step can be discarded or redone.
#[derive(Clone, Copy, Debug)]
pub struct DrawKey {
    /// The choice.
    pub choice: usize,
    /// The number of tokens that it has so far.
    pub position: usize,
}

impl Sampler {
    /// Fills in what was not asked for from the model's defaults, and then from OpenAI's.
    pub fn new(asked: &Sampling, defaults: &Sampling, vocab_size: usize, entropy: u64) -> Result<Self> {
        if let Some((token, _)) = asked.logit_bias.iter().find(|(token, _)| *token as usize >= vocab_size) {
            let message = format!("logit_bias names token {token}, but this model's ids are below {vocab_size}.");
            return Err(Error::invalid("logit_bias", message));
        }
        let temperature = asked.temperature.or(defaults.temperature).unwrap_or(1.0);
        let filters = match temperature < LEAST_TEMPERATURE {
            true => Filters { temperature: 1.0, min_p: 0.0, top_k: Some(1), top_p: 1.0 },
            false => Filters {
                temperature,
                min_p: asked.min_p.or(defaults.min_p).unwrap_or(0.0),
                top_k: asked.top_k.or(defaults.top_k).filter(|&k| k > 0),
                top_p: asked.top_p.or(defaults.top_p).unwrap_or(1.0),
            },
        };
        Ok(Self {
            filters,
            repetition_penalty: asked.repetition_penalty.or(defaults.repetition_penalty).unwrap_or(1.0),
            presence_penalty: asked.presence_penalty,
            frequency_penalty: asked.frequency_penalty,
            logit_bias: asked.logit_bias.clone(),
            seed: asked.seed.unwrap_or(entropy),
        })
    }

    /// Whether the best token always wins.
    pub fn is_greedy(&self) -> bool {
        self.filters.top_k == Some(1)
    }

    /// Whether a token's score depends on the tokens before it in some other way than through the model.
    pub fn has_penalties(&self) -> bool {
        self.repetition_penalty != 1.0 || self.presence_penalty != 0.0 || self.frequency_penalty != 0.0
    }

    /// What to ask of a backend for the token after `tokens`, of which the last `generated` are the reply's.
    pub fn selection(&self, tokens: &[TokenId], generated: usize, mask: Option<Rc<TokenMask>>) -> Selection {
        let mut changes: BTreeMap<TokenId, (f32, f32)> = BTreeMap::new();
        if self.has_penalties() {
            let (prompt, reply) = tokens.split_at(tokens.len().saturating_sub(generated));
            for &token in reply {
                let first_use = (self.repetition_penalty, -self.presence_penalty);
                changes.entry(token).or_insert(first_use).1 -= self.frequency_penalty;
            }
            for &token in prompt.iter().filter(|_| self.repetition_penalty != 1.0) {
                changes.entry(token).or_insert((self.repetition_penalty, 0.0));
            }
        }
        for &(token, bias) in &self.logit_bias {
            changes.entry(token).or_insert((1.0, 0.0)).1 += bias;
        }
        Selection {
            count: self.filters.top_k.map_or(MAX_TOP, |k| k.min(MAX_TOP)),
            mask,
            adjustments: changes
                .into_iter()
                .map(|(token, (penalty, bias))| Adjustment { token, penalty, bias })
                .collect(),
            temperature: self.filters.temperature,
        }
    }

    /// Draws from a backend's best tokens, or returns `None` if the draw depends on the tokens that it left out.
    pub fn draw_from_top(&self, top: &Top, asked: &Selection, key: DrawKey) -> Option<Candidate> {
        let scores: Vec<f32> = top.candidates.iter().map(|candidate| candidate.score).collect();
        let log_mass = (scores.len() == asked.count).then_some(top.log_mass);
        self.filters.draw(&scores, log_mass, self.uniform(key)).map(|rank| top.candidates[rank])
    }

    /// Draws from every outcome, given by their scores, and returns its index. Impossible ones score −∞.
    pub fn draw_from_all(&self, scores: &[f32], key: DrawKey) -> Option<usize> {
        let uniform = self.uniform(key);
        let draw_among = |count: usize, log_mass: Option<f32>| {
            let ranked = best(scores, count);
            let ranked_scores: Vec<f32> = ranked.iter().map(|&index| scores[index]).collect();
            let log_mass = log_mass.filter(|_| ranked.len() == count);
            self.filters.draw(&ranked_scores, log_mass, uniform).map(|rank| ranked[rank])
        };
        // Most draws land among the best few, and sorting the rest would cost a good part of a step.
        match self.filters.top_k {
            Some(k) => draw_among(k, None),
            None => draw_among(MAX_TOP, Some(log_mass(scores, highest(scores), self.filters.temperature)))
                .or_else(|| draw_among(scores.len(), None)),
        }
    }

    fn uniform(&self, key: DrawKey) -> f64 {
        let mix = |state: u64, part: usize| fastrand::Rng::with_seed(state).u64(..) ^ part as u64;
        let state = [key.choice, key.position, 0].into_iter().fold(self.seed, mix);
        fastrand::Rng::with_seed(state).f64()
    }
}
