//! The batches in flight. Their measured times decide how many may be in flight, and how large a prefill chunk is.

use std::collections::VecDeque;
use std::time::Duration;

use web_time::Instant;

use super::batch_builder::ScheduledItem;
use crate::backend::{Backend, Batch, Capacity, Pending};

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

/// The batches that are submitted and not yet completed, oldest first, and how many and how large they should be.
pub struct Pipeline {
    batches: VecDeque<BatchInFlight>,
    /// How many batches have ever been submitted, wrapping round.
    pub submitted: usize,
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

    /// The rows of the next prefill chunk.
    pub fn chunk_rows(&self) -> usize {
        self.chunk_size.rows
    }

    /// Whether one more batch would make a result come noticeably later than it could.
    pub fn is_backed_up(&self) -> bool {
        self.batches.len() >= self.quick_depth
    }

    /// How many steps that run ahead finish in the time that one result takes to come back.
    pub fn steps_per_wait(&self) -> f32 {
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
