//! A request to another API must become the very request that the same conversation is in Chat Completions.

use incipit::api::{parse, translate_messages, translate_responses};
use incipit::request::Endpoint;
use incipit::{Code, Result};
use serde_json::{Value, json};

use crate::accept;
use crate::requests::user;

type Adapter = fn(&str) -> Result<String>;

#[track_caller]
fn assert_same(adapter: Adapter, body: Value, chat: Value) {
    let translated = adapter(&body.to_string()).and_then(|chat| parse(Endpoint::Chat, &chat)).unwrap();
    assert_eq!(format!("{translated:#?}"), format!("{:#?}", accept(&chat)));
}

#[track_caller]
fn assert_refused(adapter: Adapter, base: &Value, fields: Value, param: &str) {
    let mut body = base.clone();
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let error = adapter(&body.to_string()).and_then(|chat| parse(Endpoint::Chat, &chat)).unwrap_err();
    assert_eq!((error.code.status(), error.param.as_deref()), (400, Some(param)), "{error}");
}

fn schema() -> Value {
    json!({ "type": "object", "properties": { "city": { "type": "string" } } })
}

/// A round of tool use, as a chat.
fn weather_chat(result: &str) -> Value {
    let call = json!({ "id": "c1", "function": { "name": "weather", "arguments": "{\"city\":\"Oslo\"}" } });
    json!({
        "messages": [
            { "role": "system", "content": "Be brief." },
            user("Weather?"),
            { "role": "assistant", "reasoning_content": "Ask.", "content": "Looking.", "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "c1", "content": result },
            user("And?"),
            { "role": "assistant", "content": "It is " },
        ],
        "tools": [{ "type": "function", "function": { "name": "weather", "description": "Sky.", "parameters": schema() } }],
        "tool_choice": { "type": "function", "function": { "name": "weather" } },
        "parallel_tool_calls": false, "max_tokens": 9, "temperature": 0.5, "seed": 3, "reasoning_effort": "low",
        "response_format": { "type": "json_schema", "json_schema": { "schema": schema() } },
    })
}

#[test]
fn a_whole_request_to_messages() {
    let text = |text: &str| json!({ "type": "text", "text": text, "cache_control": { "type": "ephemeral" } });
    let body = json!({
        "model": "any", "max_tokens": 9, "temperature": 0.5, "seed": 3, "metadata": { "user_id": "u" }, "speed": "fast",
        "system": [text("Be "), text("brief.")],
        "messages": [
            user("Weather?"),
            { "role": "assistant", "content": [
                { "type": "thinking", "thinking": "Ask.", "signature": "" },
                text("Looking."),
                { "type": "tool_use", "id": "c1", "name": "weather", "input": { "city": "Oslo" } },
            ] },
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "c1", "content": [text("No data")], "is_error": true },
                text("And?"),
            ] },
            { "role": "assistant", "content": [text("It is ")] },
        ],
        "tools": [{ "name": "weather", "description": "Sky.", "input_schema": schema() }],
        "tool_choice": { "type": "tool", "name": "weather", "disable_parallel_tool_use": true },
        "thinking": { "type": "adaptive" },
        "output_config": { "effort": "low", "format": { "type": "json_schema", "schema": schema() } },
    });
    assert_same(translate_messages, body, weather_chat("Error: No data"));
}

#[test]
fn in_messages_a_model_thinks_only_when_asked_to() {
    let messages = json!([user("Hi")]);
    assert_same(
        translate_messages,
        json!({ "messages": messages, "stop_sequences": ["."], "output_config": { "effort": "high" } }),
        json!({ "messages": messages, "stop": ".", "reasoning_effort": "none" }),
    );
    let thinking = json!({ "messages": messages, "thinking": { "type": "enabled", "budget_tokens": 5 } });
    assert_same(translate_messages, thinking.clone(), thinking);
}

