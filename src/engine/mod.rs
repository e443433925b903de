//! The step loop that all requests share.
//!
//! The engine never waits. Its owner calls [`Engine::submit`], awaits the result, and hands it to
//! [`Engine::complete`]; in between, requests may start and stop.

mod batch_builder;
mod embeddings;
mod encoder_queue;
mod event;
mod generation_config;
mod healing;
mod image_encoder;
mod images;
mod infill;
mod job;
mod journal;
mod model_info;
mod overruled;
mod prefix_cache;
mod prepared_prompt;
mod prompt_only;
mod query_set;
mod recurrent;
mod rerank;
mod scheduler;
mod scoring;
mod sequence;
mod speculative;
mod stored_context;
mod token_filter;
mod window_pool;

use std::collections::BTreeMap;
use std::rc::Rc;

use batch_builder::ScheduledItem;
pub use embeddings::{EmbeddingInput, EmbeddingRequest};
use encoder_queue::EncoderQueue;
pub use encoder_queue::{Embeddings, EncoderJob};
pub use event::Event;
use generation_config::GenerationConfig;
pub use healing::{Backtrack, backtracks};
use image_encoder::ImageEncoder;
pub use image_encoder::{ImageHost, Slice};
pub use images::{Decoding, Image, ImageDecoder};
pub use job::Job;
pub use journal::{Journal, JournalEntry};
pub use model_info::{ModelInfo, Task, cache_slots};
pub use prefix_cache::Context;
use prefix_cache::PrefixCache;
pub use prepared_prompt::PreparedPrompt;
pub use rerank::RerankRequest;
use scheduler::{Pipeline, Scheduler};
pub use stored_context::PieceKind;

use crate::backend::{Backend, Pending, QueryResult};
use crate::constraint::Compiler;
use crate::output::Summary;
use crate::request::Request;
use crate::{Code, Error, Result};

/// Requests that may be running or waiting at once. Streams that nobody reads do not count.
pub const MAX_REQUESTS: usize = 256;

/// A request's place among the [`MAX_REQUESTS`], which is free again once this is dropped.
pub struct Reservation {
    _counted: Rc<()>,
}

/// A model that serves requests.
pub struct Engine {
    model_info: Rc<ModelInfo>,
    backend: Box<dyn Backend>,
    compiler: Compiler,
    cache: PrefixCache,
    scheduler: Scheduler,
    /// Each [`Reservation`] shares this, and so is counted.
    reservations: Rc<()>,
    /// The requests that have jobs left, by their ids.
    requests: BTreeMap<u32, OpenRequest>,
    /// The sequences that have ended, until they are taken to be stored.
    finished: Vec<Context>,
    pipeline: Pipeline,
    /// The requests for embeddings and for reranking, which an encoder serves in place of those that write.
    encoder_queue: EncoderQueue,
    image_encoder: ImageEncoder,
}

/// A request has a job for each of its prompts, and one last event.
struct OpenRequest {
    jobs_left: usize,
    /// The counts of the jobs that are done.
    summary: Option<Summary>,
}

impl OpenRequest {
    fn count(&mut self, summary: Summary) {
        match &mut self.summary {
            Some(earlier) => earlier.add(&summary),
            None => self.summary = Some(summary),
        }
    }
}

impl Engine {
    /// Serves a model on the backend that holds its weights. Each device that the model has lost before makes the
    /// batches smaller.
    pub fn new(model_info: ModelInfo, backend: Box<dyn Backend>, lost_devices: u32) -> Self {
        let capacity = backend.capacity();
        let cache = PrefixCache::new(&model_info, capacity);
        Self {
            compiler: Compiler::new(Rc::clone(&model_info.vocab)),
            scheduler: Scheduler::new(&cache),
            cache,
            reservations: Rc::default(),
            finished: Vec::new(),
            requests: BTreeMap::new(),
            pipeline: Pipeline::new(&capacity, lost_devices),
            encoder_queue: EncoderQueue::default(),
            image_encoder: ImageEncoder::default(),
            model_info: Rc::new(model_info),
            backend,
        }
    }

