//! A body becomes one validated [`Request`](crate::request::Request).

mod constraint;
mod continuation;
mod conversation;
mod embeddings;
mod endpoints;
mod generation;
mod messages;
mod prompts;
mod tokens;
mod tools;

pub use embeddings::parse_embeddings;
pub use endpoints::parse;
pub use tokens::{TokenSource, parse_detokenize, parse_tokenize};
