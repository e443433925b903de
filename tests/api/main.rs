//! Requests as callers write them, and replies as they read them.

mod adapters;
#[path = "../support/cases.rs"]
mod cases;
mod constraints;
mod continuation;
mod fields;
mod limits;
mod properties;
mod replies;
#[path = "../support/requests.rs"]
mod requests;
mod tools;
mod typescript;

use incipit::api::parse;
use incipit::request::{Chat, Endpoint, Input, Request};
use incipit::{Code, Error};
use serde_json::Value;

fn accept(body: &Value) -> Request {
    parse(Endpoint::Chat, &body.to_string()).unwrap_or_else(|error| panic!("{body}: {error}"))
}

fn chat(body: &Value) -> Chat {
    let Input::Chat(chat) = accept(body).input else { panic!("not a chat") };
    *chat
}

/// Asserts a refusal whose `param` and message name the field.
#[track_caller]
fn refuse_at(endpoint: Endpoint, body: &Value, code: Code, param: &str) -> Error {
    let Err(error) = parse(endpoint, &body.to_string()) else { panic!("accepted, though {param} is wrong") };
    assert_eq!((error.code, error.param.as_deref()), (code, Some(param)), "{error}");
    assert!(error.message.contains(&format!("`{param}`")), "{error}");
    error
}

#[track_caller]
fn refuse(body: &Value, param: &str) -> Error {
    refuse_at(Endpoint::Chat, body, Code::InvalidRequest, param)
}
