//! Each limit admits its own value, and refuses one more and ten times as much by name.

use incipit::Code;
use incipit::api::parse;
use incipit::limits::{self, Limit};
use incipit::request::Endpoint;
use serde_json::{Map, Value, json};

use crate::requests::{question, tool, user};

fn assert_limit(limit: Limit, endpoint: Endpoint, body: impl Fn(usize) -> String) {
    parse(endpoint, &body(limit.most)).unwrap_or_else(|error| panic!("{}: {error}", limit.unit));
    assert_refused(endpoint, &body(limit.most + 1), &[limit]);
    // So many entries may be refused before they are read.
    assert_refused(endpoint, &body(limit.most * 10), &[limit, limits::JSON_VALUES]);
}

fn assert_refused(endpoint: Endpoint, body: &str, by_one_of: &[Limit]) {
    let error = parse(endpoint, body).unwrap_err();
    assert_eq!(error.code, Code::LimitExceeded, "{error}");
    assert!(by_one_of.iter().any(|limit| error.message.contains(&format!("{} {}", limit.most, limit.unit))), "{error}");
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
fn the_values_of_a_body() {
    // The object and the array count as four each, and the key as one. The first id is part of the array's four.
    assert_limit(limits::JSON_VALUES, Endpoint::Text, |count| json!({ "prompt": vec![1; count - 8] }).to_string());

    let arrays = json!({ "prompt": "a", "user": vec![[1]; limits::JSON_VALUES.most / 4] });
    assert_refused(Endpoint::Text, &arrays.to_string(), &[limits::JSON_VALUES]);
    let punctuation = json!({ "prompt": r#"\"[{:,"#.repeat(limits::JSON_VALUES.most) });
    parse(Endpoint::Text, &punctuation.to_string()).unwrap();
}

#[test]
fn json_in_strings_counts_with_its_request() {
    let tenth = json!({ "enum": vec![1; limits::JSON_VALUES.most / 10] }).to_string();
    let call = json!({ "id": "a", "type": "function", "function": { "name": "f", "arguments": tenth } });
    let result = json!({ "role": "tool", "tool_call_id": "a", "content": "" });
    let turn = [user("Go"), json!({ "role": "assistant", "tool_calls": [call] }), result];
    let calls = |count| json!({ "messages": vec![turn.clone(); count].concat() }).to_string();
    assert_refused(Endpoint::Chat, &calls(10), &[limits::JSON_VALUES]);
    parse(Endpoint::Chat, &calls(9)).unwrap();

    let tool = |index| json!({ "type": "function", "function": { "name": format!("f{index}"), "parameters": tenth } });
    let tools = question(json!({ "tools": Value::from_iter((0..10).map(tool)) }));
    assert_refused(Endpoint::Chat, &tools.to_string(), &[limits::JSON_VALUES]);
}

#[test]
fn the_longest_conversation_may_be_all_calls_and_results() {
    let function = json!({ "name": "f", "arguments": r#"{"city": "Oslo", "unit": "C"}"# });
    let calls = json!([{ "id": "a", "type": "function", "function": function }]);
    let call = json!({ "role": "assistant", "content": null, "tool_calls": calls });
    let turn = [call, json!({ "role": "tool", "tool_call_id": "a", "content": "Rain" })];
    let messages = [vec![user("Go")], vec![turn; limits::MESSAGES.most / 2 - 1].concat()].concat();
    parse(Endpoint::Chat, &json!({ "messages": messages }).to_string()).unwrap();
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
