//! A request from its start to its last event.

use std::rc::Rc;

use web_time::Instant;

use super::generation_config::GenerationConfig;
use super::healing::TokenHealing;
use super::healing::Tokenizations;
use super::query_set::QuerySet;
use super::scoring::Scoring;
use super::sequence::Sequence;
use super::token_filter::TokenFilter;
use super::{Event, ModelInfo};
use crate::backend::{Capacity, QueryResult};
use crate::constraint::{Compiler, Matcher};
use crate::output::{Details, StopCause, Summary};
use crate::prompt::{Prompt, Thinking};
use crate::reply::{Reply, Splitter};
use crate::request::{Request, Scope};
use crate::{Error, Result};

/// Who a query set belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The request as a whole: its boundary or its candidates.
    Job,
    Sequence(usize),
}

/// What a request has to do before its choices, if it has any, go their own ways.
enum Prelude {
    TokenHealing(Box<TokenHealing>),
    Scoring(Scoring),
}

/// A request in the step loop.
pub struct Job {
    pub id: u32,
    pub paused: bool,
    pub choices: Vec<Sequence>,
    config: Rc<GenerationConfig>,
    prelude: Option<Prelude>,
    /// The event that ends the request, if it is not a summary.
    outcome: Option<Event>,
    tally: Tally,
}

/// The counts of the summary.
struct Tally {
    prompt_tokens: usize,
    cached_tokens: Option<usize>,
    dropped_messages: usize,
    constraint_scope: Option<Scope>,
    forward_passes: usize,
    started: Instant,
    first_token: Option<Instant>,
}

/// What a job is made with.
pub struct Setting<'a> {
    pub model_info: &'a ModelInfo,
    pub compiler: &'a mut Compiler,
    pub capacity: Capacity,
    pub started: Instant,
    pub entropy: u64,
}

impl Job {
    pub fn new(id: u32, request: &Request, prompt: &Prompt, setting: Setting) -> Result<Self> {
        let Setting { model_info, compiler, capacity, started, entropy } = setting;
        let config = Rc::new(GenerationConfig::new(model_info, capacity, request, prompt.tokens.len(), entropy)?);
        let tally = Tally {
            prompt_tokens: prompt.tokens.len(),
            cached_tokens: None,
            dropped_messages: prompt.dropped_messages,
            constraint_scope: None,
            forward_passes: 0,
            started,
            first_token: None,
        };
        let mut job = Self { id, paused: false, choices: Vec::new(), config, prelude: None, outcome: None, tally };
        if request.candidates.is_empty() {
            job.start_choices(model_info, request, prompt, compiler.matcher(request, prompt)?)?;
        } else {
            job.prelude = Some(Prelude::Scoring(Scoring::new(model_info, request, prompt)?));
        }
        Ok(job)
    }

    fn start_choices(
        &mut self,
        model_info: &ModelInfo,
        request: &Request,
        prompt: &Prompt,
        matcher: Option<Matcher>,
    ) -> Result<()> {
        self.tally.constraint_scope = matcher.as_ref().and_then(Matcher::scope);
        let splitter = |all_answer: bool| {
            let thinking = match prompt.thinking {
                Thinking::MayClose if all_answer => Thinking::Off,
                // With no budget to think in, a constraint holds from the first token.
                Thinking::MayOpen if request.constraint.is_some() && request.thinking_budget == Some(0) => {
                    Thinking::Off
                }
                thinking => thinking,
            };
            Splitter::new(thinking, &prompt.text.text)
        };
        // The matcher cannot wait to see whether a closing tag comes. The reply can, unless its text is known to be content.
        let filter = TokenFilter::new(Rc::clone(&model_info.vocab), splitter(true), matcher, request.thinking_budget);
        let splitter = splitter(request.constraint.is_some() || prompt.raw_lead.is_some());

        let stops: Rc<[String]> = request.stop.as_slice().into();
        for index in 0..request.choices {
            let reply = Reply::new(request, prompt, Rc::clone(&stops), splitter.clone());
            self.choices.push(Sequence::new(Rc::clone(&self.config), index, &prompt.tokens, filter.clone(), reply)?);
        }

        let healing = request.token_healing && !filter.is_over_budget() && self.live_choices().next().is_some();
        let tokenizations =
            Tokenizations::new(&model_info.vocab, prompt, healing, usize::MAX, model_info.context_length);
        if !tokenizations.alternatives.is_empty() {
            self.prelude =
                Some(Prelude::TokenHealing(Box::new(TokenHealing::new(tokenizations, filter, &self.config))));
        }
        Ok(())
    }

    /// The choices that are still writing, with their indices.
    pub fn live_choices(&self) -> impl Iterator<Item = (usize, &Sequence)> {
        self.choices.iter().enumerate().filter(|(_, choice)| choice.ended.is_none())
    }

