//! Continuous batching: decides which jobs run, what each gets of the next batch, and how many batches are in flight.

use std::collections::VecDeque;
use std::time::Duration;

use web_time::Instant;

use super::batch_builder::{BatchBuilder, ScheduledItem};
use super::job::Job;
use super::prefix_cache::PrefixCache;
use crate::backend::{Backend, Batch, Capacity, Pending};

/// Jobs that take part in batches at once. Later ones wait their turn.
const MAX_RUNNING: usize = 16;

/// Prompts get one part in this many of a prefill chunk while other requests decode, so that streams keep moving.
const PROMPT_SHARE: usize = 4;

/// Steps that ran past the end of a reply delay the next request, so no more are queued than finish in this time.
/// It is above the slowest readback that browsers are known for.
const LONGEST_QUEUE: Duration = Duration::from_millis(200);

/// A slow readback delivers steps in bursts, so the time between them is an average over about this many.
const AVERAGED_STEPS: u32 = 16;

/// The rows of the first prefill chunk on a device with a watchdog, before its speed is known.
const FIRST_ROWS: usize = 4;

/// What a batch should take at most, with room for a wrong estimate and for a busy device.
const TARGET: Duration = Duration::from_millis(600);

/// A larger batch may use other kernels, so one measurement is trusted only so far.
const MAX_GROWTH: usize = 4;

/// Each lost device halves the limits, this many times at most.
const MAX_HALVINGS: u32 = 4;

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
            let items = fill(&mut self.running, &mut builder, pipeline.chunk_size.rows);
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

/// The batches that are submitted and not yet completed, oldest first, and how many and how large they should be.
pub struct Pipeline {
    batches: VecDeque<BatchInFlight>,
    /// How many batches have ever been submitted, wrapping round.
    submitted: usize,
    last_completion: Option<Instant>,
    chunk_size: ChunkSize,
    /// The most batches in flight, now and ever.
    depth: usize,
    max_depth: usize,
    /// As many batches as can be in flight before they wait for the device rather than for the readback.
    quick_depth: usize,
    /// What a decode step takes from submission to result with nothing before it.
    round_trip: Option<Duration>,
    /// The same for a step of one row, and the time between the results of such steps while they overlap. The latter starts
    /// at zero, so that running ahead is measured before a draft is preferred to it.
    wait: Option<Duration>,
    step_interval: Duration,
}

struct BatchInFlight {
    items: Vec<ScheduledItem>,
    /// The result, until it is handed out to be awaited.
    result: Option<Pending>,
    submitted_at: Instant,
    rows: usize,
    queries: usize,
    /// Whether earlier batches were still in flight when it was submitted.
    overlaps: bool,
}

impl Pipeline {
    pub fn new(capacity: &Capacity, lost_devices: u32) -> Self {
        Self {
            batches: VecDeque::new(),
            submitted: 0,
            last_completion: None,
            chunk_size: ChunkSize::new(capacity, lost_devices),
            depth: 1,
            max_depth: capacity.in_flight,
            quick_depth: 1,
            round_trip: None,
            wait: None,
            step_interval: Duration::ZERO,
        }
    }

    pub fn has_room(&self) -> bool {
        self.batches.len() < self.depth
    }

    /// Whether one more batch would make a result come noticeably later than it could.
    fn is_backed_up(&self) -> bool {
        self.batches.len() >= self.quick_depth
    }

    /// How many steps that run ahead finish in the time that one result takes to come back.
    fn steps_per_wait(&self) -> f32 {
        match self.wait {
            Some(wait) if wait >= LONGEST_QUEUE => 1.0,
            Some(wait) if wait < self.step_interval * self.max_depth as u32 => {
                wait.div_duration_f32(self.step_interval).max(1.0)
            }
            _ => self.max_depth as f32,
        }
    }

    pub fn submit(&mut self, backend: &mut dyn Backend, batch: Batch, items: Vec<ScheduledItem>) {
        let (submitted_at, rows, queries) = (backend.now(), batch.rows(), batch.queries.len());
        let overlaps = !self.batches.is_empty();
        let result = Some(backend.submit(batch));
        self.batches.push_back(BatchInFlight { items, result, submitted_at, rows, queries, overlaps });
        self.submitted = self.submitted.wrapping_add(1);
    }

    pub fn oldest_result(&mut self) -> Option<Pending> {
        self.batches.front_mut()?.result.take()
    }

    /// Takes off the oldest batch, and learns from how long it took.
    pub fn complete(&mut self, now: Instant) -> Vec<ScheduledItem> {
        let Some(batch) = self.batches.pop_front() else { return Vec::new() };
        let started = self.last_completion.map_or(batch.submitted_at, |last| last.max(batch.submitted_at));
        self.last_completion = Some(now);
        self.chunk_size.record(batch.rows, now.duration_since(started));

        let in_flight = now.duration_since(batch.submitted_at);
        let averaged = |before: Option<Duration>| Some(before.map_or(in_flight, |before| (before + in_flight) / 2));
        if !batch.overlaps && (1..=batch.queries).contains(&batch.rows) {
            self.round_trip = averaged(self.round_trip);
        }
        if batch.rows == 1 && batch.overlaps {
            self.step_interval =
                (self.step_interval * (AVERAGED_STEPS - 1) + now.duration_since(started)) / AVERAGED_STEPS;
        } else if batch.rows == 1 {
            self.wait = averaged(self.wait);
        }
        let depth = if in_flight < LONGEST_QUEUE { self.depth * 2 } else { self.depth - 1 };
        self.depth = depth.clamp(1, self.max_depth);
        let is_quick = self.round_trip.is_some_and(|round_trip| in_flight <= round_trip * 3 / 2);
        let quick_depth = if is_quick { self.quick_depth + 1 } else { self.quick_depth / 2 };
        self.quick_depth = quick_depth.clamp(1, self.max_depth);
        batch.items
    }

    /// Leaves the results of the batches in flight to nobody.
    pub fn abandon(&mut self) {
        for batch in &mut self.batches {
            batch.items.clear();
        }
    }
}

/// The size of the next prefill chunk. Drivers reset a GPU that spends two seconds on one submission, and a device's
/// speed is not known beforehand, so chunks start small and follow the measured time.
struct ChunkSize {
    rows: usize,
    max_rows: usize,
    /// What a batch should take at most, if the backend has a watchdog.
    target: Option<Duration>,
}

impl ChunkSize {
    /// `lost_devices` counts the devices that this model has lost so far.
    fn new(capacity: &Capacity, lost_devices: u32) -> Self {
        if !capacity.has_watchdog {
            return Self { rows: capacity.rows, max_rows: capacity.rows, target: None };
        }
        let halvings = lost_devices.min(MAX_HALVINGS);
        Self {
            rows: (FIRST_ROWS >> halvings).max(1),
            max_rows: (capacity.rows >> halvings).max(1),
            target: Some(TARGET / (1 << halvings)),
        }
    }

    /// Learns that the device took this long over a batch.
    fn record(&mut self, rows: usize, time: Duration) {
        let Some(target) = self.target.filter(|_| rows > 0) else { return };
        let in_time = (rows as u128 * target.as_micros() / time.as_micros().max(1)).max(1);
        // Powers of two fill the kernels' tiles.
        let in_time = 1 << in_time.min((rows * MAX_GROWTH) as u128).ilog2();
        if time <= target {
            self.rows = self.rows.max(in_time).min(self.max_rows);
        } else if rows > 1 {
            // One slow token says nothing of chunks: a page that was frozen looks the same.
            self.rows = self.rows.min(in_time);
        }
    }
}
