//! The fields that a chat's prompt is made from.

use serde_json::{Map, Value};

use super::{continuation, messages, refuse, tools};
use crate::api::wire::{ConversationFields, JsonObject, ReasoningEffort, Truncation};
use crate::request::Chat;
use crate::{Result, limits};

/// The chat, and whether its spelling of the prefix puts the prefix in `content`.
pub fn parse(fields: ConversationFields) -> Result<(Chat, bool)> {
    limits::MESSAGES.check(fields.messages.len(), "messages")?;
    let start = continuation::Start::read(&fields)?;
    let mut chat = Chat {
        messages: messages::parse(fields.messages)?,
        tools: tools::parse(fields.tools.unwrap_or_default(), fields.tool_choice, fields.parallel_tool_calls)?,
        template_kwargs: template_kwargs(fields.chat_template_kwargs, fields.reasoning_effort)?,
        thinking_off: fields.reasoning_effort == Some(ReasoningEffort::None),
        truncate: fields.truncation == Some(Truncation::Auto),
        ..Chat::default()
    };
    let echo = start.echoes();
    start.apply(&mut chat)?;
    refuse(chat.messages.is_empty() && chat.prefix.is_none(), "messages", "is empty. Give at least one message")?;
    Ok((chat, echo))
}

fn template_kwargs(kwargs: Option<JsonObject>, effort: Option<ReasoningEffort>) -> Result<Map<String, Value>> {
    let mut kwargs = kwargs.map(|kwargs| kwargs.0).unwrap_or_default();
    kwargs.retain(|_, value| !value.is_null());
    for name in ["messages", "tools", "add_generation_prompt", "continue_final_message"] {
        let path = format!("chat_template_kwargs.{name}");
        refuse(kwargs.contains_key(name), &path, "is a field of the request. Move it to the top level")?;
    }
    match effort {
        // Templates know the switch by one name or the other.
        Some(ReasoningEffort::None) => {
            kwargs.extend(["enable_thinking", "thinking"].map(|name| (name.into(), false.into())))
        }
        Some(effort) => {
            kwargs.entry("reasoning_effort").or_insert(effort.word().into());
        }
        None => {}
    }
    Ok(kwargs)
}
