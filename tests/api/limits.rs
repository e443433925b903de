//! Each limit admits its own value, and refuses one more and ten times as much by name.

use incipit::Code;
use incipit::api::parse;
use incipit::limits::{self, Limit};
use incipit::request::Endpoint;
use serde_json::{Map, Value, json};

use crate::requests::{question, tool, user};

fn assert_limit(limit: Limit, endpoint: Endpoint, body: impl Fn(usize) -> String) {
    parse(endpoint, &body(limit.most)).unwrap_or_else(|error| panic!("{}: {error}", limit.unit));
    for amount in [limit.most + 1, limit.most * 10] {
        let error = parse(endpoint, &body(amount)).unwrap_err();
        assert_eq!(error.code, Code::LimitExceeded, "{error}");
        assert!(error.message.contains(&format!("{} {}", limit.most, limit.unit)), "{error}");
    }
}

fn assert_field(limit: Limit, name: &str, value: impl Fn(usize) -> Value) {
    let endpoint = if name == "candidates" { Endpoint::Score } else { Endpoint::Chat };
    assert_limit(limit, endpoint, |amount| question(json!({ name: value(amount) })).to_string());
}

#[test]
fn the_size_and_depth_of_a_body() {
    let padded = |size: usize| format!(r#"{{"prompt": "a"}}{}"#, " ".repeat(size - 15));
    let nested =
        |depth: usize| format!(r#"{{"prompt": "a", "user": {}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert_limit(limits::BODY, Endpoint::Text, padded);
    assert_limit(limits::JSON_DEPTH, Endpoint::Text, nested);
}

#[test]
fn the_sizes_of_fields() {
    assert_field(limits::MESSAGES, "messages", |count| vec![user(""); count].into());
    assert_field(limits::STOP_STRINGS, "stop", |count| vec!["a"; count].into());
    assert_field(limits::STOP_LENGTH, "stop", |size| "a".repeat(size).into());
    assert_field(limits::CHOICES, "n", Value::from);
    assert_field(limits::CANDIDATES, "candidates", |count| vec!["a"; count].into());
    assert_field(limits::CANDIDATE_LENGTH, "candidates", |size| json!(["a".repeat(size)]));
    assert_field(limits::TOOLS, "tools", |count| (0..count).map(|index| tool(&format!("f{index}"))).collect());
    assert_field(limits::TOOL_NAME, "tools", |size| json!([tool(&"f".repeat(size))]));
    assert_field(limits::LOGIT_BIAS, "logit_bias", |count| {
        Map::from_iter((0..count).map(|id| (id.to_string(), 1.into()))).into()
    });
}

#[test]
fn an_error_does_not_repeat_a_long_value() {
    let long = "é".repeat(100_000);
    for fields in [json!({ &long: 1 }), json!({ "n": long }), json!({ "logit_bias": { &long: 1 } })] {
        assert!(parse(Endpoint::Chat, &question(fields).to_string()).unwrap_err().message.len() < 300);
    }
}
