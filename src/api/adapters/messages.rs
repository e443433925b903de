//! Anthropic's Messages API.

use serde_json::Value;

use super::common::{
    chat_body, for_each, function, message, object, past_call, schema_format, take_text, tool, tool_result,
    unsupported_type, within,
};
use crate::api::check::invalid;
use crate::api::json;
use crate::api::wire::{Fields, JsonObject, TextOrObjects};
use crate::{Result, limits};

/// Fields about Anthropic's own service, which have no effect here.
const IGNORED: [&str; 7] =
    ["cache_control", "context_management", "diagnostics", "inference_geo", "speed", "user_profile_id", "workspace_id"];

/// The body of the chat request that a request to `messages` or `messages/count_tokens` stands for.
pub fn translate_messages(json: &str) -> Result<String> {
    let mut body = Fields::new(json::object(json)?.into(), "");
    for name in IGNORED {
        body.take::<Option<Value>>(name)?;
    }

    let system = take_text(&mut body, "system")?.filter(|text| !text.is_empty());
    let mut messages = Vec::from_iter(system.map(|text| message("system", text)));
    let written: Vec<JsonObject> = body.take("messages")?;
    limits::MESSAGES.check(written.len(), "messages")?;
    if written.is_empty() {
        return Err(invalid("messages", "is empty. Give at least one message"));
    }
    for_each(written, "messages", &mut |turn| add_turn(turn, &mut messages))?;

    let mut tools = Vec::new();
    for_each(body.take::<Option<_>>("tools")?.unwrap_or_default(), "tools", &mut |definition| {
        if let Some(kind) = definition.take::<Option<String>>("type")?.filter(|kind| kind != "custom") {
            return Err(unsupported_type(definition, &kind, "Only tools that you run yourself are"));
        }
        tools.push(tool(definition, "input_schema")?);
        Ok(())
    })?;
    let (choice, parallel) = within(&mut body, "tool_choice", tool_choice)?;

    let beta_format = within(&mut body, "output_format", output_format)?;
    let (format, effort) = within(&mut body, "output_config", |config| {
        let read = (within(config, "format", output_format)?, config.take::<Option<String>>("effort")?);
        config.refuse_unknown().map(|()| read)
    })?;
    let thinking = thinking(body.take("thinking")?);
    let effort = effort.filter(|_| thinking["type"] != "disabled");

    let stop = body.take::<Option<Vec<String>>>("stop_sequences")?;
    let translated = vec![
        ("messages", messages.into()),
        ("tools", tools.into()),
        ("tool_choice", choice),
        ("parallel_tool_calls", parallel.into()),
        ("response_format", format.or(beta_format).into()),
        ("reasoning_effort", effort.into()),
        ("thinking", thinking),
        ("stop", stop.into()),
    ];
    chat_body(body, translated)
}

/// Adds a turn's messages. The results of calls are blocks of the user's turn here, and messages of their own in a chat.
fn add_turn(turn: &mut Fields, messages: &mut Vec<Value>) -> Result<()> {
    let role: String = turn.take("role")?;
    if !["user", "assistant", "system"].contains(&role.as_str()) {
        return Err(invalid(&turn.path_of("role"), "must be \"user\", \"assistant\" or \"system\""));
    }
    let (mut text, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
    let before = messages.len();
    match turn.take("content")? {
        TextOrObjects::Text(whole) => text = whole,
        TextOrObjects::Objects(blocks) => for_each(blocks, &turn.path_of("content"), &mut |block| {
            match (block.take::<String>("type")?.as_str(), role.as_str()) {
                ("text", _) => text += &block.take::<String>("text")?,
                ("thinking", "assistant") => reasoning += &block.take::<String>("thinking")?,
                ("redacted_thinking", "assistant") => {}
                ("tool_use", "assistant") => {
                    let input = block.take::<JsonObject>("input")?.0.into();
                    calls.push(past_call(block.take("id")?, block.take("name")?, input));
                }
                ("tool_result", "user") => messages.push(result(block)?),
                (other, _) => {
                    let supported = "The user's turn takes `text` and `tool_result`, and the assistant's takes `text`, \
                                     `thinking` and `tool_use`";
                    return Err(unsupported_type(block, other, supported));
                }
            }
            Ok(())
        })?,
    }
    let is_results_alone = messages.len() > before && text.is_empty();
    if !is_results_alone {
        let mut message = message(&role, text);
        message["reasoning_content"] = reasoning.into();
        message["tool_calls"] = calls.into();
        messages.push(message);
    }
    Ok(())
}

/// Chat templates have no flag for a call that failed, so its text has to say so.
fn result(block: &mut Fields) -> Result<Value> {
    let mut content = take_text(block, "content")?.unwrap_or_default();
    if block.take::<Option<bool>>("is_error")? == Some(true) && !content.starts_with("Error") {
        content.insert_str(0, "Error: ");
    }
    Ok(tool_result(block.take("tool_use_id")?, content))
}

/// `tool_choice` and `parallel_tool_calls`.
fn tool_choice(choice: &mut Fields) -> Result<(Value, Option<bool>)> {
    let translated = match choice.take::<String>("type")?.as_str() {
        mode @ ("auto" | "none") => mode.into(),
        "any" => "required".into(),
        "tool" => function(vec![("name", choice.take::<String>("name")?.into())]),
        other => return Err(unsupported_type(choice, other, "Use \"auto\", \"any\", \"tool\" or \"none\"")),
    };
    let parallel = choice.take::<Option<bool>>("disable_parallel_tool_use")?.map(|disabled| !disabled);
    choice.refuse_unknown().map(|()| (translated, parallel))
}

fn output_format(format: &mut Fields) -> Result<Option<Value>> {
    match format.take::<String>("type")?.as_str() {
        "json_schema" => Ok(Some(schema_format(format.take("schema")?))),
        other => Err(unsupported_type(format, other, "Use \"json_schema\"")),
    }
}

/// In this API a model thinks only when it is asked to.
fn thinking(given: Option<JsonObject>) -> Value {
    let mut thinking = given.map_or_else(|| object(vec![("type", "disabled".into())]), |given| given.0.into());
    if thinking["type"] == "between_tools" {
        thinking["type"] = "adaptive".into();
    }
    thinking
}
