//! What runs the transformer. Prefill, decode, token healing, forced text and scoring are all one call:
//! [`Backend::submit`].

mod batch;
pub mod cpu;
pub mod gpu;
pub mod logits;
mod query;
mod simd;

pub use batch::*;
use futures_util::future::LocalBoxFuture;
pub use query::*;

use crate::Result;

/// The answers of a submitted batch, one for each of its queries, in their order.
pub type Pending = LocalBoxFuture<'static, Result<Vec<QueryResult>>>;

/// A model on a device, with a KV cache.
pub trait Backend {
    /// What a batch may hold. It never changes.
    fn capacity(&self) -> Capacity;

    /// Starts a batch and returns at once. Batches take effect in the order given, and every result is awaited, in
    /// that order. Logits that are not finite are an error.
    fn submit(&mut self, batch: Batch) -> Pending;
}

/// What a backend can take.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Tokens that the cache holds. The engine hands out low slots first, so memory may be claimed as they are used.
    pub slots: usize,
    /// New tokens in a batch, and so the size of a prefill chunk. At least 32.
    pub rows: usize,
    /// Queries in a batch. At least 32.
    pub queries: usize,
    /// Batches that are worth having submitted and not yet awaited.
    pub in_flight: usize,
    /// What one more row in a small batch costs, as a share of a step of one row.
    pub row_cost: f32,
    /// Whether [`QueryKind::Logits`] costs no more than [`QueryKind::Top`], because nothing is read back.
    pub logits_are_cheap: bool,
}
