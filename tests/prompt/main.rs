//! Requests become the text and the tokens that a model reads.

#[path = "../support/calls.rs"]
mod calls;
#[path = "../support/cases.rs"]
mod cases;
mod completion;
mod controls;
mod fit;
mod frame;
mod histories;
mod jinja;
mod properties;
mod published;
mod reasoning;
#[path = "../support/requests.rs"]
mod requests;
mod support;
mod templates;
mod tools;
