//! Requests and replies as JSON. The package's TypeScript types are generated from these, doc comments included.

#[macro_use]
mod declare;

mod choices;
mod constraints;
mod embeddings;
mod logprobs;
mod messages;
mod parts;
mod read;
mod replies;
mod requests;
mod tokens;
mod tools;

pub use choices::*;
pub use constraints::*;
pub use embeddings::*;
pub use logprobs::*;
pub use messages::*;
pub(super) use parts::TextOrObjects;
pub(super) use read::{Fields, Read, excerpt};
pub use read::{Ignored, JsonObject};
pub use replies::*;
pub use requests::*;
pub use tokens::*;
pub use tools::*;
