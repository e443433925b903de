//! How a query ranks tokens and draws one, and what it gets back.

use std::borrow::Cow;
use std::rc::Rc;

use super::draw::Draw;
use crate::vocab::{TokenId, TokenMask};

/// The place of a drawn token that stays on the device, so that later batches can use it before it is read back.
pub type DeviceToken = usize;

/// The number of such places: twice what the batches in flight can fill.
pub const DEVICE_TOKENS: usize = 1024;

/// How to rank tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    /// How many to return, from 1 to [`super::MAX_TOP`].
    pub count: usize,
    /// The tokens that are allowed. Absent, all are.
    pub mask: Option<Rc<TokenMask>>,
    /// The tokens whose scores differ from their logits, sorted, each at most once.
    pub adjustments: Vec<Adjustment>,
    /// What a repeated token loses.
    pub penalties: Penalties,
    /// Tokens of the reply that earlier batches drew, and that the adjustments do not count yet.
    pub uncounted: Vec<DeviceToken>,
    /// Divides the scores in a draw, and in [`Top::log_mass`]. Above zero.
    pub temperature: f32,
    /// Absent, the best token is the drawn one.
    pub draw: Option<Draw>,
    /// Where the drawn token stays. That is token 0 if none is allowed.
    pub keep_as: Option<DeviceToken>,
}

impl Selection {
    /// The tokens that the model itself finds likeliest.
    pub const fn best(count: usize) -> Self {
        Self {
            count,
            mask: None,
            adjustments: Vec::new(),
            penalties: Penalties::NONE,
            uncounted: Vec::new(),
            temperature: 1.0,
            draw: None,
            keep_as: None,
        }
    }

    /// Each token's score: adjusted, and −∞ where the mask forbids it. Uncounted tokens must have been counted.
    pub fn scores<'a>(&self, logits: &'a [f32]) -> Cow<'a, [f32]> {
        let mut scores = Cow::Borrowed(logits);
        for adjustment in &self.adjustments {
            if let Some(score) = scores.to_mut().get_mut(adjustment.token as usize) {
                *score = adjustment.apply(*score, &self.penalties).clamp(f32::MIN, f32::MAX);
            }
        }
        if let Some(mask) = &self.mask {
            super::logits::apply_mask(scores.to_mut(), mask);
        }
        scores
    }

    /// Counts one more use of a token in the reply.
    pub fn count_use(&mut self, token: TokenId) {
        match self.adjustments.binary_search_by_key(&token, |adjustment| adjustment.token) {
            Ok(index) => self.adjustments[index].uses += 1,
            Err(index) => self.adjustments.insert(index, Adjustment { uses: 1, ..Adjustment::none(token) }),
        }
    }
}

/// The penalties of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Penalties {
    /// Divides the positive logit of a token in the prompt or the reply, and multiplies a negative one.
    pub repetition: f32,
    /// Subtracted once from a token in the reply.
    pub presence: f32,
    /// Subtracted from a token in the reply, once for each use.
    pub frequency: f32,
}

impl Penalties {
    /// They change nothing.
    pub const NONE: Self = Self { repetition: 1.0, presence: 0.0, frequency: 0.0 };
}

/// What turns one token's logit into its score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adjustment {
    /// The token.
    pub token: TokenId,
    /// Whether the prompt has it.
    pub in_prompt: bool,
    /// How often the reply has it.
    pub uses: u32,
    /// Added after the penalties.
    pub bias: f32,
}

impl Adjustment {
    /// It changes nothing.
    pub const fn none(token: TokenId) -> Self {
        Self { token, in_prompt: false, uses: 0, bias: 0.0 }
    }

    /// The score of a token with this logit.
    pub fn apply(&self, logit: f32, penalties: &Penalties) -> f32 {
        let repetition = if self.in_prompt || self.uses > 0 { penalties.repetition } else { 1.0 };
        let presence = if self.uses > 0 { penalties.presence } else { 0.0 };
        let scaled = if logit > 0.0 { logit / repetition } else { logit * repetition };
        scaled + (self.bias - presence - penalties.frequency * self.uses as f32)
    }
}

/// The best allowed tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Top {
    /// By falling score, and among equals by rising id. Fewer than asked for only if fewer are allowed.
    pub candidates: Vec<Candidate>,
    /// log Σ exp((score − best score) / temperature), over all allowed tokens.
    pub log_mass: f32,
    /// The backend's own draw, which may lie beyond the candidates. Absent if no token is allowed.
    pub drawn: Option<Candidate>,
}

impl Top {
    /// The draw, if the candidates are enough to decide it.
    pub fn exact_draw(&self, selection: &Selection) -> Option<Candidate> {
        let Some(draw) = &selection.draw else { return self.candidates.first().copied() };
        let scores: Vec<f32> = self.candidates.iter().map(|candidate| candidate.score).collect();
        let log_mass = (scores.len() == selection.count).then_some(self.log_mass);
        draw.among_best(&scores, selection.temperature, log_mass).map(|rank| self.candidates[rank])
    }
}

/// A ranked token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    /// The token.
    pub token: TokenId,
    /// Its logit after adjustments.
    pub score: f32,
    /// The model's own log-probability: over the whole vocabulary, with no mask, adjustment or temperature.
    pub logprob: f32,
}
