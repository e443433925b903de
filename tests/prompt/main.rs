//! Requests become the text and the tokens that a model reads.

mod published;
mod support;
