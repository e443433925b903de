//! Wire types. Every vendor's spelling becomes one validated [`Request`].

mod error;
mod request;
mod response;

pub use error::*;
pub use request::*;
pub use response::*;
