//! The fields that a chat's prompt is made from.

use serde_json::{Map, Value};

use super::{continuation, messages, tools};
use crate::api::check::refuse;
use crate::api::wire::{ConversationFields, JsonObject, ReasoningEffort, ThinkingMode, Truncation};
use crate::request::Chat;
use crate::{Result, limits};

/// Templates know the switch by one name or the other.
const THINKING_SWITCHES: [&str; 2] = ["enable_thinking", "thinking"];

/// The chat, and whether its way of giving the prefix puts the prefix in `content`.
pub fn parse(fields: ConversationFields) -> Result<(Chat, bool)> {
    limits::MESSAGES.check(fields.messages.len(), "messages")?;
    let start = continuation::Start::read(&fields)?;
    let mode = fields.thinking.map(|thinking| thinking.r#type);
    let effort = fields.reasoning_effort.or((mode == Some(ThinkingMode::Disabled)).then_some(ReasoningEffort::None));
    let mut chat = Chat {
        messages: messages::parse(fields.messages)?,
        tools: tools::parse(fields.tools.unwrap_or_default(), fields.tool_choice, fields.parallel_tool_calls)?,
        template_kwargs: template_kwargs(fields.chat_template_kwargs, effort, mode)?,
        thinking_off: effort == Some(ReasoningEffort::None),
        truncate: fields.truncation == Some(Truncation::Auto),
        ..Chat::default()
    };
    let echo = start.echoes();
    start.apply(&mut chat)?;
    refuse(chat.messages.is_empty() && chat.prefix.is_none(), "messages", "is empty. Give at least one message")?;
    Ok((chat, echo))
}

fn template_kwargs(
    kwargs: Option<JsonObject>,
    effort: Option<ReasoningEffort>,
    mode: Option<ThinkingMode>,
) -> Result<Map<String, Value>> {
    let mut kwargs = kwargs.map(|kwargs| kwargs.0).unwrap_or_default();
    kwargs.retain(|_, value| !value.is_null());
    for name in ["messages", "tools", "add_generation_prompt", "continue_final_message"] {
        let path = format!("chat_template_kwargs.{name}");
        refuse(kwargs.contains_key(name), &path, "is a field of the request. Move it to the top level")?;
    }
    if mode == Some(ThinkingMode::Enabled) {
        for name in THINKING_SWITCHES {
            kwargs.entry(name).or_insert(true.into());
        }
    }
    match effort {
        Some(ReasoningEffort::None) => kwargs.extend(THINKING_SWITCHES.map(|name| (name.into(), false.into()))),
        Some(effort) => {
            kwargs.entry("reasoning_effort").or_insert(effort.word().into());
        }
        None => {}
    }
    Ok(kwargs)
}
