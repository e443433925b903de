//! The step loop that all requests share.
//!
//! The engine never waits. Its owner calls [`Engine::submit`], awaits the result, and hands it to
//! [`Engine::complete`]; in between, requests may start and stop.

mod batch_builder;
mod branch_logprobs;
mod decode_step;
mod generation_config;
mod healing;
mod job;
mod logits_cache;
mod model_info;
mod pipeline;
mod prefix_cache;
mod query_set;
mod scheduler;
mod scoring;
mod sequence;
mod speculative;
mod token_filter;

use std::rc::Rc;

use batch_builder::BatchBuilder;
use chrono::NaiveDateTime;
use job::{Job, Owner, Setting};
pub use model_info::{ModelInfo, cache_slots};
use pipeline::Pipeline;
use prefix_cache::PrefixCache;
use scheduler::ScheduledItem;
use web_time::Instant;

use crate::backend::{Backend, Pending, QueryResult};
use crate::constraint::Compiler;
use crate::output::{Delta, Score, Summary};
use crate::prompt::Prompt;
use crate::request::Request;
use crate::{Code, Error, Result};

/// Requests that may be running or waiting at once. Streams that nobody reads do not count.
pub const MOST_REQUESTS: usize = 256;

/// Something that a request has produced. Any kind but a delta is its last.
#[derive(Clone, Debug)]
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
    model_info: ModelInfo,
    backend: Box<dyn Backend>,
    compiler: Compiler,
    cache: PrefixCache,
    /// Oldest first.
    jobs: Vec<Job>,
    pipeline: Pipeline,
}

impl Engine {
    /// Serves a model on the backend that holds its weights.
    pub fn new(model_info: ModelInfo, backend: Box<dyn Backend>) -> Self {
        let capacity = backend.capacity();
        Self {
            compiler: Compiler::new(Rc::clone(&model_info.vocab)),
            cache: PrefixCache::new(capacity.slots),
            jobs: Vec::new(),
            pipeline: Pipeline::new(capacity.in_flight),
            model_info,
            backend,
        }
    }

    /// The model that is served.
    pub fn model_info(&self) -> &ModelInfo {
        &self.model_info
    }

    /// How many requests are running, and how many wait for their turn or for their reader.
    pub fn queue(&self) -> (usize, usize) {
        let running = self.jobs.iter().filter(|job| !job.paused).count().min(scheduler::MOST_RUNNING);
        (running, self.jobs.len() - running)
    }

    /// The prompt of a request.
    pub fn render(&self, request: &Request, now: NaiveDateTime) -> Result<Prompt> {
        self.model_info.prompter.prepare(request, &self.model_info.vocab, self.model_info.context_length, now)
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
        let setting =
            Setting { model_info: &self.model_info, compiler: &mut self.compiler, capacity, started, entropy };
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
            let mut builder = BatchBuilder::new(&mut self.cache, self.backend.capacity());
            let items = match self.pipeline.items.is_empty() {
                true => scheduler::plan(&mut self.jobs, &mut builder),
                false => scheduler::plan_ahead(&self.jobs, &self.pipeline.items, &mut builder),
            };
            if items.is_empty() {
                break;
            }
            self.pipeline.push(items, self.backend.submit(builder.finish()));
        }
        self.pipeline.oldest_result()
    }

    /// Takes the result that [`Engine::submit`] last returned.
    pub fn complete(&mut self, result: Result<Vec<QueryResult>>) {
        let items = self.pipeline.pop();
        match result {
            Ok(answers) => self.deliver(items, answers),
            Err(_) if items.is_empty() => {}
            Err(error) => self.fail_all(&error),
        }
    }

    /// What the requests have produced since the last call, with their ids.
    pub fn take_events(&mut self) -> Vec<(u32, Event)> {
        let mut events = Vec::new();
        self.jobs.retain_mut(|job| !job.report(&mut events));
        events
    }

    fn deliver(&mut self, items: Vec<ScheduledItem>, answers: Vec<QueryResult>) {
        let mut answers = answers.into_iter();
        for items in items.chunk_by(|a, b| a.job == b.job) {
            let mut job = self.jobs.iter_mut().find(|job| job.id == items[0].job);
            if let Some(job) = &mut job {
                job.count_pass(items.iter().filter_map(|item| item.placed.first_run).min());
            }
            for ScheduledItem { owner, placed, .. } in items {
                let own = answers.by_ref().take(placed.queries.len()).collect();
                let choice = match (&job, owner) {
                    (Some(job), Owner::Sequence(index)) => {
                        Some(&job.choices[*index]).filter(|choice| choice.ended.is_none())
                    }
                    _ => None,
                };
                match (placed.unlinked, choice) {
                    (Some(slot), Some(choice)) => self.cache.adopt(slot, &choice.tokens),
                    (Some(slot), None) => self.cache.release(slot),
                    (None, _) => {}
                }
                if let Some(job) = &mut job {
                    job.receive(*owner, own);
                }
            }
        }
    }

    /// The cache counts a token as run from when it is submitted, so after a failure none of it can be trusted.
    fn fail_all(&mut self, error: &Error) {
        self.jobs.iter_mut().for_each(|job| job.fail(error.clone()));
        self.pipeline.items.iter_mut().for_each(Vec::clear);
        self.cache = PrefixCache::new(self.backend.capacity().slots);
    }
}
