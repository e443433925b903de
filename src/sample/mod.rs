//! Sampling: what a backend needs to pick each token, and how the pick follows from a row of logits.

pub mod logits;

use std::borrow::Cow;
use std::rc::Rc;

use logits::{Softmax, apply_mask, best, highest, log_mass, weights};

use crate::request::Sampling;
use crate::vocab::{TokenId, TokenMask};
use crate::{Error, Result};

/// The most candidates that a query may ask for. They decide nearly every sample.
pub const MAX_TOP: usize = 128;

/// The place of a sampled token that stays on the device, so that later batches can use it before it is read back.
pub type DeviceToken = usize;

/// The number of places for device tokens: twice what the batches in flight can fill.
pub const DEVICE_TOKENS: usize = 1024;

/// Below this temperature, dividing by it only loses precision.
const MIN_TEMPERATURE: f32 = 1e-5;

/// Where scores differ from logits, the probability of a mask's tokens is a sum over at least this many of the best.
const MIN_SUMMED: usize = 16;

/// The sampling settings of one choice, and the tokens that its penalties count.
#[derive(Clone, Debug)]
pub struct Sampler {
    /// The params of every token, without a mask or a random number.
    params: SamplingParams,
    seed: u64,
    choice: usize,
}

impl Sampler {
    /// Fills in what was not asked for from the model's defaults, and then from OpenAI's.
    pub fn new(asked: &Sampling, defaults: &Sampling, vocab_size: usize, entropy: u64) -> Result<Self> {
        let temperature = asked.temperature.or(defaults.temperature).unwrap_or(1.0);
        let top_k = asked.top_k.or(defaults.top_k).filter(|&k| k > 0);
        let mut params = SamplingParams::best(1);
        if temperature >= MIN_TEMPERATURE && top_k != Some(1) {
            let min_p = asked.min_p.or(defaults.min_p).unwrap_or(0.0);
            let top_p = asked.top_p.or(defaults.top_p).unwrap_or(1.0);
            params.count = top_k.map_or(MAX_TOP, |k| k.min(MAX_TOP));
            params.temperature = temperature;
            params.sample = Some(RandomPick { min_p, top_k, top_p, uniform: 0.0 });
        }
        params.penalties = Penalties {
            repetition: asked.repetition_penalty.or(defaults.repetition_penalty).unwrap_or(1.0),
            presence: asked.presence_penalty,
            frequency: asked.frequency_penalty,
        };
        let mut biases = asked.logit_bias.clone();
        biases.sort_by_key(|&(token, _)| token);
        for (token, bias) in biases {
            if token as usize >= vocab_size {
                let message = format!("logit_bias names token {token}, but this model's ids are below {vocab_size}.");
                return Err(Error::invalid("logit_bias", message));
            }
            params.entry(token).bias += bias;
        }
        Ok(Self { params, seed: asked.seed.unwrap_or(entropy), choice: 0 })
    }

    /// The sampler of the choice with this index, which gets random numbers of its own.
    pub fn for_choice(&self, choice: usize) -> Self {
        Self { choice, ..self.clone() }
    }

    /// Says which tokens the repetition penalty counts before the reply has any.
    pub fn set_prompt<'a>(&mut self, prompt: impl Iterator<Item = &'a TokenId>, vocab_size: usize) {
        if self.params.penalties.repetition != 1.0 {
            let mut tokens = TokenMask::none(vocab_size);
            prompt.for_each(|&token| tokens.set(token, true));
            self.params.prompt = Some(Rc::new(tokens));
        }
    }

    /// Counts a token of the reply in the penalties.
    pub fn accept(&mut self, token: TokenId) {
        if self.has_penalties() {
            self.params.count_use(token);
        }
    }

    /// Whether the best token always wins.
    pub fn is_greedy(&self) -> bool {
        self.params.sample.is_none()
    }

    /// Whether a token's score depends on the tokens before it in some other way than through the model.
    pub fn has_penalties(&self) -> bool {
        self.params.penalties != Penalties::NONE
    }

    /// How to sample the token at this position of the reply. The random number depends only on the seed, the choice
    /// and the position, so a step can be discarded or redone.
    pub fn params(&self, position: usize, mask: Option<Rc<TokenMask>>) -> SamplingParams {
        let mix = |state: u64, part: usize| fastrand::Rng::with_seed(state).u64(..) ^ part as u64;
        let uniform = fastrand::Rng::with_seed([self.choice, position, 0].into_iter().fold(self.seed, mix)).f64();
        let sample = self.params.sample.map(|sample| RandomPick { uniform, ..sample });
        let count = if mask.is_some() && !self.params.is_plain() { MIN_SUMMED } else { 1 };
        SamplingParams { mask, sample, count: count.max(self.params.count), ..self.params.clone() }
    }
}

