//! Messages in one form: four roles, plain text, parsed arguments, and no two of the assistant's in a row.

use serde_json::Map;

use crate::Result;
use crate::api::check::{invalid, json_input, refuse, required};
use crate::api::json;
use crate::api::wire::{ChatMessage, ContentPart, JsonInput, MessageContent, MessageRole, MessageToolCall, excerpt};
use crate::chat_format::ReasoningTags;
use crate::request::{Message, PastCall, Role};

pub fn parse(written: Vec<ChatMessage>) -> Result<Vec<Message>> {
    let mut messages: Vec<Message> = Vec::new();
    for (index, written) in written.into_iter().enumerate() {
        let message = message(written, &format!("messages[{index}]"))?;
        match messages.last_mut() {
            Some(last) if last.role == Role::Assistant && message.role == Role::Assistant => join(last, message),
            _ => messages.push(message),
        }
    }
    Ok(messages)
}

fn message(written: ChatMessage, path: &str) -> Result<Message> {
    let role = match written.role {
        MessageRole::System | MessageRole::Developer => Role::System,
        MessageRole::User => Role::User,
        MessageRole::Assistant => Role::Assistant,
        MessageRole::Tool | MessageRole::Function => Role::Tool,
    };
    let content_path = format!("{path}.content");
    let mut said = Said::default();
    match written.content {
        Some(content) => said.add(content, role, &content_path)?,
        // The text is likely under a misspelt key, and would be lost in silence.
        None => refuse(role == Role::User, &content_path, "is missing. Give the text of the user's message")?,
    }
    let Said { content, reasoning } = said;
    let mut message = Message { name: written.name, tool_call_id: written.tool_call_id, ..Message::new(role, content) };
    let calls = written.tool_calls.unwrap_or_default();
    if role != Role::Assistant {
        refuse(!calls.is_empty(), &format!("{path}.tool_calls"), "is only for the assistant's messages")?;
        return Ok(message);
    }
    message.reasoning = [written.reasoning_content, written.reasoning, Some(reasoning)]
        .into_iter()
        .flatten()
        .find(|text| !text.is_empty());
    for (index, written) in calls.into_iter().enumerate() {
        message.tool_calls.push(call(written, &format!("{path}.tool_calls[{index}].function"))?);
    }
    Ok(message)
}

/// The text of a message's parts.
#[derive(Default)]
struct Said {
    content: String,
    reasoning: String,
}

impl Said {
    fn add(&mut self, content: MessageContent, role: Role, path: &str) -> Result<()> {
        match content {
            MessageContent::Text(text) => self.content += &text,
            MessageContent::Parts(parts) => {
                for (index, part) in parts.into_iter().enumerate() {
                    self.add_part(part, role, &format!("{path}[{index}]"))?;
                }
            }
        }
        Ok(())
    }

    fn add_part(&mut self, part: ContentPart, role: Role, path: &str) -> Result<()> {
        let at = |field: &str| format!("{path}.{field}");
        match (part.r#type.as_str(), role) {
            ("text", _) => self.content += &required(part.text, &at("text"))?,
            ("refusal", _) => self.content += &required(part.refusal, &at("refusal"))?,
            ("reasoning", Role::Assistant) => self.reasoning += &required(part.text, &at("text"))?,
            ("thinking", Role::Assistant) => {
                // Anthropic gives a string here, and Mistral a list of text parts.
                let mut thought = Self::default();
                thought.add(required(part.thinking, &at("thinking"))?, Role::User, &at("thinking"))?;
                self.reasoning += &thought.content;
            }
            ("redacted_thinking", Role::Assistant) => {}
            (other, _) => {
                let complaint = format!("is \"{}\", but only text is supported. Remove the part", excerpt(other));
                return Err(invalid(&at("type"), &complaint));
            }
        }
        Ok(())
    }
}

fn call(written: MessageToolCall, path: &str) -> Result<PastCall> {
    let function = required(written.function, path)?;
    let (arguments, text) = match function.arguments {
        // A call that was cut short is not JSON, and can still be sent back.
        Some(JsonInput::Text(text)) if !text.trim().is_empty() => {
            let mut arguments = json::parse_or_keep(&text).map_err(|error| error.at(path))?;
            crate::exact_json::round(&mut arguments);
            (arguments, text)
        }
        Some(object @ JsonInput::Object(_)) => {
            let object = json_input(object, path)?;
            let text = object.to_string();
            (object, text)
        }
        _ => (Map::new().into(), String::new()),
    };
    Ok(PastCall { id: written.id, name: function.name, arguments, written: text })
}

/// Appends a continuation to the message that it went on from.
fn join(message: &mut Message, more: Message) {
    if let Some(reasoning) = more.reasoning {
        // The reasoning went on from a block that the prefix had left open.
        let left_open =
            |tags: &ReasoningTags| message.content.strip_prefix(tags.open).filter(|begun| !begun.contains(tags.close));
        if let Some(begun) = ReasoningTags::ALL.iter().find_map(left_open).filter(|_| message.reasoning.is_none()) {
            message.reasoning = Some(begun.strip_prefix('\n').unwrap_or(begun).into());
            message.content.clear();
        }
        message.reasoning.get_or_insert_default().push_str(&reasoning);
    }
    message.content.push_str(&more.content);
    // A reply holds the calls of its prefix again, whole.
    let is_resumed = |(old, new): (&PastCall, &PastCall)| match &old.id {
        Some(_) => old.id == new.id && new.name.starts_with(&old.name),
        None => {
            !old.arguments.is_object()
                || old.written.is_empty()
                || (&old.name, &old.arguments) == (&new.name, &new.arguments)
        }
    };
    if message.tool_calls.len() <= more.tool_calls.len()
        && message.tool_calls.iter().zip(&more.tool_calls).all(is_resumed)
    {
        message.tool_calls.clear();
    }
    message.tool_calls.extend(more.tool_calls);
}
