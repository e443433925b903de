//! The bodies of `tokenize` and `detokenize`, which follow vLLM.

use serde_json::Value;

use super::endpoints;
use crate::api::check::refuse;
use crate::api::json;
use crate::api::wire::{DetokenizeRequest, Read, TokenizeRequest};
use crate::request::Request;
use crate::{Result, limits};

/// What is to be tokenized.
pub enum TokenSource {
    /// Raw text.
    Text {
        /// The text.
        text: String,
        /// Whether the ids start with what the tokenizer puts before a text, such as BOS.
        add_special_tokens: bool,
    },
    /// The prompt of a chat.
    Chat(Box<Request>),
}

/// What is to be tokenized, and whether each token's text is wanted too.
pub fn parse_tokenize(json: &str) -> Result<(TokenSource, bool)> {
    let mut body = json::object(json)?;
    let mut flag = |name| Option::<bool>::read(body.swap_remove(name).unwrap_or_default(), name);
    let (add_special_tokens, with_texts) = (flag("add_special_tokens")?, flag("return_token_strs")?);
    let source = if body.get("prompt").is_none_or(Value::is_null) {
        let complaint = "is only for `prompt`: a chat template writes the special tokens itself. Remove it";
        refuse(add_special_tokens == Some(true), "add_special_tokens", complaint)?;
        TokenSource::Chat(endpoints::chat(Read::read(body.into(), "")?)?.into())
    } else {
        let text = TokenizeRequest::read(body.into(), "")?.prompt;
        limits::TOKENIZED_TEXT.check(text.len(), "prompt")?;
        TokenSource::Text { text, add_special_tokens: add_special_tokens != Some(false) }
    };
    Ok((source, with_texts == Some(true)))
}

/// The ids to turn into text, not yet checked against the vocabulary.
pub fn parse_detokenize(json: &str) -> Result<Vec<usize>> {
    let tokens = DetokenizeRequest::read(json::object(json)?.into(), "")?.tokens;
    limits::DETOKENIZED_TOKENS.check(tokens.len(), "tokens")?;
    Ok(tokens)
}
