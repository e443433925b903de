//! The API. A body is read as [`wire`] types, and [`parse`] makes one validated request of every vendor's dialect.
//! On the way back, a [`Responder`] gives the deltas their endpoint's shape.

mod adapters;
mod check;
mod json;
mod parse;
mod responder;
pub mod wire;

pub use adapters::{referenced_ids, translate_messages, translate_responses};
pub use parse::{TokenSource, parse, parse_detokenize, parse_embeddings, parse_tokenize};
pub use responder::{Output, Responder};
