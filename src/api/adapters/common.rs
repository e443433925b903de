//! What both adapters do: read nested fields, and write the parts of a chat's body.

use serde_json::{Map, Value};

use crate::api::check::{invalid, refuse};
use crate::api::wire::{Fields, JsonObject, TextOrObjects, excerpt};
use crate::{Error, Result};

/// An object of the fields that are not null.
pub fn object(fields: Vec<(&str, Value)>) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// The body of the chat request: the `translated` fields, and those that the adapter has not read.
pub fn chat_body(mut unread: Fields, translated: Vec<(&str, Value)>) -> Result<String> {
    let choices: Option<usize> = unread.take("n")?;
    refuse(choices.is_some_and(|count| count != 1), "n", "must be 1: this API has one reply. Remove it")?;
    let mut body: Map<_, _> = unread.into_unread();
    for (name, value) in translated.into_iter().filter(|(_, value)| !value.is_null()) {
        let is_taken = body.insert(name.into(), value).is_some_and(|given| !given.is_null());
        refuse(is_taken, name, "belongs to Chat Completions, and this API has a field of its own for it. Remove it")?;
    }
    body.insert("stream_options".into(), object(vec![("include_usage", true.into())]));
    Ok(Value::from(body).to_string())
}

/// Reads each object of the list at `path`.
pub fn for_each(list: Vec<JsonObject>, path: &str, read: &mut dyn FnMut(&mut Fields) -> Result<()>) -> Result<()> {
    for (index, item) in list.into_iter().enumerate() {
        read(&mut Fields::new(item.0.into(), &format!("{path}[{index}]")))?;
    }
    Ok(())
}

/// The text of a field that holds a string or a list of text parts.
pub fn take_text(fields: &mut Fields, name: &'static str) -> Result<Option<String>> {
    let parts = match fields.take(name)? {
        None => return Ok(None),
        Some(TextOrObjects::Text(text)) => return Ok(Some(text)),
        Some(TextOrObjects::Objects(parts)) => parts,
    };
    let mut text = String::new();
    for_each(parts, &fields.path_of(name), &mut |part| {
        text += &match part.take::<String>("type")?.as_str() {
            "text" | "input_text" | "output_text" | "reasoning_text" | "summary_text" => part.take::<String>("text")?,
            "refusal" => part.take("refusal")?,
            other => return Err(unsupported_type(part, other, "Only text is")),
        };
        Ok(())
    })?;
    Ok(Some(text))
}

pub fn unsupported_type(fields: &Fields, kind: &str, supported: &str) -> Error {
    invalid(&fields.path_of("type"), &format!("is \"{}\", which is not supported. {supported}", excerpt(kind)))
}

/// An entry of `tools`, or a `tool_choice` that names one.
pub fn function(fields: Vec<(&str, Value)>) -> Value {
    object(vec![("type", "function".into()), ("function", object(fields))])
}

/// An entry of `tools`, from a definition that has its schema under `schema_name`.
pub fn tool(definition: &mut Fields, schema_name: &'static str) -> Result<Value> {
    let tool = function(vec![
        ("name", definition.take::<String>("name")?.into()),
        ("description", definition.take::<Option<String>>("description")?.into()),
        ("parameters", definition.take::<Option<JsonObject>>(schema_name)?.map(|schema| schema.0).into()),
        ("strict", definition.take::<Option<bool>>("strict")?.into()),
    ]);
    // A function with no schema takes no arguments, so one under another API's key would be lost in silence.
    for name in ["parameters", "input_schema", "inputSchema"] {
        let is_stray = definition.take::<Option<Value>>(name)?.is_some();
        refuse(is_stray, &definition.path_of(name), &format!("holds a schema. Name it `{schema_name}`"))?;
    }
    Ok(tool)
}

pub fn past_call(id: String, name: String, arguments: Value) -> Value {
    let mut call = function(vec![("name", name.into()), ("arguments", arguments)]);
    call["id"] = id.into();
    call
}

pub fn tool_result(call_id: String, content: String) -> Value {
    object(vec![("role", "tool".into()), ("tool_call_id", call_id.into()), ("content", content.into())])
}

pub fn message(role: &str, content: String) -> Value {
    object(vec![("role", role.into()), ("content", content.into())])
}

/// The `response_format` of a JSON schema.
pub fn schema_format(schema: JsonObject) -> Value {
    object(vec![("type", "json_schema".into()), ("json_schema", object(vec![("schema", schema.0.into())]))])
}

/// Reads the object in a field, if there is one.
pub fn within<T: Default>(
    fields: &mut Fields,
    name: &'static str,
    read: impl FnOnce(&mut Fields) -> Result<T>,
) -> Result<T> {
    match fields.take::<Option<JsonObject>>(name)? {
        Some(inner) => read(&mut Fields::new(inner.0.into(), &fields.path_of(name))),
        None => Ok(T::default()),
    }
}
