//! Tokens to deltas.

mod calls;

pub use calls::{CallParser, Part};
