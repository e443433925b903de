//! A request from its start to its last event.

use std::rc::Rc;

use web_time::Instant;

use super::boundary::Boundary;
use super::choice::Choice;
use super::gate::Gate;
use super::opening::Opening;
use super::rules::Rules;
use super::scoring::Scoring;
use super::survey::Survey;
use super::{Event, Profile};
use crate::api::{Details, Error, Request, Result, Scope, StopCause, Summary};
use crate::backend::{Answer, Capacity};
use crate::constraint::{Compiler, Matcher};
use crate::prompt::{Prompt, Thinking};
use crate::reply::{Reply, Splitter};

/// Who a survey belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asker {
    /// The request as a whole: its boundary or its candidates.
    Job,
    Choice(usize),
}

/// What a request has to do before its choices, if it has any, go their own ways.
enum Prelude {
    Opening(Box<Opening>),
    Scoring(Scoring),
}

/// A request in the step loop.
pub struct Job {
    pub id: u32,
    pub paused: bool,
    pub choices: Vec<Choice>,
    rules: Rc<Rules>,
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
    pub profile: &'a Profile,
    pub compiler: &'a mut Compiler,
    pub capacity: Capacity,
    pub started: Instant,
    pub entropy: u64,
}

impl Job {
    pub fn new(id: u32, request: &Request, prompt: &Prompt, setting: Setting) -> Result<Self> {
        let Setting { profile, compiler, capacity, started, entropy } = setting;
        let rules = Rc::new(Rules::new(profile, capacity, request, prompt.tokens.len(), entropy)?);
        let tally = Tally {
            prompt_tokens: prompt.tokens.len(),
            cached_tokens: None,
            dropped_messages: prompt.dropped_messages,
            constraint_scope: None,
            forward_passes: 0,
            started,
            first_token: None,
        };
        let mut job = Self { id, paused: false, choices: Vec::new(), rules, prelude: None, outcome: None, tally };
        if request.candidates.is_empty() {
            job.start_choices(profile, request, prompt, compiler.matcher(request, prompt)?)?;
        } else {
            job.prelude = Some(Prelude::Scoring(Scoring::new(profile, request, prompt)?));
        }
        Ok(job)
    }

    fn start_choices(
        &mut self,
        profile: &Profile,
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
        let gate = Gate::new(Rc::clone(&profile.vocab), splitter(true), matcher, request.thinking_budget);
        let splitter = splitter(request.constraint.is_some() || prompt.raw_lead.is_some());

        let stops: Rc<[String]> = request.stop.as_slice().into();
        for index in 0..request.choices {
            let reply = Reply::new(request, prompt, Rc::clone(&stops), splitter.clone());
            self.choices.push(Choice::new(Rc::clone(&self.rules), index, &prompt.tokens, gate.clone(), reply)?);
        }

        let healing = request.token_healing && !gate.is_over_budget() && self.live_choices().next().is_some();
        let boundary = Boundary::new(&profile.vocab, prompt, healing, usize::MAX, profile.context_length);
        if !boundary.cuts.is_empty() {
            self.prelude = Some(Prelude::Opening(Box::new(Opening::new(boundary, gate, &self.rules))));
        }
        Ok(())
    }

    /// The choices that are still writing, with their indices.
    pub fn live_choices(&self) -> impl Iterator<Item = (usize, &Choice)> {
        self.choices.iter().enumerate().filter(|(_, choice)| choice.ended.is_none())
    }

    /// Whether the prompt has run, and tokens are coming.
    pub fn is_writing(&self) -> bool {
        self.tally.first_token.is_some()
    }

    /// Makes ready the surveys for the next step.
    pub fn prepare(&mut self, may_draft: bool) -> &Self {
        self.attempt(|job| match job.prelude {
            Some(_) => job.receive_prelude(Vec::new()),
            None => job.choices.iter_mut().try_for_each(|choice| choice.prepare(may_draft)),
        });
        self
    }

    /// What the request is waiting to know.
    pub fn surveys(&self) -> Vec<(Asker, &Survey)> {
        match &self.prelude {
            _ if self.outcome.is_some() => Vec::new(),
            Some(Prelude::Opening(opening)) => vec![(Asker::Job, &opening.survey)],
            Some(Prelude::Scoring(scoring)) => vec![(Asker::Job, &scoring.survey)],
            None => self.live_choices().filter_map(|(i, choice)| Some((Asker::Choice(i), choice.survey()?))).collect(),
        }
    }

    /// Counts a step that the request took part in, in which it ran nothing before position `first_run`.
    pub fn count_pass(&mut self, first_run: Option<usize>) {
        let writing = self.is_writing();
        let tally = &mut self.tally;
        tally.forward_passes += 1;
        if !writing {
            let cached = tally.cached_tokens.unwrap_or(tally.prompt_tokens);
            tally.cached_tokens = Some(first_run.map_or(cached, |first| first.min(cached)));
        }
    }

    /// Takes the answers to the next questions of a survey.
    pub fn receive(&mut self, asker: Asker, answers: Vec<Answer>) {
        self.attempt(|job| match asker {
            Asker::Job => job.receive_prelude(answers),
            Asker::Choice(index) => {
                // A step that ran ahead of its result had no round yet.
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

    fn receive_prelude(&mut self, answers: Vec<Answer>) -> Result<()> {
        let answered = |prelude: &mut Prelude| {
            let survey = match prelude {
                Prelude::Opening(opening) => &mut opening.survey,
                Prelude::Scoring(scoring) => &mut scoring.survey,
            };
            survey.answers.extend(answers);
            survey.unanswered().is_empty()
        };
        match self.prelude.take_if(answered) {
            Some(Prelude::Opening(opening)) => opening.draw(&self.rules, &mut self.choices)?,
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
                dropped_messages: tally.dropped_messages,
                constraint_scope: tally.constraint_scope,
                forward_passes: tally.forward_passes,
                prefill_ms: milliseconds(tally.started, first_token),
                decode_ms: milliseconds(first_token, now),
            },
        }
    }
}
