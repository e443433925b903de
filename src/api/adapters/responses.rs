//! OpenAI's Responses API, without the conversations that its servers store.

use serde_json::{Map, Value};

use super::common::{
    chat_body, for_each, function, message, object, past_call, schema_format, take_text, tool, tool_result,
    unsupported_type, within,
};
use crate::api::check::{invalid, refuse};
use crate::api::json;
use crate::api::wire::{Fields, JsonInput, JsonObject, TextOrObjects};
use crate::{Result, limits};

const ONLY_FUNCTIONS: &str = "Only \"function\" is: there are no hosted tools";

/// The ids of the items of earlier replies that a request to `responses` refers to.
pub fn referenced_ids(json: &str) -> Result<Vec<String>> {
    let body = json::object(json)?;
    let items = body.get("input").and_then(Value::as_array).into_iter().flatten();
    let references = items.filter(|item| item["type"] == "item_reference");
    Ok(references.filter_map(|item| item["id"].as_str().map(String::from)).collect())
}

/// The body of the chat request that a request to `responses` stands for. The caller adds `referenced_items`, which
/// holds by id the items of earlier replies that `input` refers to.
pub fn translate_responses(json: &str) -> Result<String> {
    let mut body = Fields::new(json::object(json)?.into(), "");
    for name in ["previous_response_id", "conversation", "prompt"] {
        let complaint = "is not supported: no conversation or prompt is stored. Send the whole history as `input`";
        refuse(body.take::<Option<Value>>(name)?.is_some(), name, complaint)?;
    }
    let in_background = body.take::<Option<bool>>("background")? == Some(true);
    refuse(in_background, "background", "is not supported. Remove it, and wait for the reply")?;
    // It counts the calls of hosted tools only.
    body.take::<Option<Value>>("max_tool_calls")?;

    let instructions = body.take::<Option<String>>("instructions")?.filter(|text| !text.is_empty());
    let mut messages = Vec::from_iter(instructions.map(|text| message("system", text)));
    let mut referenced = body.take::<Option<JsonObject>>("referenced_items")?.map_or_else(Map::new, |items| items.0);
    match body.take("input")? {
        TextOrObjects::Text(text) => messages.push(message("user", text)),
        TextOrObjects::Objects(items) => {
            limits::MESSAGES.check(items.len(), "input")?;
            for_each(items, "input", &mut |item| {
                messages.push(input_item(item, &mut referenced)?);
                Ok(())
            })?;
        }
    }

    let tools = functions(&mut body, &mut |definition| tool(definition, "parameters"))?;
    let choice = match body.take("tool_choice")? {
        None => Value::Null,
        Some(JsonInput::Text(mode)) => mode.into(),
        Some(JsonInput::Object(choice)) => tool_choice(&mut Fields::new(choice.0.into(), "tool_choice"))?,
    };
    let format = within(&mut body, "text", |text| {
        text.take::<Option<Value>>("verbosity")?;
        let format = within(text, "format", text_format)?;
        text.refuse_unknown().map(|()| format)
    })?;
    let effort = within(&mut body, "reasoning", |reasoning| reasoning.take::<Option<String>>("effort"))?;
    let alternatives = body.take::<Option<usize>>("top_logprobs")?;
    let included = body.take::<Option<Vec<String>>>("include")?.unwrap_or_default();
    let logprobs = alternatives > Some(0) || included.iter().any(|name| name == "message.output_text.logprobs");

    let translated = vec![
        ("messages", messages.into()),
        ("tools", tools.into()),
        ("tool_choice", choice),
        ("response_format", format),
        ("reasoning_effort", effort.into()),
        ("max_tokens", body.take::<Option<Value>>("max_output_tokens")?.into()),
        ("logprobs", logprobs.then_some(true).into()),
        ("top_logprobs", alternatives.into()),
    ];
    chat_body(body, translated)
}

