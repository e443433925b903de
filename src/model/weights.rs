//! How a backend pulls in a model's weights.

use std::ops::Range;

use futures_util::future::LocalBoxFuture;

use super::{Layout, Matrix, Planes, Vector};
use crate::Result;

/// A model's weights in the terms of its config, whatever its family and file format.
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
