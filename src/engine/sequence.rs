//! One choice of a request: the decode steps that give its tokens, and the reply that they write.

use std::collections::VecDeque;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::batch_builder::{BatchBuilder, ScheduledItem, StepInFlight};
use super::generation_config::GenerationConfig;
use super::infill::SuffixCheck;
use super::journal::Action;
use super::overruled::Overruled;
use super::prefix_cache::Context;
use super::query_set::{QuerySet, wrong_result};
use super::speculative::{Draft, Drafter};
use super::token_filter::TokenFilter;
use crate::backend::{CACHED_LOGITS, QueryKind, QueryResult};
use crate::output::{Delta, Forced, Logprob, StopCause, TokenLogprobs};
use crate::reply::{Reply, SuffixMatch, SuffixSearch};
use crate::sample::{Sampler, SamplingParams, Top};
use crate::vocab::{TokenId, TokenMask};
use crate::{Code, Error, Result};

/// The most tokens that a step forces. A sample follows them, and its batch lets other requests and aborts through.
const MAX_FORCED: usize = 31;

/// The tokens at the start of a reply whose logits are cached, since the user may well type those next. A long
/// reply leaves the rest of the logits cache to token healing.
const KEPT_OF_REPLY: usize = CACHED_LOGITS / 2;

/// How many steps may run ahead on a guessed mask, at first and at most.
const FIRST_GUESSES: usize = 4;
const MAX_GUESSES: usize = 16;

/// The most entries that a choice has in `incipit.forced`.
const MAX_REPORTED: usize = 256;

/// A sequence, and the text that it has written.
pub struct Sequence {
    config: Rc<GenerationConfig>,
    /// The prompt and the new tokens.
    pub context: Context,
    pub generated: usize,
    pub sampler: Sampler,
    /// Splits the text into reasoning and answer, and says which tokens may come next.
    filter: TokenFilter,
    pub reply: Reply,
    pub ended: Option<StopCause>,
    /// Where the constraint overruled the model, for `incipit.forced`.
    pub overrulings: Vec<Forced>,
    /// What gives the next token.
    step: Option<DecodeStep>,
    /// Takes the place of decode steps while the model is asked whether an infill has reached its suffix.
    suffix_check: Option<SuffixCheck>,
    run_ahead: RunAhead,
    drafter: Drafter,
    /// What speculative decoding would try next.
    draft: Draft,
    /// The tokens' logprobs, if every token gets one. They bypass the reply, which drops those of tokens with no text.
    own_logprobs: Vec<TokenLogprobs>,
    /// What the sequence has done since its job last reported, for the journal.
    pub unreported: Vec<Action>,
}

/// The tokens that a sequence gets from one forward pass: forced text, a sample, and with speculative decoding the
/// samples after each token of a draft.
struct DecodeStep {
    positions: Vec<Position>,
    /// The queries that decide the positions.
    query_set: QuerySet,
}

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

impl Sequence {
    pub fn new(
        config: Rc<GenerationConfig>,
        choice: usize,
        context: Context,
        filter: TokenFilter,
        reply: Reply,
    ) -> Result<Self> {
        let mut sequence = Self {
            sampler: config.sampler.for_choice(choice),
            config,
            context,
            generated: 0,
            filter,
            reply,
            ended: None,
            overrulings: Vec::new(),
            step: None,
            suffix_check: None,
            run_ahead: RunAhead { steps: VecDeque::new(), mask: None, is_steady: false, guesses: FIRST_GUESSES },
            drafter: Drafter::default(),
            draft: Draft::default(),
            own_logprobs: Vec::new(),
            unreported: Vec::new(),
        };
        sequence.check_room_to_close()?;
        sequence.end_if_due()?;
        Ok(sequence)
    }

    /// Replaces the prompt's tokens after the first `stem` with another tokenization, before anything is written.
    pub fn retokenize(&mut self, stem: usize, branch: &[TokenId]) {
        self.unreported.push(Action::Retokenize { stem, branch: branch.to_vec() });
        self.context.truncate(stem);
        self.context.extend(branch);
        self.sampler.set_prompt(self.context.tokens().iter(), self.config.vocab.size());
    }