    /// The model that is served.
    pub fn model_info(&self) -> Rc<ModelInfo> {
        Rc::clone(&self.model_info)
    }

    /// How many requests are running, and how many wait for their turn or for their reader.
    pub fn queue(&mut self) -> (usize, usize) {
        let (running, waiting) = self.scheduler.counts();
        (running + self.encoder_queue.pending(), waiting)
    }

    /// Holds a place for a request while it is tokenized, or refuses it if there are too many.
    pub fn reserve(&mut self) -> Result<Reservation> {
        let reserved = Rc::strong_count(&self.reservations) - 1;
        if reserved + self.scheduler.jobs().filter(|job| !job.paused).count() + self.encoder_queue.pending()
            >= MAX_REQUESTS
        {
            let message =
                format!("{MAX_REQUESTS} requests are already running or queued. Retry when some have finished.");
            return Err(Error::new(Code::QueueFull, message));
        }
        Ok(Reservation { _counted: Rc::clone(&self.reservations) })
    }

    /// Does a part of what the first constraint needs of the vocabulary, and says whether there was one to do.
    pub fn prepare_constraints(&mut self) -> bool {
        self.compiler.prepare()
    }

    /// The job of a request's prompt, which has this index in its list. `entropy` seeds one that has no seed.
    pub fn make_job(
        &mut self,
        id: u32,
        index: usize,
        request: &Request,
        prepared: PreparedPrompt,
        entropy: u64,
    ) -> Result<Job> {
        let mut config =
            GenerationConfig::new(&self.model_info, self.backend.capacity(), request, &prepared.prompt, entropy)?;
        config.first_choice = index * request.choices;
        Job::new(id, request, prepared, config, &mut self.compiler)
    }

    /// Takes on the jobs of a request under an id that has not been used.
    pub fn start(&mut self, _place: Reservation, id: u32, jobs: Vec<Job>) {
        self.requests.insert(id, OpenRequest { jobs_left: jobs.len(), summary: None });
        jobs.into_iter().for_each(|job| self.scheduler.add(job));
    }

    /// Takes on a request for embeddings or for reranking.
    pub fn start_encoding(&mut self, _place: Reservation, job: EncoderJob) {
        self.encoder_queue.start(job);
    }

    /// Drops a request, and returns its counts so far if any of it has run. What has run stays cached.
    pub fn abort(&mut self, id: u32) -> Option<Summary> {
        self.encoder_queue.abort(id);
        let mut request = self.requests.remove(&id)?;
        let summaries = self.scheduler.jobs().filter(|job| job.id == id).map(|job| job.summary());
        summaries.filter(|summary| summary.details.forward_passes > 0).for_each(|summary| request.count(summary));
        self.retire(|job| job.id == id);
        request.summary
    }

    /// Ends a request with an error.
    pub fn fail(&mut self, id: u32, error: &Error) {
        self.scheduler.jobs().filter(|job| job.id == id).for_each(|job| job.fail(error.clone()));
    }

    /// Leaves a request out of the batches, or takes it in again.
    pub fn set_paused(&mut self, id: u32, paused: bool) {
        self.scheduler.jobs().filter(|job| job.id == id).for_each(|job| job.paused = paused);
    }

    /// Submits what can run, and returns the result to await next. `None` means that there is nothing to do.
    pub fn submit(&mut self) -> Option<Pending> {
        while self.pipeline.has_room()
            && let Some((batch, items)) =
                self.scheduler.schedule(&mut self.cache, self.backend.capacity(), &self.pipeline)
        {
            self.pipeline.submit(&mut *self.backend, batch, items);
        }
        if let Some(batch) = self.encoder_queue.next_batch(self.backend.capacity()) {
            self.pipeline.submit(&mut *self.backend, batch, Vec::new());
        }
        self.pipeline.oldest_result()
    }