/// How to score the tokens of one position, and pick one.
#[derive(Clone, Debug, PartialEq)]
pub struct SamplingParams {
    /// How many of the best tokens to return, from 1 to [`MAX_TOP`].
    pub count: usize,
    /// The tokens that are allowed. Without a mask, all are.
    pub mask: Option<Rc<TokenMask>>,
    /// The tokens of the prompt, if there is a repetition penalty.
    pub prompt: Option<Rc<TokenMask>>,
    /// The tokens that have a bias or are in the reply, sorted, each at most once.
    pub logit_bias: Vec<LogitBias>,
    /// What a repeated token loses.
    pub penalties: Penalties,
    /// Tokens of the reply that earlier batches sampled, and that `logit_bias` does not count yet.
    pub uncounted: Vec<DeviceToken>,
    /// Divides the scores in a sample, and in [`Top::log_mass`]. It is above zero.
    pub temperature: f32,
    /// How the token is sampled. Without this, the best token wins.
    pub sample: Option<RandomPick>,
    /// Where the sampled token stays on the device. If no token is allowed, token 0 is put there.
    pub keep_as: Option<DeviceToken>,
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
    /// Penalties that change nothing.
    pub const NONE: Self = Self { repetition: 1.0, presence: 0.0, frequency: 0.0 };
}

/// What the request and the reply so far do to one token's logit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogitBias {
    /// The token.
    pub token: TokenId,
    /// How often the reply has the token.
    pub uses: u32,
    /// Added after the penalties.
    pub bias: f32,
}

impl SamplingParams {
    /// Asks for the tokens that the model itself finds likeliest.
    pub const fn best(count: usize) -> Self {
        Self {
            count,
            mask: None,
            prompt: None,
            logit_bias: Vec::new(),
            penalties: Penalties::NONE,
            uncounted: Vec::new(),
            temperature: 1.0,
            sample: None,
            keep_as: None,
        }
    }

    /// Counts one more use of a token in the reply.
    pub fn count_use(&mut self, token: TokenId) {
        self.entry(token).uses += 1;
    }

    /// A token's logit after the penalties and its bias. Uncounted tokens must have been counted.
    pub fn score(&self, token: TokenId, logit: f32) -> f32 {
        let (uses, bias) = self.find(token).map_or((0, 0.0), |at| (self.logit_bias[at].uses, self.logit_bias[at].bias));
        let is_repeated = uses > 0 || self.prompt.as_ref().is_some_and(|prompt| prompt.allows(token));
        let repetition = if is_repeated { self.penalties.repetition } else { 1.0 };
        let presence = if uses > 0 { self.penalties.presence } else { 0.0 };
        let scaled = if logit > 0.0 { logit / repetition } else { logit * repetition };
        (scaled + (bias - presence - self.penalties.frequency * uses as f32)).clamp(f32::MIN, f32::MAX)
    }

    /// The best allowed tokens of a row of logits, and the sampled one.
    pub fn top(&self, logits: &[f32]) -> Top {
        let (scores, softmax) = (self.scores(logits), Softmax::of(logits));
        let candidate = |token: usize| Candidate {
            token: token as TokenId,
            score: scores[token],
            logprob: softmax.logprob(logits[token]),
        };
        let candidates: Vec<_> = best(&scores, self.count).into_iter().map(candidate).collect();
        let log_mass = match candidates.first() {
            None => f32::NEG_INFINITY,
            Some(_) if matches!(scores, Cow::Borrowed(_)) && self.temperature == 1.0 => softmax.log_mass,
            Some(best) => log_mass(&scores, best.score, self.temperature),
        };
        let top = Top { candidates, log_mass, sampled: None };
        let beyond_candidates = || self.pick_with_mass(&scores, log_mass).map(candidate);
        Top { sampled: top.exact_sample(self).or_else(beyond_candidates), ..top }
    }

    /// The index that is sampled among the scores of all outcomes. Impossible ones score −∞.
    pub fn pick(&self, scores: &[f32]) -> Option<usize> {
        self.pick_with_mass(scores, log_mass(scores, highest(scores), self.temperature))
    }

    fn pick_with_mass(&self, scores: &[f32], log_mass: f32) -> Option<usize> {
        let Some(sample) = self.sample else { return best(scores, 1).pop() };
        let among = |count: usize, log_mass: Option<f32>| {
            let ranked = best(scores, count);
            let ranked_scores: Vec<f32> = ranked.iter().map(|&index| scores[index]).collect();
            let log_mass = log_mass.filter(|_| ranked.len() == count);
            sample.rank(&ranked_scores, self.temperature, log_mass).map(|rank| ranked[rank])
        };
        // Most samples land among the best few, and sorting the rest would cost a good part of a step.
        match sample.top_k {
            Some(k) => among(k, None),
            None => among(16 * MAX_TOP, Some(log_mass)).or_else(|| among(scores.len(), None)),
        }
    }