    /// Plans the next decode step, unless one is under way. Forced text that needs no query is written at once. It may
    /// have a draft if `steps_per_wait` says what that must beat.
    pub fn prepare(&mut self, steps_per_wait: Option<f32>) -> Result<()> {
        while self.ended.is_none() {
            // Sampled text follows a draft too seldom to pay for it.
            self.draft = match steps_per_wait.filter(|_| self.sampler.is_greedy()) {
                Some(steps) => self.drafter.draft(self.context.tokens(), &self.config.capacity, steps),
                None => Draft::default(),
            };
            if self.step.is_some() {
                break;
            }
            let step = match &self.suffix_check {
                Some(check) => DecodeStep { positions: Vec::new(), query_set: check.query_set() },
                None => self.plan_step()?,
            };
            self.run_ahead.check(step.sole_sample());
            if step.query_set.is_answered() {
                self.verify(step)?;
            } else {
                self.step = Some(step);
            }
        }
        Ok(())
    }

    /// The queries that the sequence would like to have in the next batch.
    pub fn queries_wanted(&self) -> usize {
        self.step.as_ref().map_or(0, |step| step.query_set.unanswered().len())
    }

    /// Whether the next decode step has been planned.
    pub fn has_step(&self) -> bool {
        self.step.is_some()
    }

    /// Whether the next step may have to wait for a result, or be discarded.
    pub fn needs_quick_results(&self) -> bool {
        self.has_steps_left() && (!self.run_ahead.is_certain() || self.draft.beats_running_ahead)
    }

    /// Promises the decode step room for its window, and says whether it fits.
    pub fn reserve_window(&mut self, builder: &mut BatchBuilder) -> bool {
        self.step.as_ref().is_none_or(|step| builder.reserve_window(&mut self.context, &step.query_set))
    }

    /// Adds the decode step to a batch, or if that is in flight, a step that runs ahead of it.
    pub fn schedule(&mut self, builder: &mut BatchBuilder) -> Option<ScheduledItem> {
        let step = self.step.as_mut()?;
        let item = if step.query_set.in_flight {
            self.schedule_ahead(builder)
        } else {
            let keeps_sample = step.sole_sample().is_some();
            builder.add(&mut self.context, &mut step.query_set, keeps_sample)
        };
        match (&item, &self.step) {
            (Some(item), _) => self.run_ahead.steps.extend(item.step),
            (None, Some(step)) if step.query_set.in_flight => builder.hold(&mut self.context, &step.query_set),
            (None, _) => {}
        }
        item
    }

    /// Whether the sequence wants an item's results. It does not if it has discarded that step.
    pub fn awaits(&self, item: &ScheduledItem) -> bool {
        item.step.is_none() || item.step.as_ref() == self.run_ahead.steps.front()
    }

    /// Takes results, and writes the step's tokens once it has them all.
    pub fn receive(&mut self, results: Vec<QueryResult>) -> Result<()> {
        let Some(mut step) = self.step.take() else { return Ok(()) };
        step.query_set.receive(results);
        if !step.query_set.is_answered() {
            self.step = Some(step);
            return Ok(());
        }
        let device_token = step.query_set.results.first().and_then(QueryResult::sampled_token);
        let could_plan = self.filter.has_work_left();
        self.verify(step)?;

        self.run_ahead.steps.pop_front();
        if self.ended.is_some() || self.context.tokens().last().copied() != device_token || !could_plan {
            self.run_ahead.steps.clear();
        }
        if !self.run_ahead.steps.is_empty() {
            // Planning the next step shows whether the one in flight guessed it rightly.
            self.prepare(None)?;
        }
        if let Some(step) = &mut self.step {
            step.query_set.in_flight = !self.run_ahead.steps.is_empty();
        }
        Ok(())
    }

    /// Forgets what is in flight, so that it is scheduled again.
    pub fn reschedule(&mut self) {
        self.run_ahead.steps.clear();
        if let Some(step) = &mut self.step {
            step.query_set.in_flight = false;
        }
    }

