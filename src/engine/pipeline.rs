//! The batches that are submitted and not yet completed, and how many and how large they should be.

use std::collections::VecDeque;
use std::time::Duration;

use web_time::Instant;

use super::batch_builder::ScheduledItem;
use super::chunk_size::ChunkSize;
use crate::backend::{Backend, Batch, Capacity, Pending};

/// Steps that ran past the end of a reply delay the next request, so no more are queued than finish in this time.
/// It is above the slowest readback that browsers are known for.
const LONGEST_QUEUE: Duration = Duration::from_millis(200);

/// Batches in flight, oldest first.
pub struct Pipeline {
    batches: VecDeque<BatchInFlight>,
    /// How many have ever been submitted, wrapping round.
    submitted: usize,
    last_completion: Option<Instant>,
    chunk_size: ChunkSize,
    /// The most batches in flight, now and ever.
    depth: usize,
    most_depth: usize,
    /// As many as can be in flight before they wait for the device rather than for the readback.
    quick_depth: usize,
    /// What a decode step takes from submission to result with nothing before it.
    round_trip: Option<Duration>,
}

struct BatchInFlight {
    items: Vec<ScheduledItem>,
    /// Until it is handed out to be awaited.
    result: Option<Pending>,
    submitted_at: Instant,
    rows: usize,
    measures_round_trip: bool,
}

impl Pipeline {
    pub fn new(capacity: &Capacity, lost_devices: u32) -> Self {
        Self {
            batches: VecDeque::new(),
            submitted: 0,
            last_completion: None,
            chunk_size: ChunkSize::new(capacity, lost_devices),
            depth: 1,
            most_depth: capacity.in_flight,
            quick_depth: 1,
            round_trip: None,
        }
    }

    pub fn has_room(&self) -> bool {
        self.batches.len() < self.depth
    }

    /// Whether one more batch would make a result come noticeably later than it could.
    pub fn is_backed_up(&self) -> bool {
        self.batches.len() >= self.quick_depth
    }

    pub fn chunk_size(&self) -> usize {
        self.chunk_size.rows()
    }

    /// The number of the next batch.
    pub fn next_number(&self) -> usize {
        self.submitted
    }

    pub fn submit(&mut self, backend: &mut dyn Backend, batch: Batch, items: Vec<ScheduledItem>) {
        let (submitted_at, rows) = (backend.now(), batch.rows());
        let measures_round_trip = self.batches.is_empty() && (1..=batch.queries.len()).contains(&rows);
        let result = Some(backend.submit(batch));
        self.batches.push_back(BatchInFlight { items, result, submitted_at, rows, measures_round_trip });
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
        if batch.measures_round_trip {
            self.round_trip = Some(self.round_trip.map_or(in_flight, |before| (before + in_flight) / 2));
        }
        let depth = if in_flight < LONGEST_QUEUE { self.depth * 2 } else { self.depth - 1 };
        self.depth = depth.clamp(1, self.most_depth);
        let is_quick = self.round_trip.is_some_and(|round_trip| in_flight <= round_trip * 3 / 2);
        let quick_depth = if is_quick { self.quick_depth + 1 } else { self.quick_depth / 2 };
        self.quick_depth = quick_depth.clamp(1, self.most_depth);
        batch.items
    }

    /// Leaves the results of the batches in flight to nobody.
    pub fn abandon(&mut self) {
        for batch in &mut self.batches {
            batch.items.clear();
        }
    }
}
