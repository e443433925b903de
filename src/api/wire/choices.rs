//! What a reply holds for each of its choices.

use serde::Serialize;

use super::{ChatLogprobs, TextLogprobs};
use crate::output::FinishReason;

/// One whole reply.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ChatChoice {
    /// Which of the `n` replies.
    pub index: usize,
    /// What the assistant wrote.
    pub message: ReplyMessage,
    /// Present if `logprobs` was asked for.
    pub logprobs: Option<ChatLogprobs>,
    /// Why the reply ended.
    pub finish_reason: FinishReason,
}

/// What the assistant wrote. It can be sent back as a message, or as a prefix.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ReplyMessage {
    /// Who speaks.
    #[cfg_attr(not(target_arch = "wasm32"), ts(type = r#""assistant""#))]
    pub role: &'static str,
    /// The answer, after the prefix. `null` if the reply is calls alone.
    pub content: Option<String>,
    /// The text between the model's think tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub reasoning_content: Option<String>,
    /// The calls that the model made.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub tool_calls: Option<Vec<ToolCall>>,
    /// Always `null`.
    pub refusal: Option<String>,
}

/// A call of a function.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ToolCall {
    /// Nine letters and digits, for the result's `tool_call_id`.
    pub id: String,
    /// The kind of tool.
    #[cfg_attr(not(target_arch = "wasm32"), ts(type = r#""function""#))]
    pub r#type: &'static str,
    /// What is called.
    pub function: FunctionCall,
}

/// A function and its arguments.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct FunctionCall {
    /// One of the tools' names.
    pub name: String,
    /// JSON that satisfies the tool's schema, unless the reply was cut short.
    pub arguments: String,
}

/// What one reply adds in a chunk.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ChunkChoice {
    /// Which of the `n` replies.
    pub index: usize,
    /// What is new.
    pub delta: ChunkDelta,
    /// The tokens of the new `content`, if `logprobs` was asked for.
    pub logprobs: Option<ChatLogprobs>,
    /// Why the reply ended, on its last chunk.
    pub finish_reason: Option<FinishReason>,
}

/// What is new in a message.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ChunkDelta {
    /// Who speaks, on a reply's first chunk.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional, type = r#""assistant""#))]
    pub role: Option<&'static str>,
    /// More of the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub content: Option<String>,
    /// More of the reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub reasoning_content: Option<String>,
    /// More of the calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub tool_calls: Option<Vec<ToolCallDelta>>,
}

/// A part of a call.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ToolCallDelta {
    /// Which of the reply's calls.
    pub index: usize,
    /// Nine letters and digits, on the call's first part.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub id: Option<String>,
    /// The kind of tool, on the call's first part.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional, type = r#""function""#))]
    pub r#type: Option<&'static str>,
    /// What is new.
    pub function: FunctionCallDelta,
}

/// A part of a function's name and arguments.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct FunctionCallDelta {
    /// The whole name, on the call's first part.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub name: Option<String>,
    /// More of the arguments' JSON.
    pub arguments: String,
}

/// One text completion, or what it adds in a chunk.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct TextChoice {
    /// Which of the `n` replies.
    pub index: usize,
    /// The new text.
    pub text: String,
    /// Present if `logprobs` was asked for.
    pub logprobs: Option<TextLogprobs>,
    /// Why the reply ended. As at OpenAI, whose type this is, it is `null` before a stream's end.
    #[cfg_attr(not(target_arch = "wasm32"), ts(type = r#""stop" | "length""#))]
    pub finish_reason: Option<FinishReason>,
}