    /// Each token's score, which is −∞ where the mask forbids the token.
    fn scores<'a>(&self, logits: &'a [f32]) -> Cow<'a, [f32]> {
        let mut scores = Cow::Borrowed(logits);
        let in_prompt = self.prompt.iter().flat_map(|prompt| prompt.tokens());
        for token in in_prompt.chain(self.logit_bias.iter().map(|entry| entry.token)) {
            if let Some(&logit) = logits.get(token as usize) {
                scores.to_mut()[token as usize] = self.score(token, logit);
            }
        }
        if let Some(mask) = &self.mask {
            apply_mask(scores.to_mut(), mask);
        }
        scores
    }

    /// Whether scores are weighed as the model's own logits are.
    fn is_plain(&self) -> bool {
        self.temperature == 1.0 && self.penalties == Penalties::NONE && self.logit_bias.is_empty()
    }

    fn find(&self, token: TokenId) -> Result<usize, usize> {
        self.logit_bias.binary_search_by_key(&token, |entry| entry.token)
    }

    fn entry(&mut self, token: TokenId) -> &mut LogitBias {
        let index = self.find(token).unwrap_or_else(|index| {
            self.logit_bias.insert(index, LogitBias { token, uses: 0, bias: 0.0 });
            index
        });
        &mut self.logit_bias[index]
    }
}

/// The filters of a distribution, in the order in which they apply, and the number that picks from what is left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RandomPick {
    /// The least probability kept, as a share of the best token's.
    pub min_p: f32,
    /// The number of tokens kept.
    pub top_k: Option<usize>,
    /// The share of probability kept.
    pub top_p: f32,
    /// The random number, which is at least 0 and below 1.
    pub uniform: f64,
}

impl RandomPick {
    /// The rank that is sampled among falling scores, or `None` if the list is too short to tell.
    ///
    /// If outcomes were left out, `log_mass` is the weight of them all, with the best weighing 1. Since the order is
    /// fixed, a longer list gives the same rank.
    fn rank(&self, scores: &[f32], temperature: f32, log_mass: Option<f32>) -> Option<usize> {
        let cumulative: Vec<f64> = weights(scores, *scores.first()?, temperature)
            .into_iter()
            .take_while(|&weight| weight >= self.min_p)
            .take(self.top_k.unwrap_or(usize::MAX))
            .scan(0.0, |sum, weight| {
                *sum += f64::from(weight);
                Some(*sum)
            })
            .collect();

        let filters_end_here = cumulative.len() < scores.len() || self.top_k == Some(cumulative.len());
        let mut total = match log_mass.filter(|_| !filters_end_here) {
            None => *cumulative.last()?,
            Some(_) if self.min_p > 0.0 || self.top_k.is_some() => return None,
            Some(log_mass) => f64::from(log_mass).exp(),
        };
        if self.top_p < 1.0 {
            total = *cumulative.iter().find(|&&sum| sum >= f64::from(self.top_p) * total)?;
        }
        cumulative.iter().position(|&sum| sum > self.uniform * total)
    }
}

/// The best allowed tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Top {
    /// The tokens by falling score, and among equals by rising id. There are fewer than asked for only if fewer are allowed.
    pub candidates: Vec<Candidate>,
    /// log Σ exp((score − best score) / temperature), over all allowed tokens.
    pub log_mass: f32,
    /// The backend's own sample, which may lie beyond the candidates. It is absent if no token is allowed.
    pub sampled: Option<Candidate>,
}

impl Top {
    /// The probability that the model gives to all the allowed tokens together.
    pub fn allowed_probability(&self, params: &SamplingParams) -> f32 {
        match self.candidates.first() {
            Some(best) if params.is_plain() => (best.logprob + self.log_mass).exp(),
            _ => self.candidates.iter().map(|candidate| candidate.logprob.exp()).sum(),
        }
    }

    /// The sampled token, if the candidates are enough to decide it.
    pub fn exact_sample(&self, params: &SamplingParams) -> Option<Candidate> {
        let Some(sample) = &params.sample else { return self.candidates.first().copied() };
        let scores: Vec<f32> = self.candidates.iter().map(|candidate| candidate.score).collect();
        let log_mass = (scores.len() == params.count).then_some(self.log_mass);
        sample.rank(&scores, params.temperature, log_mass).map(|rank| self.candidates[rank])
    }
}

/// A ranked token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    /// The token.
    pub token: TokenId,
    /// The token's logit after the penalties and its bias.
    pub score: f32,
    /// The model's own log-probability: over the whole vocabulary, with no mask, penalty, bias or temperature.
    pub logprob: f32,
}