    /// Whether a token may follow `length` others. Under `on_length: "close"` it must leave room for a valid ending, and
    /// the first that does not is replaced by that ending.
    pub fn admit_or_close(&mut self, decision: &Decision, bytes: &[u8], length: usize) -> Result<bool> {
        let room = self.config.room(length, self.generated).saturating_sub(1);
        if !self.config.closes_on_length || self.filter.admits(decision, bytes, room)? {
            return Ok(true);
        }
        self.start_closing().map(|()| false)
    }

    fn start_closing(&mut self) -> Result<()> {
        self.unreported.push(Action::Close);
        self.filter.start_closing()?;
        self.end_if_due()
    }

    /// Adds a token, of which `bytes` are new.
    pub fn write(&mut self, decision: Decision, bytes: &[u8]) -> Result<()> {
        self.unreported.push(Action::Write { decision: decision.clone(), bytes: bytes.to_vec() });
        let Decision { token, mut logprobs, declines_call, overruled } = decision;
        if declines_call {
            self.filter.drop_calls();
        }
        if let Some(overruled) = overruled.filter(|_| self.overrulings.len() < MAX_REPORTED) {
            self.overrulings.extend(self.filter.report(bytes, &overruled));
        }
        if self.config.logs_every_token {
            self.own_logprobs.extend(logprobs.take());
        }
        self.generated += 1;
        if let Some(cause) = self.config.ended_by(token) {
            self.end(cause);
            return Ok(());
        }
        self.context.extend(&[token]);
        self.sampler.accept(token);

        // The splitter and the grammar see nothing past a stop string.
        let stop = self.reply.find_stop(bytes, |count| self.filter.standing_after(&bytes[..count]))?;
        let spans = self.filter.push(&bytes[..stop.kept])?;
        self.reply.push(bytes, stop, spans, logprobs);
        if stop.is_found {
            self.end(StopCause::Stop);
            return Ok(());
        }
        match self.reply.suffix.as_ref().and_then(|search| Some((search.found()?, &search.suffix))) {
            Some((SuffixMatch::Certain, _)) => {
                self.end(StopCause::Eos);
                return Ok(());
            }
            Some((SuffixMatch::Doubtful(overrun), suffix)) => {
                self.suffix_check = Some(SuffixCheck::new(&self.config, self.context.tokens(), overrun, suffix));
            }
            None => self.suffix_check = None,
        }
        self.end_if_due()
    }

    /// Does again what an earlier engine did, and gives the delta that it made.
    pub fn replay(&mut self, actions: Vec<Action>) -> Result<Option<Delta>> {
        let vocab_size = self.config.vocab.size();
        let is_known = |&token: &TokenId| (token as usize) < vocab_size;
        for action in actions {
            match action {
                Action::Retokenize { stem, branch } if stem <= self.context.len() && branch.iter().all(is_known) => {
                    self.retokenize(stem, &branch);
                }
                Action::Write { decision, bytes } if is_known(&decision.token) => self.write(decision, &bytes)?,
                Action::Close => self.start_closing()?,
                Action::ReachSuffix => self.reach_suffix(),
                Action::Retokenize { .. } | Action::Write { .. } => {
                    let message = "The model's files changed while it was writing this reply. Send the request again.";
                    return Err(Error::new(Code::InvalidModel, message));
                }
            }
        }
        self.unreported.clear();
        Ok(self.take_delta())
    }

    /// What the sequence has added since the last call, if anything.
    pub fn take_delta(&mut self) -> Option<Delta> {
        let mut delta = self.reply.take_delta().unwrap_or_default();
        delta.logprobs.append(&mut self.own_logprobs);
        (delta != Delta::default()).then_some(delta)
    }

