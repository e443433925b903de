//! Continuous batching: decides which jobs run, and what each gets of the next batch.

use super::batch_builder::{BatchBuilder, ScheduledItem};
use super::job::Job;
use super::pipeline::Pipeline;
use super::prefix_cache::PrefixCache;
use crate::backend::{Batch, Capacity};

/// Jobs that take part in batches at once. Later ones wait their turn.
const MAX_RUNNING: usize = 16;

/// Prompts get one part in this many of a prefill chunk while other requests decode, so that streams keep moving.
const PROMPT_SHARE: usize = 4;

/// Every job, in the queue that says what it is doing. Each queue has its oldest job first.
pub struct Scheduler {
    /// The jobs that take part in batches.
    running: Vec<Job>,
    /// The jobs that wait for their turn, or were preempted.
    waiting: Vec<Job>,
    /// The jobs that wait for their reader or their stored context, or to have their last events taken.
    held: Vec<Job>,
    max_running: usize,
    /// Set by a preemption. No job is admitted until a running one has left, and so has freed its slots.
    is_cache_full: bool,
    jobs_started: u64,
}

impl Scheduler {
    pub fn new(cache: &PrefixCache) -> Self {
        let [running, waiting, held] = Default::default();
        let max_running = MAX_RUNNING.min(cache.max_sequences());
        Self { running, waiting, held, max_running, is_cache_full: false, jobs_started: 0 }
    }

    pub fn add(&mut self, mut job: Job) {
        self.jobs_started += 1;
        job.number = self.jobs_started;
        self.waiting.push(job);
    }

    pub fn jobs(&mut self) -> impl Iterator<Item = &mut Job> {
        [&mut self.running, &mut self.held, &mut self.waiting].into_iter().flatten()
    }

    /// Takes some jobs out for good.
    pub fn remove(&mut self, is_gone: impl Fn(&Job) -> bool) -> Vec<Job> {
        let mut gone = Vec::from_iter(self.running.extract_if(.., |job| is_gone(job)));
        self.is_cache_full &= gone.is_empty();
        for queue in [&mut self.held, &mut self.waiting] {
            gone.extend(queue.extract_if(.., |job| is_gone(job)));
        }
        gone
    }

    /// How many jobs are running, and how many wait for their turn, their reader or their stored context.
    pub fn counts(&mut self) -> (usize, usize) {
        self.requeue();
        (self.running.len(), self.waiting.len() + self.held.len())
    }

    /// The next batch and the items that it is made of, unless nothing can run now.
    pub fn schedule(
        &mut self,
        cache: &mut PrefixCache,
        capacity: Capacity,
        pipeline: &Pipeline,
    ) -> Option<(Batch, Vec<ScheduledItem>)> {
        loop {
            self.prepare(pipeline.steps_per_wait());
            if pipeline.is_backed_up() && self.running.iter().any(Job::needs_quick_results) {
                return None;
            }
            let mut builder = BatchBuilder::new(cache, capacity, pipeline.submitted);
            self.fit_windows(&mut builder);
            let items = fill(&mut self.running, &mut builder, pipeline.chunk_rows());
            let has_preempted = builder.is_out_of_slots && self.preempt();
            if !items.is_empty() {
                return Some((builder.finish(), items));
            }
            if !has_preempted {
                return None;
            }
        }
    }

    /// Plans the queries of the running jobs. A job that needs none ends here, and another takes its place.
    fn prepare(&mut self, steps_per_wait: f32) {
        loop {
            self.requeue();
            // A draft's rows slow every sequence in the batch and help one, so drafts are for a sequence that runs alone.
            let sequences = self.running.iter().chain(&self.waiting).map(|job| job.live_sequences().count().max(1));
            let may_draft = sequences.sum::<usize>() == 1;
            self.running.iter_mut().for_each(|job| job.prepare(may_draft.then_some(steps_per_wait)));
            if !self.running.iter().any(Job::is_over) {
                return;
            }
        }
    }

    /// Moves each job to the queue that its state calls for, and admits the oldest waiting ones.
    fn requeue(&mut self) {
        let stops = |job: &mut Job| job.is_over() || job.is_held();
        for job in self.running.extract_if(.., stops) {
            self.is_cache_full = false;
            insert(&mut self.held, job);
        }
        self.waiting.extract_if(.., stops).for_each(|job| insert(&mut self.held, job));
        self.held.extract_if(.., |job| !stops(job)).for_each(|job| insert(&mut self.waiting, job));
        let room = if self.is_cache_full { 0 } else { self.max_running - self.running.len() };
        self.waiting.drain(..room.min(self.waiting.len())).for_each(|job| insert(&mut self.running, job));
    }

    /// Preempts the jobs whose windows do not fit beside those of older ones.
    fn fit_windows(&mut self, builder: &mut BatchBuilder) {
        if let Some(first_left_out) = self.running.iter_mut().position(|job| !job.reserve_windows(builder)) {
            while self.running.len() > first_left_out && self.preempt() {}
        }
    }

    /// Makes the newest running job wait, unless it runs alone. Its slots stay cached until the others need them.
    fn preempt(&mut self) -> bool {
        if self.running.len() < 2 {
            return false;
        }
        self.running.pop().into_iter().for_each(|job| insert(&mut self.waiting, job));
        self.is_cache_full = true;
        true
    }
}

/// Shares a batch's rows and queries among the running jobs.
fn fill(running: &mut [Job], builder: &mut BatchBuilder, chunk: usize) -> Vec<ScheduledItem> {
    // Only a job that runs alone may lose slots, to its own earlier choices.
    if running.len() > 1 {
        running.iter_mut().for_each(|job| job.keep_slots(builder));
    }
    let mut prompt_rows = if running.iter().any(Job::is_decoding) { chunk / PROMPT_SHARE } else { chunk };
    // Forced text, and a sequence that has lost its slots, can take as long as a prompt.
    let mut decode_rows = chunk - if running.iter().all(Job::is_decoding) { 0 } else { chunk / PROMPT_SHARE };
    let fair_queries = builder.queries_left() / running.len().max(1);
    let reserved: Vec<usize> = running.iter_mut().map(|job| job.queries_wanted().min(fair_queries)).collect();
    let mut items = Vec::new();
    for turn in 0..running.len() {
        let (job, later) = (&running[turn], &running[turn + 1..]);
        let rows_before = builder.rows_left();
        let alike = 1 + later.iter().filter(|other| other.is_decoding() == job.is_decoding()).count();
        let (budget, least) = match job.is_decoding() {
            true => (&mut decode_rows, job.live_sequences().count().min(rows_before.div_ceil(later.len() + 1))),
            false => (&mut prompt_rows, 1),
        };
        let rows = budget.div_ceil(alike).max(least);
        builder.allow(rows, builder.queries_left().saturating_sub(reserved[turn + 1..].iter().sum()));

        items.extend(running[turn].schedule(builder));
        *budget = budget.saturating_sub(rows_before - builder.rows_left());
    }
    items
}

fn insert(queue: &mut Vec<Job>, job: Job) {
    queue.insert(queue.partition_point(|other| other.number < job.number), job);
}