    /// Whether the prompt has run, and tokens are coming.
    pub fn is_decoding(&self) -> bool {
        self.tally.first_token.is_some()
    }

    /// Makes ready the query sets for the next step.
    pub fn prepare(&mut self, may_draft: bool) -> &Self {
        self.attempt(|job| match job.prelude {
            Some(_) => job.receive_prelude(Vec::new()),
            None => job.choices.iter_mut().try_for_each(|choice| choice.prepare(may_draft)),
        });
        self
    }

    /// What the request is waiting to know.
    pub fn query_sets(&self) -> Vec<(Owner, &QuerySet)> {
        match &self.prelude {
            _ if self.outcome.is_some() => Vec::new(),
            Some(Prelude::TokenHealing(healing_step)) => vec![(Owner::Job, &healing_step.query_set)],
            Some(Prelude::Scoring(scoring)) => vec![(Owner::Job, &scoring.query_set)],
            None => {
                self.live_choices().filter_map(|(i, choice)| Some((Owner::Sequence(i), choice.query_set()?))).collect()
            }
        }
    }

    /// Counts a step that the request took part in, in which it ran nothing before position `first_run`.
    pub fn count_pass(&mut self, first_run: Option<usize>) {
        let writing = self.is_decoding();
        let tally = &mut self.tally;
        tally.forward_passes += 1;
        if !writing {
            let cached = tally.cached_tokens.unwrap_or(tally.prompt_tokens);
            tally.cached_tokens = Some(first_run.map_or(cached, |first| first.min(cached)));
        }
    }

    /// Takes the answers to the next queries of a query set.
    pub fn receive(&mut self, owner: Owner, answers: Vec<QueryResult>) {
        self.attempt(|job| match owner {
            Owner::Job => job.receive_prelude(answers),
            Owner::Sequence(index) => {
                // A step that ran ahead of its result had no decode step yet.
                job.choices[index].prepare(false)?;
                job.choices[index].receive(answers)
            }
        });
    }

    /// Ends the request with an error.
    pub fn fail(&mut self, error: Error) {
        self.outcome.get_or_insert(Event::Failed(error));
    }

    /// Adds the events since the last call, and returns whether the request is over.
    pub fn report(&mut self, events: &mut Vec<(u32, Event)>) -> bool {
        for (index, choice) in self.choices.iter_mut().enumerate() {
            events.extend(choice.reply.take_delta().map(|delta| (self.id, Event::Delta { choice: index, delta })));
        }
        let written = self.prelude.is_none() && self.live_choices().next().is_none();
        let last = self.outcome.take().or_else(|| written.then(|| Event::Done(self.summary())));
        last.map(|last| events.push((self.id, last))).is_some()
    }

    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) {
        if self.outcome.is_none() {
            work(self).unwrap_or_else(|error| self.fail(error));
        }
        if self.choices.iter().any(|choice| choice.generated > 0) {
            self.tally.first_token.get_or_insert_with(Instant::now);
        }
    }

    fn receive_prelude(&mut self, answers: Vec<QueryResult>) -> Result<()> {
        let answered = |prelude: &mut Prelude| {
            let query_set = match prelude {
                Prelude::TokenHealing(healing_step) => &mut healing_step.query_set,
                Prelude::Scoring(scoring) => &mut scoring.query_set,
            };
            query_set.answers.extend(answers);
            query_set.unanswered().is_empty()
        };
        match self.prelude.take_if(answered) {
            Some(Prelude::TokenHealing(healing_step)) => healing_step.draw(&self.config, &mut self.choices)?,
            Some(Prelude::Scoring(scoring)) => self.outcome = Some(Event::Scores(scoring.scores()?)),
            None => {}
        }
        Ok(())
    }

    fn summary(&self) -> Summary {
        let tally = &self.tally;
        let now = Instant::now();
        let first_token = tally.first_token.unwrap_or(now);
        let milliseconds = |from: Instant, to: Instant| to.duration_since(from).as_micros() as f64 / 1e3;
        Summary {
            prompt_tokens: tally.prompt_tokens,
            cached_tokens: tally.cached_tokens.unwrap_or(0),
            completion_tokens: self.choices.iter().map(|choice| choice.generated).sum(),
            reasoning_tokens: self.choices.iter().map(|choice| choice.reply.reasoning_tokens()).sum(),
            details: Details {
                stop_cause: self.choices.first().and_then(|choice| choice.ended).unwrap_or(StopCause::Eos),
                stop_string: self.choices.first().and_then(|choice| choice.reply.stop_string.clone()),
                dropped_messages: tally.dropped_messages,
                constraint_scope: tally.constraint_scope,
                forward_passes: tally.forward_passes,
                prefill_ms: milliseconds(tally.started, first_token),
                decode_ms: milliseconds(first_token, now),
            },
        }
    }
}
