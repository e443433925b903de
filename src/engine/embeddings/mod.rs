//! Requests for embeddings. An encoder sees each text whole and keeps nothing of it, so they need no prefix cache.

mod job;
mod queue;
mod request;

pub use job::EmbeddingJob;
pub use queue::EmbeddingQueue;
pub use request::{EmbeddingInput, EmbeddingRequest, Embeddings};
