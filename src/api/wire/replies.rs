//! Replies in OpenAI's shapes.

use serde::Serialize;

use super::{ChatChoice, ChunkChoice, TextChoice};
use crate::output::{Details, PromptProgress};

/// A whole reply of `chat.completions.create`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ChatCompletion {
    /// What identifies the reply.
    #[serde(flatten)]
    pub head: ReplyHead,
    /// The kind of object.
    #[cfg_attr(not(target_arch = "wasm32"), ts(type = r#""chat.completion""#))]
    pub object: &'static str,
    /// The `n` replies.
    pub choices: Vec<ChatChoice>,
    /// The counts of tokens.
    pub usage: Usage,
    /// What Incipit adds to OpenAI's reply.
    pub incipit: Details,
}

/// A piece of a streamed reply of `chat.completions.create`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ChatChunk {
    /// What identifies the reply.
    #[serde(flatten)]
    pub head: ReplyHead,
    /// The kind of object.
    #[cfg_attr(not(target_arch = "wasm32"), ts(type = r#""chat.completion.chunk""#))]
    pub object: &'static str,
    /// What one choice adds. Empty on the chunk that holds `usage`.
    pub choices: Vec<ChunkChoice>,
    /// The counts, and what Incipit adds.
    #[serde(flatten)]
    pub tail: ReplyTail,
}

/// A reply of `completions.create`, or a piece of a streamed one.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct TextCompletion {
    /// What identifies the reply.
    #[serde(flatten)]
    pub head: ReplyHead,
    /// The kind of object.
    #[cfg_attr(not(target_arch = "wasm32"), ts(type = r#""text_completion""#))]
    pub object: &'static str,
    /// The `n` replies, or what one of them adds.
    pub choices: Vec<TextChoice>,
    /// The counts, and what Incipit adds.
    #[serde(flatten)]
    pub tail: ReplyTail,
}

/// What every chunk of a reply repeats.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ReplyHead {
    /// Identifies the reply.
    pub id: String,
    /// When the request came, in Unix seconds.
    pub created: i64,
    /// The engine's model.
    pub model: String,
}

/// What a reply says apart from its choices.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ReplyTail {
    /// How much of the prompt has run, on the chunks that `return_progress` asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub prompt_progress: Option<PromptProgress>,
    /// The counts of tokens. In a stream they are on the last chunk, with `stream_options.include_usage`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub usage: Option<Usage>,
    /// What Incipit adds to OpenAI's reply. In a stream it is on the last chunk.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub incipit: Option<TailDetails>,
}

/// The `incipit` field of a text completion, or of a stream's last chunk.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct TailDetails {
    /// What every reply has.
    #[serde(flatten)]
    pub details: Details,
    /// The counts of tokens, in a stream that did not ask for a chunk of `usage`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(not(target_arch = "wasm32"), ts(optional))]
    pub usage: Option<Usage>,
}

impl ReplyTail {
    /// With the counts in OpenAI's field.
    pub fn with_usage(details: Details, usage: Usage) -> Self {
        Self { prompt_progress: None, usage: Some(usage), incipit: Some(TailDetails { details, usage: None }) }
    }

    /// With the counts in Incipit's field, since OpenAI's is only for a stream that asks for it.
    pub fn without_usage(details: Details, usage: Usage) -> Self {
        Self { prompt_progress: None, usage: None, incipit: Some(TailDetails { details, usage: Some(usage) }) }
    }
}

/// The counts of tokens.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct Usage {
    /// Tokens in the prompt, the prefix included.
    pub prompt_tokens: usize,
    /// New tokens, over all choices.
    pub completion_tokens: usize,
    /// The sum of the two.
    pub total_tokens: usize,
    /// More about the prompt.
    pub prompt_tokens_details: PromptTokensDetails,
    /// More about the new tokens.
    pub completion_tokens_details: CompletionTokensDetails,
}

/// More about the prompt.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct PromptTokensDetails {
    /// Tokens that did not have to run.
    pub cached_tokens: usize,
}

/// More about the new tokens.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct CompletionTokensDetails {
    /// Tokens of reasoning.
    pub reasoning_tokens: usize,
}