    /// Plans the next positions: the forced ones, and then the draft's for as long as the filter lets them through.
    fn plan_step(&mut self) -> Result<DecodeStep> {
        let (config, length) = (&*self.config, self.context.len());
        let kept_depth = KEPT_OF_REPLY.saturating_sub(self.generated);
        let mut step = DecodeStep { query_set: QuerySet::new(length, kept_depth), positions: Vec::new() };
        let mut forced = self.filter.forced()?.into_iter();
        let mut branch = Vec::new();
        // The sequence's own filter and sampler only move with tokens that are verified.
        let mut ahead: Option<(TokenFilter, Sampler)> = None;
        loop {
            let (filter, sampler) = match &mut ahead {
                Some((filter, sampler)) => (filter, &*sampler),
                None => (&mut self.filter, &self.sampler),
            };
            let place = self.generated + branch.len();
            let position = match forced.next().filter(|_| branch.len() < MAX_FORCED) {
                // The model is asked about a token that ends a number, since it may have wanted more digits.
                Some(token) if !(branch.is_empty() && filter.is_in_number()) => Position::Forced(token),
                _ if filter.may_call_or_answer() => Position::call_or_answer(filter, sampler, config, place)?,
                expected => {
                    let mask = filter.mask()?;
                    let could_run_ahead = || branch.is_empty() && self.run_ahead.is_steady_under(&mask);
                    let drafted = self.draft.tokens.strip_prefix(&branch[..]).and_then(|rest| rest.first().copied());
                    let draft = expected.or(drafted.filter(|_| self.draft.beats_running_ahead || !could_run_ahead()));
                    // Each token of a draft needs a mask of its own, which is work.
                    let is_tried = |&token: &TokenId| mask.as_ref().is_none_or(|mask| mask.allows(token));
                    let draft = draft.filter(is_tried).filter(|_| filter.has_work_left());
                    Position::Sampled { params: sampler.params(place, mask), draft }
                }
            };
            for kind in position.queries(config) {
                step.query_set.push(&branch, kind);
            }
            let assumed = position.assumed();
            step.positions.push(position);

            let Some(token) = assumed.filter(|&token| config.ended_by(token).is_none()) else { return Ok(step) };
            branch.push(token);
            let (filter, sampler) = ahead.get_or_insert_with(|| (self.filter.clone(), self.sampler.clone()));
            sampler.accept(token);
            filter.push(config.vocab.bytes(token))?;
            let limit = config.limit_reached(length + branch.len(), self.generated + branch.len());
            if filter.is_finished()? || limit.is_some() {
                return Ok(step);
            }
            if forced.len() == 0 && filter.has_work_left() {
                forced = filter.forced()?.into_iter();
            }
        }
    }

    /// Writes the tokens of an answered step, up to the first that is not the one that it assumed.
    fn verify(&mut self, step: DecodeStep) -> Result<()> {
        if let Some(check) = &mut self.suffix_check {
            match check.receive(step.query_set.results)? {
                Some(true) => self.reach_suffix(),
                Some(false) => self.suffix_check = None,
                None => {}
            }
            return Ok(());
        }
        let config = Rc::clone(&self.config);
        let mut results = step.query_set.results.into_iter();
        for position in step.positions {
            let decision = position.decide(&config, &mut results)?;
            let token = decision.token;
            if !self.admit_or_close(&decision, config.vocab.bytes(token), self.context.len())? {
                break;
            }
            self.write(decision, config.vocab.bytes(token))?;
            if self.ended.is_some() || position.assumed() != Some(token) {
                break;
            }
        }
        Ok(())
    }

    fn schedule_ahead(&mut self, builder: &mut BatchBuilder) -> Option<ScheduledItem> {
        // A draft has to wait for the steps in flight.
        if !self.run_ahead.may_go_on() || !self.has_steps_left() || self.draft.beats_running_ahead {
            return None;
        }
        let RunAhead { steps, mask, .. } = &self.run_ahead;
        let position = self.generated + steps.len();
        let uncounted = steps.iter().map(|step| step.sampled).filter(|_| self.sampler.has_penalties()).collect();
        let params = SamplingParams { uncounted, ..self.sampler.params(position, mask.clone()) };
        let queries = Position::Sampled { params, draft: None }.queries(&self.config);
        builder.add_ahead(&mut self.context, steps, queries, position < KEPT_OF_REPLY)
    }

    /// Whether the sequence may still be writing after its steps in flight.
    fn has_steps_left(&self) -> bool {
        let in_flight = self.run_ahead.steps.len();
        self.config.limit_reached(self.context.len() + in_flight, self.generated + in_flight).is_none()
    }

