//! Adapters, which rewrite the body of another API as the body of a chat request. That is then validated like any
//! other, and `pkg/src/http` gives the reply the other API's shape. A field that an adapter does not know passes
//! through, so Incipit's own fields work everywhere, and a misspelt one is refused.

mod common;
mod messages;
mod responses;

pub use messages::translate_messages;
pub use responses::{referenced_ids, translate_responses};
