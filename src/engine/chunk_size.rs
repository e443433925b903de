//! How many tokens of a prompt go into one batch.
//!
//! Drivers reset a GPU that spends two seconds on one submission, and a device's speed is not known beforehand. So
//! chunks start small and follow the measured time.

use std::time::Duration;

use crate::backend::Capacity;

const FIRST_ROWS: usize = 4;

/// What a batch should take at most, with room for a wrong estimate and for a busy device.
const TARGET: Duration = Duration::from_millis(600);

/// A larger batch may use other kernels, so one measurement is trusted only so far.
const MOST_GROWTH: usize = 4;

/// Each lost device halves the limits, this many times at most.
const MOST_HALVINGS: u32 = 4;

/// The size of the next prefill chunk.
pub struct ChunkSize {
    rows: usize,
    most_rows: usize,
    /// Absent if the backend takes any time in its stride.
    target: Option<Duration>,
}

impl ChunkSize {
    /// `lost_devices` counts the devices that this model has lost so far.
    pub fn new(capacity: &Capacity, lost_devices: u32) -> Self {
        if !capacity.has_watchdog {
            return Self { rows: capacity.rows, most_rows: capacity.rows, target: None };
        }
        let halvings = lost_devices.min(MOST_HALVINGS);
        Self {
            rows: (FIRST_ROWS >> halvings).max(1),
            most_rows: (capacity.rows >> halvings).max(1),
            target: Some(TARGET / (1 << halvings)),
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Learns that the device took this long over a batch.
    pub fn record(&mut self, rows: usize, time: Duration) {
        let Some(target) = self.target.filter(|_| rows > 0) else { return };
        let in_time = (rows as u128 * target.as_micros() / time.as_micros().max(1)).max(1);
        // Powers of two fill the kernels' tiles.
        let in_time = 1 << in_time.min((rows * MOST_GROWTH) as u128).ilog2();
        if time <= target {
            self.rows = self.rows.max(in_time).min(self.most_rows);
        } else if rows > 1 {
            // One slow token says nothing of chunks: a page that was frozen looks the same.
            self.rows = self.rows.min(in_time);
        }
    }
}
