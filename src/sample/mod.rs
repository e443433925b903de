//! A request's sampling settings become what a backend needs to draw each token.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::backend::{Adjustment, Draw, MAX_TOP, Penalties, Selection};
use crate::request::Sampling;
use crate::vocab::{TokenId, TokenMask};
use crate::{Error, Result};

/// Below this, dividing by the temperature only loses precision.
const LEAST_TEMPERATURE: f32 = 1e-5;

/// A request's sampling settings.
#[derive(Clone, Debug)]
pub struct Sampler {
    temperature: f32,
    min_p: f32,
    top_k: Option<usize>,
    top_p: f32,
    /// What a repeated token loses.
    pub penalties: Penalties,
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
        let sampler = Self {
            temperature: asked.temperature.or(defaults.temperature).unwrap_or(1.0),
            min_p: asked.min_p.or(defaults.min_p).unwrap_or(0.0),
            top_k: asked.top_k.or(defaults.top_k).filter(|&k| k > 0),
            top_p: asked.top_p.or(defaults.top_p).unwrap_or(1.0),
            penalties: Penalties {
                repetition: asked.repetition_penalty.or(defaults.repetition_penalty).unwrap_or(1.0),
                presence: asked.presence_penalty,
                frequency: asked.frequency_penalty,
            },
            logit_bias: asked.logit_bias.clone(),
            seed: asked.seed.unwrap_or(entropy),
        };
        if sampler.temperature < LEAST_TEMPERATURE {
            return Ok(Self { temperature: 1.0, min_p: 0.0, top_k: Some(1), top_p: 1.0, ..sampler });
        }
        Ok(sampler)
    }

    /// Whether the best token always wins.
    pub fn is_greedy(&self) -> bool {
        self.top_k == Some(1)
    }

    /// Whether a token's score depends on the tokens before it in some other way than through the model.
    pub fn has_penalties(&self) -> bool {
        self.penalties != Penalties::NONE
    }

    /// What to ask of a backend for the draw with this key, after `tokens`, of which the last `generated` are the
    /// reply's.
    pub fn selection(
        &self,
        tokens: &[TokenId],
        generated: usize,
        mask: Option<Rc<TokenMask>>,
        key: DrawKey,
    ) -> Selection {
        Selection {
            mask,
            adjustments: self.adjustments(tokens, generated),
            penalties: self.penalties,
            temperature: self.temperature,
            draw: (!self.is_greedy()).then(|| self.draw(key)),
            ..Selection::best(self.top_k.map_or(MAX_TOP, |k| k.min(MAX_TOP)))
        }
    }

    /// Draws from every outcome, given by their scores, and returns its index. Impossible ones score −∞.
    pub fn draw_from_all(&self, scores: &[f32], key: DrawKey) -> Option<usize> {
        self.draw(key).among_all(scores, self.temperature)
    }

    /// The tokens whose scores differ from their logits after `tokens`, of which the last `generated` are the reply's.
    pub fn adjustments(&self, tokens: &[TokenId], generated: usize) -> Vec<Adjustment> {
        let mut adjustments = BTreeMap::new();
        let (prompt, reply) = tokens.split_at(tokens.len().saturating_sub(generated));
        if self.penalties.repetition != 1.0 {
            for &token in prompt {
                adjustments.entry(token).or_insert(Adjustment::none(token)).in_prompt = true;
            }
        }
        if self.has_penalties() {
            for &token in reply {
                adjustments.entry(token).or_insert(Adjustment::none(token)).uses += 1;
            }
        }
        for &(token, bias) in &self.logit_bias {
            adjustments.entry(token).or_insert(Adjustment::none(token)).bias += bias;
        }
        adjustments.into_values().collect()
    }

    fn draw(&self, key: DrawKey) -> Draw {
        let mix = |state: u64, part: usize| fastrand::Rng::with_seed(state).u64(..) ^ part as u64;
        let state = [key.choice, key.position, 0].into_iter().fold(self.seed, mix);
        Draw { min_p: self.min_p, top_k: self.top_k, top_p: self.top_p, uniform: fastrand::Rng::with_seed(state).f64() }
    }
}
