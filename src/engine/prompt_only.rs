//! Running a prompt for its own sake: to have it cached, or for the logprobs of its tokens.

use std::rc::Rc;

use super::event::Event;
use super::generation_config::GenerationConfig;
use super::query_set::{BranchQuery, QuerySet};
use super::sequence::Position;
use crate::Result;
use crate::backend::QueryKind;
use crate::output::PromptToken;
use crate::prompt::Prompt;
use crate::vocab::TokenId;

/// A prompt that has to run before anything is written.
pub struct PromptOnly {
    pub query_set: QuerySet,
    /// The tokens whose logprobs are wanted, each with its place in the echoed text.
    scored: Vec<(TokenId, usize)>,
    characters: usize,
}

impl PromptOnly {
    /// Runs the prompt, and caches the logits after it for the request that will go on from there.
    pub fn warming(prompt: &Prompt) -> Self {
        let mut query_set = QuerySet::new(prompt.tokens.len(), 1);
        query_set.push(&[], QueryKind::Logprobs(Vec::new()));
        Self { query_set, scored: Vec::new(), characters: 0 }
    }

    /// Asks about each token as if it were forced, so that only a few numbers a token are ever held.
    pub fn scoring(prompt: &Prompt, config: &GenerationConfig) -> Self {
        let (first, rest) = prompt.tokens.split_at(prompt.tokens.len().min(1));
        let mut query_set = QuerySet::new(first.len(), 0);
        let branch: Rc<[TokenId]> = rest.into();
        for (length, &token) in rest.iter().enumerate() {
            for kind in Position::Forced(token).queries(config) {
                query_set.queries.push(BranchQuery { tokens: Rc::clone(&branch), length, kind });
            }
        }
        let offsets = text_offsets(prompt.tokens.iter().map(|&token| config.vocab.label(token)), &prompt.echo.content);
        Self {
            query_set,
            scored: prompt.tokens.iter().copied().zip(offsets).collect(),
            characters: prompt.echo.content.chars().count(),
        }
    }

    /// The prompt's tokens with their logprobs, once the query set is answered. There are none if none were wanted.
    pub fn finish(self, config: &GenerationConfig) -> Result<Event> {
        let mut results = self.query_set.results.into_iter();
        let mut tokens = Vec::new();
        for (token, offset) in self.scored {
            let logprobs =
                if tokens.is_empty() { None } else { Position::Forced(token).decide(config, &mut results)?.logprobs };
            tokens.push(PromptToken { bytes: config.vocab.label(token).to_vec(), offset, logprobs });
        }
        Ok(Event::PromptLogprobs { first_choice: config.first_choice, tokens, characters: self.characters })
    }
}

/// The character of the text in which each token starts. A BOS or a space that the tokenizer added is not in the text.
fn text_offsets<'a>(labels: impl Iterator<Item = &'a [u8]>, text: &str) -> Vec<usize> {
    let starts_character = |byte: &u8| !matches!(byte, 0x80..0xC0);
    let (mut rest, mut characters, mut offsets) = (text.as_bytes(), 0, Vec::new());
    for label in labels {
        offsets.push(characters - usize::from(rest.first().is_some_and(|byte| !starts_character(byte))));
        let unspaced = label.strip_prefix(b" ").unwrap_or(label);
        if let Some(written) = [label, unspaced].into_iter().find(|bytes| rest.starts_with(bytes)) {
            characters += written.iter().filter(|byte| starts_character(byte)).count();
            rest = &rest[written.len()..];
        }
    }
    offsets
}
