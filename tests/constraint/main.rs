//! What constraints accept, token by token and without a model.

mod calls;
mod json;
mod support;
