//! Requests as JSON: short ways to write them, and seeded damage to them.

#![allow(dead_code, reason = "each test binary uses its own share")]

use fastrand::Rng;
use serde_json::{Value, json};

pub fn user(content: &str) -> Value {
    json!({ "role": "user", "content": content })
}

pub fn assistant(content: &str) -> Value {
    json!({ "role": "assistant", "content": content })
}

/// An object with more fields.
pub fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

/// A chat of one question, with more fields.
pub fn question(fields: Value) -> Value {
    with(json!({ "messages": [user("Hi")] }), fields)
}

/// A chat of one question and an assistant's message with these fields.
pub fn answered(fields: Value) -> Value {
    json!({ "messages": [user("Hi"), with(assistant(""), fields)] })
}

pub fn tool(name: &str) -> Value {
    let parameters = json!({ "type": "object", "properties": { "drink": { "type": "string" } } });
    json!({ "type": "function", "function": { "name": name, "description": "Looks it up.", "parameters": parameters } })
}

/// The assistant's call of `price`, and its result.
pub fn exchange(id: &str, result: &str) -> [Value; 2] {
    let call =
        json!({ "id": id, "type": "function", "function": { "name": "price", "arguments": r#"{"drink":"thé"}"# } });
    [
        json!({ "role": "assistant", "content": null, "tool_calls": [call] }),
        json!({ "role": "tool", "tool_call_id": id, "content": result }),
    ]
}

/// A text of up to six awkward pieces.
pub fn awkward_text(rng: &mut Rng) -> String {
    const PIECES: [&str; 20] = [
        "a",
        "word",
        " ",
        "\n",
        "\r\n",
        "é",
        "🦀",
        "\0",
        "\"",
        "\\",
        "{{ 1 }}",
        "<think>",
        "</think>",
        "<|end|>",
        "<s>",
        "<",
        "<tool_call>",
        "\u{2A6D6}",
        "\u{2A6D5}",
        "\u{FEFF}",
    ];
    (0..rng.usize(..7)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

/// A valid request that uses most of the API, changed in a few places.
pub fn mutated(rng: &mut Rng) -> Value {
    let [call, result] = exchange("abc123XYZ", "2.40");
    let parts = json!({ "role": "system", "name": "n", "content": [{ "type": "text", "text": "Be brief." }] });
    let last = with(assistant("It"), json!({ "reasoning_content": "So", "prefix": true }));
    let schema = json!({ "type": "json_schema", "json_schema": { "name": "a", "schema": { "type": "object" } } });
    let mut request = json!({
        "messages": [parts, user("One"), assistant("Two"), user("Tea?"), call, result, last],
        "tools": [tool("price")], "tool_choice": { "type": "function", "function": { "name": "price" } },
        "response_format": schema, "schema_in_prompt": true, "truncation": "auto", "continue_final_message": true,
        "stop": ["</think>"], "n": 2, "max_tokens": 9, "seed": 1, "top_k": 3, "logit_bias": { "5": 1 },
        "logprobs": true, "top_logprobs": 2, "reasoning_effort": "none", "chat_template_kwargs": { "a": [1] },
        "extra_body": { "echo": true, "temperature": 0.5 },
    });
    for _ in 0..rng.usize(1..4) {
        mutate(&mut request, rng);
    }
    request
}

fn mutate(value: &mut Value, rng: &mut Rng) {
    let children: Vec<_> = match value {
        // Messages are where most can go wrong.
        Value::Object(fields) if fields.contains_key("messages") && rng.bool() => vec![&mut fields["messages"]],
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if rng.u8(..12) > 0
        && let Some(child) = rng.choice(children)
    {
        return mutate(child, rng);
    }
    let odd =
        json!([null, null, true, false, 0, -1, 0.5, 1e300, u64::MAX, [], {}, [[]], "user", "assistant", "tool", "{}"]);
    match value {
        Value::Array(items) if rng.bool() => rng.shuffle(items),
        Value::Array(items) if rng.bool() => items.truncate(rng.usize(..=items.len())),
        Value::String(_) if rng.u8(..4) > 0 => *value = awkward_text(rng).into(),
        _ => *value = rng.choice(odd.as_array().unwrap()).unwrap().clone(),
    }
}
