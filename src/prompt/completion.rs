//! The prompts of text completions, which go through no template.

use super::infill::Infill;
use super::window::Window;
use super::{Prompt, fit};
use crate::request::{Request, Scope};
use crate::vocab::{Encoded, Escaped, TokenId, Vocab, common_length};
use crate::{Code, Error, Pace, Result};

/// Text is all prefix, and starts with the tokenizer's BOS once.
pub async fn text(text: &str, request: &Request, vocab: &Vocab, context_length: usize, pace: &Pace) -> Result<Prompt> {
    let infill = (!request.suffix.is_empty()).then(|| Infill::of(vocab)).transpose()?;
    let leading = vocab.leading_tokens()?;
    let way_out = if request.truncate { "Shorten it" } else { "Shorten it, set `truncation: \"auto\"`" };
    let mut window = Window::whole(text, &request.suffix, context_length);
    let build = async |window: &Window| {
        let prompt = match &infill {
            Some(infill) => infill.prompt(window, request.token_healing, vocab)?,
            None => Prompt {
                text: Escaped::verbatim(window.before()),
                prefix_len: window.before().len(),
                ..Prompt::default()
            },
        };
        let mut encoded = vocab.encode_start(&prompt.text, context_length, pace).await?;
        if !encoded.tokens.starts_with(&leading) {
            encoded.tokens = [&leading[..], &encoded.tokens].concat();
        }
        Ok(Prompt { tokens: fit::check(encoded, context_length, "prompt", way_out)?, ..prompt })
    };

    let mut built: Result<Prompt> = build(&window).await;
    let budget = fit::budget(request, context_length);
    let is_too_long = |built: &Result<Prompt>| match built {
        Ok(prompt) => prompt.tokens.len() > budget,
        Err(error) => error.code == Code::ContextLengthExceeded,
    };
    if request.truncate && is_too_long(&built) {
        window.shrink_to(budget, vocab, pace).await?;
        built = build(&window).await;
        // A tokenizer that normalizes its text can make more tokens of it than were counted.
        while is_too_long(&built) && window.halve() {
            built = build(&window).await;
        }
    }
    let mut prompt = built?;
    prompt.echo.content = text.into();
    // Only a constraint can say where its match ends.
    if request.ignore_eos || request.constraint.is_some() {
        prompt.end_tokens.clear();
    }
    if request.constraint.as_ref().is_some_and(|constraint| constraint.scope == Some(Scope::Answer)) {
        prompt.answer_prefix = text.into();
    }
    Ok(prompt)
}

/// Ids are taken as they are, so there is nothing to heal.
pub fn tokens(tokens: &[TokenId], request: &Request, vocab: &Vocab, context_length: usize) -> Result<Prompt> {
    if let Some(token) = tokens.iter().find(|&&token| token as usize >= vocab.size()) {
        let message = format!("`prompt` holds token {token}, but this model's ids are below {}.", vocab.size());
        return Err(Error::invalid("prompt", message));
    }
    let kept = if request.truncate {
        truncate_tokens(tokens, fit::budget(request, context_length), vocab)?
    } else {
        tokens.into()
    };
    let encoded = Encoded { tokens: kept, is_whole: true };
    let mut prompt =
        Prompt { tokens: fit::check(encoded, context_length, "prompt", "Shorten it")?, ..Prompt::default() };
    let bytes: Vec<u8> = tokens.iter().flat_map(|&token| vocab.bytes(token)).copied().collect();
    prompt.echo.content = String::from_utf8_lossy(&bytes).into();
    Ok(prompt)
}

/// Drops ids from after the BOS, a quarter of the budget at a time, so that a prompt that grows mostly starts alike.
fn truncate_tokens(tokens: &[TokenId], budget: usize, vocab: &Vocab) -> Result<Vec<TokenId>> {
    let (leading, rest) = tokens.split_at(common_length(tokens, &vocab.leading_tokens()?));
    let dropped = tokens.len().saturating_sub(budget).next_multiple_of((budget / 4).max(1));
    Ok([leading, &rest[dropped.min(rest.len())..]].concat())
}
