//! The batches that are submitted and not yet completed.

use std::collections::VecDeque;
use std::time::Duration;

use web_time::Instant;

use super::scheduler::ScheduledItem;
use crate::backend::Pending;

/// Steps that ran past the end of a reply delay the next request, so no more are queued than finish in this time.
/// It is above the slowest readback that browsers are known for.
const LONGEST_QUEUE: Duration = Duration::from_millis(200);

/// Batches in flight, oldest first.
pub struct Pipeline {
    /// Who waits for each. Empty for a batch whose requests have all failed.
    pub items: VecDeque<Vec<ScheduledItem>>,
    /// The results that have not been handed out to be awaited.
    results: VecDeque<Pending>,
    submitted: VecDeque<Instant>,
    depth: usize,
    deepest: usize,
}

impl Pipeline {
    pub fn new(deepest: usize) -> Self {
        Self { items: VecDeque::new(), results: VecDeque::new(), submitted: VecDeque::new(), depth: 1, deepest }
    }

    pub fn has_room(&self) -> bool {
        self.items.len() < self.depth
    }

    pub fn push(&mut self, items: Vec<ScheduledItem>, result: Pending) {
        self.items.push_back(items);
        self.results.push_back(result);
        self.submitted.push_back(Instant::now());
    }

    pub fn oldest_result(&mut self) -> Option<Pending> {
        self.results.pop_front()
    }

    /// Takes off the oldest batch, and adapts the depth to how long it was in flight.
    pub fn pop(&mut self) -> Vec<ScheduledItem> {
        let quick = self.submitted.pop_front().is_some_and(|at| at.elapsed() < LONGEST_QUEUE);
        self.depth = if quick { self.depth * 2 } else { self.depth - 1 }.min(self.deepest).max(1);
        self.items.pop_front().unwrap_or_default()
    }
}
