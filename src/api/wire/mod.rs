//! Requests and replies as JSON. The package's TypeScript types are generated from these, doc comments included.

#[macro_use]
mod declare;

mod choices;
mod constraints;
mod logprobs;
mod messages;
mod read;
mod replies;
mod requests;
mod tokens;
mod tools;

pub use choices::*;
pub use constraints::*;
pub use logprobs::*;
pub use messages::*;
pub use read::{Ignored, JsonObject};
pub(super) use read::{Read, excerpt};
pub use replies::*;
pub use requests::*;
pub use tokens::*;
pub use tools::*;
