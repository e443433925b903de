//! How a backend pulls in a model's weights.

use std::collections::VecDeque;
use std::iter;
use std::ops::Range;

use futures_util::future::LocalBoxFuture;

use super::{Layout, Matrix, Planes, Vector};
use crate::Result;

/// A model's weights in the terms of its config, whatever its family and file format.
///
/// A read may start when it is asked for, before it is awaited.
pub trait Weights {
    /// How a matrix is packed. Known without reading it.
    fn layout(&self, matrix: Matrix) -> Layout;

    /// Some rows of a matrix. Ask for the ranges that [`row_ranges`] gives, so that little is in memory at once.
    fn rows(&self, matrix: Matrix, rows: Range<usize>) -> LocalBoxFuture<'_, Result<Planes>>;

    /// A whole vector.
    fn vector(&self, vector: Vector) -> LocalBoxFuture<'_, Result<Vec<f32>>>;
}

/// Splits rows into ranges of a few MiB. Each but the last has a multiple of 16 rows.
pub fn row_ranges(rows: Range<usize>, columns: usize) -> impl Iterator<Item = Range<usize>> {
    const WEIGHTS_AT_ONCE: usize = 1 << 21;
    let step = (WEIGHTS_AT_ONCE / columns.max(1)).max(1).next_multiple_of(16);
    rows.clone().step_by(step).map(move |start| start..(start + step).min(rows.end))
}

/// Asks for each read a few turns before it is awaited, so that storage works while the last one is unpacked.
pub fn read_ahead<T>(reads: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    const IN_FLIGHT: usize = 6;
    let (mut reads, mut started) = (reads.fuse(), VecDeque::new());
    iter::from_fn(move || {
        started.extend(reads.by_ref().take(IN_FLIGHT - started.len()));
        started.pop_front()
    })
}