    /// Takes the result that [`Engine::submit`] last returned.
    pub fn complete(&mut self, outcome: Result<Vec<QueryResult>>) {
        let items = self.pipeline.complete(self.backend.now());
        self.encoder_queue.complete(&outcome, &self.model_info);
        match outcome {
            Ok(results) => self.deliver(&items, results),
            Err(_) if items.is_empty() => {}
            Err(error) => {
                self.scheduler.jobs().for_each(|job| job.fail(error.clone()));
                self.clear_cache();
            }
        }
    }

    /// What the requests have produced since the last call, with their ids.
    pub fn take_events(&mut self) -> Vec<(u32, Event)> {
        let mut events = Vec::new();
        for job in self.scheduler.jobs() {
            for mut event in job.take_events() {
                let Some(request) = self.requests.get_mut(&job.id) else { break };
                if let Event::Done(summary) = event {
                    request.count(summary);
                    request.jobs_left -= 1;
                    let Some(total) = request.summary.take_if(|_| request.jobs_left == 0) else { continue };
                    event = Event::Done(total);
                }
                if matches!(event, Event::Done(_) | Event::Scores(..) | Event::Failed(_)) {
                    self.requests.remove(&job.id);
                }
                events.push((job.id, event));
            }
        }
        // One prompt's failure ends the others of its list.
        let has_failed = |id| events.iter().any(|event| matches!(event, (failed, Event::Failed(_)) if *failed == id));
        self.retire(|job| job.is_over() || has_failed(job.id));
        events.extend(self.encoder_queue.take_events());
        events
    }

    /// Forgets every token that has run. The requests under way run theirs again.
    pub fn clear_cache(&mut self) {
        self.pipeline.abandon();
        self.image_encoder.clear();
        self.scheduler.jobs().for_each(Job::reschedule);
        self.cache = PrefixCache::new(&self.model_info, self.backend.capacity()).replacing(&self.cache);
    }

    /// Drops some jobs, and keeps the contexts that are to be stored.
    fn retire(&mut self, is_gone: impl Fn(&Job) -> bool) {
        for job in self.scheduler.remove(is_gone).into_iter().filter(|job| job.is_stored) {
            self.finished.extend(job.sequences.into_iter().next().map(|sequence| sequence.context));
        }
    }

    fn deliver(&mut self, items: &[ScheduledItem], results: Vec<QueryResult>) {
        // The cache counts a token as run from when it is submitted, and nobody knows in which slot a NaN began.
        let is_poisoned = !items.is_empty() && results.contains(&QueryResult::NotFinite);
        let mut results = results.into_iter();
        for items in items.chunk_by(|a, b| a.job == b.job) {
            let mut job = self.scheduler.jobs().find(|job| job.number == items[0].job);
            if let Some(job) = &mut job {
                job.count_pass(items);
            }
            for item in items {
                let own: Vec<QueryResult> = results.by_ref().take(item.queries).collect();
                let sequence = job.as_mut().zip(item.sequence).map(|(job, index)| &mut job.sequences[index]);
                let sequence = sequence.filter(|sequence| sequence.awaits(item));
                let is_awaited = item.sequence.is_none() || sequence.is_some();
                match (item.step.and_then(|step| step.unlinked), sequence) {
                    (Some(slot), Some(sequence)) => self.cache.adopt(slot, &mut sequence.context),
                    (Some(slot), None) => self.cache.release(slot),
                    (None, _) => {}
                }
                match &mut job {
                    Some(job) if is_awaited && own.contains(&QueryResult::NotFinite) => job.fail(not_finite()),
                    Some(job) if is_awaited => job.receive(item, own),
                    _ => {}
                }
            }
        }
        if is_poisoned {
            self.clear_cache();
        }
    }
}

fn not_finite() -> Error {
    let message = "The model produced logits that are not finite. Its weights may be corrupt: download it again, or \
                   try another quantization.";
    Error::new(Code::NonFiniteLogits, message)
}