    fn check_room_to_close(&self) -> Result<()> {
        let needed = if self.config.closes_on_length { self.filter.closing_tokens()?.len() } else { 0 };
        let room = self.config.room(self.context.len(), 0);
        if needed <= room {
            return Ok(());
        }
        let message = format!(
            "With `on_length: \"close\"`, the shortest valid reply takes {needed} tokens, but `max_tokens` and the \
             context leave room for {room}. Allow more."
        );
        Err(Error::new(Code::InvalidRequest, message).at("max_tokens"))
    }

    /// Ends an infill, since the model has confirmed that its suffix begins here.
    fn reach_suffix(&mut self) {
        self.unreported.push(Action::ReachSuffix);
        self.reply.suffix.iter_mut().for_each(SuffixSearch::confirm);
        self.end(StopCause::Eos);
    }

    fn end_if_due(&mut self) -> Result<()> {
        let cause = if self.filter.is_closing() { StopCause::MaxTokens } else { StopCause::Eos };
        let complete = self.filter.is_finished()?.then_some(cause);
        if let Some(cause) = complete.or(self.config.limit_reached(self.context.len(), self.generated)) {
            self.end(cause);
        }
        Ok(())
    }

    fn end(&mut self, cause: StopCause) {
        self.reply.finish(cause, self.filter.finish());
        self.ended = Some(cause);
    }
}

impl DecodeStep {
    /// The params of a step that is one sample and nothing else. Its query is the first.
    fn sole_sample(&self) -> Option<&SamplingParams> {
        match &self.positions[..] {
            [Position::Sampled { params, .. }] => Some(params),
            _ => None,
        }
    }
}

impl Position {
    /// The position with this index in a reply that may still become a call or an answer.
    fn call_or_answer(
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
    fn assumed(&self) -> Option<TokenId> {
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
                config.has_constraint || !allows_most(mask)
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

/// Running ahead: a sequence's next step starts from the token that the device sampled, before the engine has read it.
///
/// The device can sample, since the random number is known beforehand, and it counts its own tokens in the penalties.
/// It cannot follow a constraint, so those steps guess that the mask stays as it is, which it does inside free text.
/// The sequence checks each step when its result arrives, and discards the steps after a wrong token or a wrong mask.
struct RunAhead {
    /// The steps in flight, oldest first.
    steps: VecDeque<StepInFlight>,
    /// The mask of the newest step that the engine planned. The steps after it guess the same.
    mask: Option<Rc<TokenMask>>,
    /// Whether that mask is likely to hold for another token.
    is_steady: bool,
    /// How many steps may be in flight on a guess. It grows while masks hold, and halves when one does not.
    guesses: usize,
}

impl RunAhead {
    /// Whether further steps are as safe as the last one that was planned.
    fn is_certain(&self) -> bool {
        self.is_steady && self.mask.is_none()
    }

    /// Whether another step is worth starting on those in flight.
    fn may_go_on(&self) -> bool {
        !self.steps.is_empty() && (self.is_certain() || (self.is_steady && self.steps.len() <= self.guesses))
    }

    /// Whether the mask of the next step is likely to hold for the one after it.
    fn is_steady_under(&self, mask: &Option<Rc<TokenMask>>) -> bool {
        *mask == self.mask || mask.as_deref().is_none_or(allows_most)
    }

    /// Learns of a step that the engine has planned, with its params if it is one sample. The steps in flight are
    /// discarded unless the first of them is that step.
    fn check(&mut self, sole_sample: Option<&SamplingParams>) {
        let mask = sole_sample.and_then(|params| params.mask.clone());
        let has_held = sole_sample.is_some() && mask == self.mask;
        if self.is_steady && self.mask.is_some() {
            self.guesses = if has_held { (self.guesses + 1).min(MAX_GUESSES) } else { self.guesses / 2 };
        }
        if !has_held {
            self.steps.clear();
        }
        self.is_steady = sole_sample.is_some() && self.is_steady_under(&mask);
        self.mask = mask;
    }
}

/// A mask that allows most tokens is that of free text, and most of its tokens lead back to it.
fn allows_most(mask: &TokenMask) -> bool {
    mask.0.iter().map(|word| word.count_ones() as usize).sum::<usize>() > mask.0.len() * 16
}
