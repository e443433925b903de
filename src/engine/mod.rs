//! The step loop that all requests share.
//!
//! The engine never waits. Its owner calls [`Engine::submit`], awaits the result, and hands it to
//! [`Engine::complete`]; in between, requests may start and stop.

mod boundary;
mod cache;
mod choice;
mod draft;
mod gate;
mod job;
mod opening;
mod pipeline;
mod planner;
mod profile;
mod round;
mod rules;
mod scheduler;
mod scoring;
mod shelves;
mod survey;
mod weighing;

use std::rc::Rc;

use cache::Cache;
use chrono::NaiveDateTime;
use job::{Asker, Job, Setting};
use pipeline::Pipeline;
use planner::Planner;
pub use profile::{Profile, cache_slots};
use scheduler::Claim;
use web_time::Instant;

use crate::api::{Code, Delta, Error, Request, Result, Score, Summary};
use crate::backend::{Answer, Backend, Pending};
use crate::constraint::Compiler;
use crate::prompt::Prompt;

/// Requests that may be running or waiting at once. Streams that nobody reads do not count.
pub const MOST_REQUESTS: usize = 256;

/// Something that a request has produced. Any kind but a delta is its last.
#[derive(Debug)]
pub enum Event {
    /// More of a reply.
    Delta {
        /// Which choice.
        choice: usize,
        /// What it added.
        delta: Delta,
    },
    /// All choices have ended.
    Done(Summary),
    /// The result of `chat.score`.
    Scores(Vec<Score>),
    /// The request cannot go on.
    Failed(Error),
}

/// A model that serves requests.
pub struct Engine {
    profile: Profile,
    backend: Box<dyn Backend>,
    compiler: Compiler,
    cache: Cache,
    /// Oldest first.
    jobs: Vec<Job>,
    pipeline: Pipeline,
}

impl Engine {
    /// Serves a model on the backend that holds its weights.
    pub fn new(profile: Profile, backend: Box<dyn Backend>) -> Self {
        let capacity = backend.capacity();
        Self {
            compiler: Compiler::new(Rc::clone(&profile.vocab)),
            cache: Cache::new(capacity.slots),
            jobs: Vec::new(),
            pipeline: Pipeline::new(capacity.in_flight),
            profile,
            backend,
        }
    }

    /// The prompt of a request.
    pub fn render(&self, request: &Request, now: NaiveDateTime) -> Result<Prompt> {
        self.profile.prompter.prepare(request, &self.profile.vocab, self.profile.context_length, now)
    }

    /// Takes on a request under an id that has not been used, or refuses it. `entropy` seeds one that has no seed.
    pub fn start(&mut self, id: u32, request: Request, now: NaiveDateTime, entropy: u64) -> Result<()> {
        if self.jobs.iter().filter(|job| !job.paused).count() >= MOST_REQUESTS {
            let message =
                format!("{MOST_REQUESTS} requests are already running or queued. Retry when some have finished.");
            return Err(Error::new(Code::QueueFull, message));
        }
        let started = Instant::now();
        let prompt = self.render(&request, now)?;
        let capacity = self.backend.capacity();
        let setting = Setting { profile: &self.profile, compiler: &mut self.compiler, capacity, started, entropy };
        self.jobs.push(Job::new(id, &request, &prompt, setting)?);
        Ok(())
    }

    /// Drops a request. What has run stays cached.
    pub fn abort(&mut self, id: u32) {
        self.jobs.retain(|job| job.id != id);
    }

    /// Leaves a request out of the steps, or takes it in again.
    pub fn set_paused(&mut self, id: u32, paused: bool) {
        self.jobs.iter_mut().filter(|job| job.id == id).for_each(|job| job.paused = paused);
    }

    /// Submits what can run, and returns the result to await next. `None` means that there is nothing to do.
    pub fn submit(&mut self) -> Option<Pending> {
        while self.pipeline.has_room() {
            let mut planner = Planner::new(&mut self.cache, self.backend.capacity());
            let claims = match self.pipeline.claims.is_empty() {
                true => scheduler::plan(&mut self.jobs, &mut planner),
                false => scheduler::plan_ahead(&self.jobs, &self.pipeline.claims, &mut planner),
            };
            if claims.is_empty() {
                break;
            }
            self.pipeline.push(claims, self.backend.submit(planner.finish()));
        }
        self.pipeline.oldest_result()
    }

    /// Takes the result that [`Engine::submit`] last returned.
    pub fn complete(&mut self, result: Result<Vec<Answer>>) {
        let claims = self.pipeline.pop();
        match result {
            Ok(answers) => self.deliver(claims, answers),
            Err(_) if claims.is_empty() => {}
            Err(error) => self.fail_all(&error),
        }
    }

    /// What the requests have produced since the last call, with their ids.
    pub fn take_events(&mut self) -> Vec<(u32, Event)> {
        let mut events = Vec::new();
        self.jobs.retain_mut(|job| !job.report(&mut events));
        events
    }

    fn deliver(&mut self, claims: Vec<Claim>, answers: Vec<Answer>) {
        let mut answers = answers.into_iter();
        for claims in claims.chunk_by(|a, b| a.job == b.job) {
            let mut job = self.jobs.iter_mut().find(|job| job.id == claims[0].job);
            if let Some(job) = &mut job {
                job.count_pass(claims.iter().filter_map(|claim| claim.placed.first_run).min());
            }
            for Claim { asker, placed, .. } in claims {
                let own = answers.by_ref().take(placed.queries.len()).collect();
                let choice = match (&job, asker) {
                    (Some(job), Asker::Choice(index)) => {
                        Some(&job.choices[*index]).filter(|choice| choice.ended.is_none())
                    }
                    _ => None,
                };
                match (placed.loose, choice) {
                    (Some(slot), Some(choice)) => self.cache.adopt(slot, &choice.tokens),
                    (Some(slot), None) => self.cache.release(slot),
                    (None, _) => {}
                }
                if let Some(job) = &mut job {
                    job.receive(*asker, own);
                }
            }
        }
    }

    /// The cache counts a token as run from when it is submitted, so after a failure none of it can be trusted.
    fn fail_all(&mut self, error: &Error) {
        self.jobs.iter_mut().for_each(|job| job.fail(error.clone()));
        self.pipeline.claims.iter_mut().for_each(Vec::clear);
        self.cache = Cache::new(self.backend.capacity().slots);
    }
}