#[test]
fn a_whole_request_to_responses() {
    let body = json!({
        "model": "any", "max_output_tokens": 9, "temperature": 0.5, "seed": 3, "store": false, "parallel_tool_calls": false,
        "instructions": "Be brief.", "include": ["reasoning.encrypted_content"], "previous_response_id": null,
        "input": [
            { "role": "user", "content": [{ "type": "input_text", "text": "Weather?" }] },
            { "type": "reasoning", "id": "r", "summary": [], "content": [{ "type": "reasoning_text", "text": "Ask." }] },
            { "type": "item_reference", "id": "m" },
            { "type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{\"city\":\"Oslo\"}" },
            { "type": "function_call_output", "call_id": "c1", "output": "Snow" },
            user("And?"),
            { "role": "assistant", "content": "It is " },
        ],
        "referenced_items": { "m": { "type": "message", "role": "assistant", "status": "completed", "content": "Looking." } },
        "tools": [{ "type": "function", "name": "weather", "description": "Sky.", "parameters": schema(), "strict": null }],
        "tool_choice": { "type": "function", "name": "weather" },
        "reasoning": { "effort": "low", "summary": "auto" },
        "text": { "verbosity": "low", "format": { "type": "json_schema", "name": "x", "schema": schema() } },
    });
    assert_same(translate_responses, body, weather_chat("Snow"));
}

#[test]
fn in_responses_a_completed_message_is_not_continued() {
    for (status, prefix) in [("completed", false), ("incomplete", true)] {
        assert_same(
            translate_responses,
            json!({ "input": [user("Hi"), { "role": "assistant", "content": "Yo", "status": status }], "top_logprobs": 2 }),
            json!({
                "messages": [user("Hi"), { "role": "assistant", "content": "Yo", "prefix": prefix }],
                "logprobs": true, "top_logprobs": 2,
            }),
        );
    }
}

#[test]
fn a_refusal_names_the_field_as_the_caller_wrote_it() {
    let image = json!([{ "role": "user", "content": [{ "type": "image" }] }]);
    for (fields, param) in [
        (json!({ "messages": image }), "messages[0].content[0].type"),
        (json!({ "messages": [{ "role": "user" }] }), "messages[0].content"),
        (json!({ "messages": [{ "role": "tool", "content": "" }] }), "messages[0].role"),
        (json!({ "messages": [] }), "messages"),
        (json!({ "tools": [{ "type": "bash_20250124", "name": "bash" }] }), "tools[0].type"),
        (json!({ "tools": [{ "name": "f", "parameters": schema() }] }), "tools[0].parameters"),
        (json!({ "output_config": { "fromat": {} } }), "output_config.fromat"),
        (json!({ "stop_sequences": ["a"], "stop": "b" }), "stop"),
        (json!({ "mcp_servers": [] }), "mcp_servers"),
        (json!({ "n": 2 }), "n"),
    ] {
        assert_refused(translate_messages, &json!({ "system": "S", "messages": [user("Hi")] }), fields, param);
    }
    for (fields, param) in [
        (json!({ "input": null }), "input"),
        (json!({ "input": image }), "input[0].content[0].type"),
        (json!({ "input": [{ "type": "item_reference", "id": "gone" }] }), "input[0].id"),
        (json!({ "previous_response_id": "resp_1" }), "previous_response_id"),
        (json!({ "background": true }), "background"),
        (json!({ "tools": [{ "type": "web_search" }] }), "tools[0].type"),
        (json!({ "tool_choice": { "type": "file_search" } }), "tool_choice.type"),
        (json!({ "text": { "format": { "type": "json_schema" } } }), "text.format.schema"),
        (json!({ "messages": [user("Hi")] }), "messages"),
    ] {
        assert_refused(translate_responses, &json!({ "input": "Hi" }), fields, param);
    }
    assert_eq!(translate_responses("[]").unwrap_err().code, Code::InvalidRequest);
}
