//! The API. A body is read as [`wire`] types, and [`parse`] makes one validated [`Request`] of every vendor's spelling.
//! On the way back, a [`Responder`] gives the deltas their endpoint's shape.

mod error;
mod json;
pub mod limits;
mod parse;
mod request;
mod responder;
mod response;
pub mod wire;

pub use error::*;
pub use parse::parse;
pub use request::*;
pub use responder::{Output, Responder};
pub use response::*;
