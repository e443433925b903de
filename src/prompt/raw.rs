//! The prompts of text completions, which go through no template.

use super::{Prompt, fit};
use crate::request::{Request, Scope};
use crate::vocab::{Escaped, TokenId, Vocab};
use crate::{Error, Result};

/// Raw text is all prefix, and starts with the tokenizer's BOS once.
pub fn text(text: &str, request: &Request, vocab: &Vocab, context_length: usize) -> Result<Prompt> {
    let mut prompt = Prompt { text: Escaped::verbatim(text), prefix_len: text.len(), ..Prompt::default() };
    let leading = vocab.leading_tokens()?;
    let lead = |tokens: Vec<_>| if tokens.starts_with(&leading) { tokens } else { [&leading[..], &tokens].concat() };
    let tokens = fit::encode_within(&prompt.text, vocab, context_length)?.map(lead);
    prompt.tokens = fit::check(tokens, context_length, "prompt", "Shorten it")?;
    prompt.echo.content = text.into();
    if request.constraint.as_ref().is_some_and(|constraint| constraint.scope == Some(Scope::Answer)) {
        prompt.answer_prefix = text.into();
    }
    Ok(prompt)
}

/// Ids are taken as they are, so there is no boundary to heal.
pub fn tokens(tokens: &[TokenId], vocab: &Vocab, context_length: usize) -> Result<Prompt> {
    if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocab.size()) {
        let message = format!("`prompt` holds token {token}, but this model's ids are below {}.", vocab.size());
        return Err(Error::invalid("prompt", message));
    }
    let mut prompt = Prompt {
        tokens: fit::check(Some(tokens.into()), context_length, "prompt", "Shorten it")?,
        ..Prompt::default()
    };
    let bytes: Vec<u8> = tokens.iter().flat_map(|&token| vocab.bytes(token)).copied().collect();
    prompt.echo.content = String::from_utf8_lossy(&bytes).into();
    Ok(prompt)
}
