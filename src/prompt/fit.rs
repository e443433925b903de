//! Fits a prompt into the context, at a cost that follows the size of the context and not of the request.

use super::Prompt;
use crate::request::{Message, Request, Role};
use crate::vocab::{Escaped, TokenId, Vocab};
use crate::{Code, Error, Result};

/// Shortening a text changes its last few tokens only, so its start never has this many more than the whole.
const SLACK: usize = 64;

/// Well above what a token of ordinary text holds, so that a prompt that fits is tokenized once.
const BYTES_PER_TOKEN: usize = 8;

/// The ids of a text, or `None` as soon as its start alone is far too long for the context.
pub fn encode_within(text: &Escaped, vocab: &Vocab, context_length: usize) -> Result<Option<Vec<TokenId>>> {
    let too_many = context_length.saturating_add(SLACK);
    let mut window = too_many.saturating_mul(BYTES_PER_TOKEN);
    while window < text.text.len() {
        let start = text.text.char_indices().take_while(|(at, _)| *at < window).map(|(_, c)| c).collect();
        if vocab.encode(&Escaped { text: start, escape: text.escape })?.len() > too_many {
            return Ok(None);
        }
        window = window.saturating_mul(2);
    }
    vocab.encode(text).map(Some)
}

/// Refuses a prompt that is empty or leaves no room for a token. `tokens` is `None` if they were too many to count.
pub fn check(tokens: Option<Vec<TokenId>>, context_length: usize, param: &str, way_out: &str) -> Result<Vec<TokenId>> {
    let size = match tokens {
        Some(tokens) if tokens.is_empty() => {
            return Err(Error::invalid(param, "The prompt is empty. Give it some text."));
        }
        Some(tokens) if tokens.len() < context_length => return Ok(tokens),
        Some(tokens) => tokens.len().to_string(),
        None => format!("more than {context_length}"),
    };
    let message = format!(
        "The prompt has {size} tokens, and the context holds {context_length} with the reply. {way_out}, or load the \
         model with a greater `contextLength`."
    );
    Err(Error::new(Code::ContextLengthExceeded, message).at(param))
}

/// The most tokens that a truncated prompt may have. The reply gets `max_tokens`, but at most a quarter of the context.
pub fn budget(request: &Request, context_length: usize) -> usize {
    context_length - request.max_tokens.unwrap_or(usize::MAX).min(context_length / 4)
}

/// The prompt of the most recent turns that take at most `budget` tokens, or else of the last turn alone.
///
/// The search doubles and then halves the number of turns, so it builds few prompts, and none of a long past.
pub fn truncate(messages: &[Message], budget: usize, build: impl Fn(Vec<Message>) -> Result<Prompt>) -> Result<Prompt> {
    let starts = turn_starts(messages);
    let keep = |turns: usize| {
        let (old, recent) = messages.split_at(starts[starts.len() - turns]);
        let kept: Vec<_> = old.iter().filter(|message| message.role == Role::System).chain(recent).cloned().collect();
        let dropped_messages = messages.len() - kept.len();
        build(kept).map(|prompt| Prompt { dropped_messages, ..prompt })
    };

    let mut best = keep(1)?;
    let (mut fitting, mut too_many) = (1, starts.len() + 1);
    while fitting + 1 < too_many {
        let turns = if too_many > starts.len() { starts.len().min(2 * fitting) } else { fitting.midpoint(too_many) };
        match keep(turns) {
            Ok(prompt) if prompt.tokens.len() <= budget => (best, fitting) = (prompt, turns),
            Err(error) if !matches!(error.code, Code::ContextLengthExceeded | Code::LimitExceeded) => {
                return Err(error);
            }
            _ => too_many = turns,
        }
    }
    Ok(best)
}

/// A turn starts at the first message, and at each of the user's that does not stand between a call and its result.
fn turn_starts(messages: &[Message]) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut result_follows = false;
    for (index, message) in messages.iter().enumerate().skip(1).rev() {
        match message.role {
            Role::User if !result_follows => starts.push(index),
            Role::Tool => result_follows = true,
            Role::Assistant => result_follows = false,
            Role::User | Role::System => {}
        }
    }
    starts.push(0);
    starts.reverse();
    starts
}
