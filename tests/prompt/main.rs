//! Requests become the text and the tokens that a model reads.

#[path = "../support/cases.rs"]
mod cases;
mod controls;
mod cut;
mod fit;
mod jinja;
mod properties;
mod published;
mod reasoning;
#[path = "../support/requests.rs"]
mod requests;
mod support;
mod templates;
mod tools;