/// The message of an item. The assistant's reasoning, text and calls are separate items, which a chat joins again.
fn input_item(item: &mut Fields, referenced: &mut Map<String, Value>) -> Result<Value> {
    let assistant = |name, value| object(vec![("role", "assistant".into()), (name, value)]);
    match item.take::<Option<String>>("type")?.as_deref() {
        None | Some("message") => input_message(item),
        Some("reasoning") => {
            let (whole, summary) = (take_text(item, "content")?, take_text(item, "summary")?);
            Ok(assistant("reasoning_content", whole.filter(|text| !text.is_empty()).or(summary).into()))
        }
        Some("function_call") => {
            let arguments = item.take::<String>("arguments")?.into();
            let call = past_call(item.take("call_id")?, item.take("name")?, arguments);
            Ok(assistant("tool_calls", vec![call].into()))
        }
        Some("function_call_output") => Ok(tool_result(item.take("call_id")?, required_text(item, "output")?)),
        Some("item_reference") => {
            let path = item.path_of("id");
            let complaint = "names no recent item, or names one twice. Send the item itself, as a client does when it \
                             is given `store: false`";
            let found = referenced.swap_remove(&item.take::<String>("id")?).ok_or_else(|| invalid(&path, complaint))?;
            input_item(&mut Fields::new(found, &path), &mut Map::new())
        }
        Some(other) => {
            let supported = "Use \"message\", \"reasoning\", \"function_call\" or \"function_call_output\"";
            Err(unsupported_type(item, other, supported))
        }
    }
}

/// A last message of the assistant's is continued, unless its `status` says that it is complete.
fn input_message(item: &mut Fields) -> Result<Value> {
    let role: String = item.take("role")?;
    let is_known = ["user", "assistant", "system", "developer"].contains(&role.as_str());
    refuse(!is_known, &item.path_of("role"), "must be \"user\", \"assistant\", \"system\" or \"developer\"")?;
    let mut message = message(&role, required_text(item, "content")?);
    if item.take::<Option<String>>("status")?.is_some_and(|status| status == "completed") {
        message["prefix"] = false.into();
    }
    Ok(message)
}

fn required_text(item: &mut Fields, name: &'static str) -> Result<String> {
    take_text(item, name)?.ok_or_else(|| invalid(&item.path_of(name), "is missing. Give its text"))
}

/// Reads each entry of a field `tools`, and refuses those that are not functions.
fn functions(fields: &mut Fields, read: &mut dyn FnMut(&mut Fields) -> Result<Value>) -> Result<Vec<Value>> {
    let mut list = Vec::new();
    for_each(fields.take::<Option<_>>("tools")?.unwrap_or_default(), &fields.path_of("tools"), &mut |entry| {
        match entry.take::<String>("type")?.as_str() {
            "function" => list.push(read(entry)?),
            other => return Err(unsupported_type(entry, other, ONLY_FUNCTIONS)),
        }
        Ok(())
    })?;
    Ok(list)
}

fn tool_choice(choice: &mut Fields) -> Result<Value> {
    let mut named = |fields: &mut Fields| Ok(function(vec![("name", fields.take::<String>("name")?.into())]));
    match choice.take::<String>("type")?.as_str() {
        "function" => named(choice),
        "allowed_tools" => {
            let mode = choice.take::<String>("mode")?;
            let allowed = object(vec![("mode", mode.into()), ("tools", functions(choice, &mut named)?.into())]);
            Ok(object(vec![("allowed_tools", allowed)]))
        }
        other => Err(unsupported_type(choice, other, ONLY_FUNCTIONS)),
    }
}

fn text_format(format: &mut Fields) -> Result<Value> {
    match format.take::<String>("type")?.as_str() {
        "text" => Ok(Value::Null),
        "json_object" => Ok(object(vec![("type", "json_object".into())])),
        "json_schema" => Ok(schema_format(format.take("schema")?)),
        other => Err(unsupported_type(format, other, "Use \"text\", \"json_object\" or \"json_schema\"")),
    }
}
