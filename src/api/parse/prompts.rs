//! A field that holds text, token ids, or a list of either.

use crate::api::wire::{PromptItem, TextPrompt};
use crate::request::Input;
use crate::{Error, Result};

/// The first prompt, and the others if there is a list of them.
pub(super) fn raw_prompts(prompt: TextPrompt, path: &str) -> Result<(Input, Vec<Input>)> {
    let items = match prompt {
        TextPrompt::Text(text) => return Ok((Input::Text(text), Vec::new())),
        TextPrompt::Items(items) => items,
    };
    let tokens = |ids: Vec<usize>| Input::Tokens(ids.into_iter().map(|id| id.try_into().unwrap_or(u32::MAX)).collect());
    let (mut ids, mut prompts) = (Vec::new(), Vec::new());
    for item in items {
        match item {
            PromptItem::Token(id) => ids.push(id),
            PromptItem::Text(text) => prompts.push(Input::Text(text)),
            PromptItem::Tokens(ids) => prompts.push(tokens(ids)),
        }
    }
    if prompts.is_empty() {
        return Ok((tokens(ids), Vec::new()));
    }
    if !ids.is_empty() {
        let message =
            format!("`{path}` mixes token ids with whole prompts. Put each prompt's ids in a list of their own.");
        return Err(Error::invalid(path, message));
    }
    Ok((prompts.remove(0), prompts))
}
