//! One request for embeddings, from its texts to its vectors.

use std::collections::VecDeque;

use super::request::{EmbeddingInput, EmbeddingRequest, Embeddings};
use crate::model::EmbeddingConfig;
use crate::vocab::{Escaped, TokenId, Vocab};
use crate::{Code, Error, Result};

pub(super) struct Job {
    pub id: u32,
    request: EmbeddingRequest,
    config: EmbeddingConfig,
    /// The most tokens in a text, with those that the tokenizer puts round it.
    most_tokens: usize,
    /// How many of the inputs have been tokenized.
    tokenized: usize,
    /// The texts that have not been put in a batch.
    waiting: VecDeque<Vec<TokenId>>,
    result: Embeddings,
}

impl Job {
    pub fn new(id: u32, request: EmbeddingRequest, config: EmbeddingConfig, most_tokens: usize) -> Self {
        let result = Embeddings { vectors: Vec::new(), tokens: 0, as_base64: request.as_base64 };
        Self { id, request, config, most_tokens, tokenized: 0, waiting: VecDeque::new(), result }
    }

    /// Tokenizes inputs until all are done or `budget` bytes are spent.
    pub fn tokenize(&mut self, vocab: &Vocab, budget: &mut usize) -> Result<()> {
        while *budget > 0
            && let Some(input) = self.request.inputs.get(self.tokenized)
        {
            let path = self.request.path(self.tokenized);
            let (tokens, cost) = match input {
                EmbeddingInput::Text(text) => {
                    let cased = if self.config.lowercase { text.to_lowercase() } else { text.clone() };
                    (vocab.encode(&Escaped::verbatim(cased)).map_err(|error| error.at(&path))?, text.len())
                }
                EmbeddingInput::Tokens(ids) => (own_tokens(ids, vocab, &path)?, ids.len()),
            };
            let tokens = self.fit(tokens, vocab, &path)?;
            *budget = budget.saturating_sub(cost);
            self.result.tokens += tokens.len();
            self.waiting.push_back(tokens);
            self.tokenized += 1;
        }
        Ok(())
    }

    /// A text between the tokenizer's own tokens, within the limit.
    fn fit(&self, mut tokens: Vec<TokenId>, vocab: &Vocab, path: &str) -> Result<Vec<TokenId>> {
        let (leading, trailing) = (vocab.leading_tokens()?, vocab.trailing_tokens()?);
        let (added, most) = (leading.len() + trailing.len(), self.most_tokens);
        let count = tokens.len() + added;
        if count > most && !(self.request.truncate && most > added) {
            let way_out = "Split it, or set `truncation` to \"auto\" to embed its start alone";
            let message = format!("`{path}` has {count} tokens, and this engine takes at most {most}. {way_out}.");
            return Err(Error::new(Code::ContextLengthExceeded, message).at(path));
        }
        if count == 0 {
            return Err(Error::invalid(path, format!("`{path}` has no tokens. Give some text.")));
        }
        tokens.truncate(most - added);
        Ok([leading, tokens, trailing].concat())
    }

    /// The length of the text to run next, if one is ready.
    pub fn next_length(&self) -> Option<usize> {
        self.waiting.front().filter(|_| self.tokenized == self.request.inputs.len()).map(Vec::len)
    }

    /// Takes that text.
    pub fn take_text(&mut self) -> Vec<TokenId> {
        self.waiting.pop_front().unwrap_or_default()
    }

    /// Takes the hidden states of the next text.
    pub fn receive(&mut self, states: &[f32], width: usize) {
        self.result.vectors.push(self.config.pool(states, width));
    }

    pub fn is_done(&self) -> bool {
        self.result.vectors.len() == self.request.inputs.len()
    }

    pub fn finish(self) -> Embeddings {
        self.result
    }
}

/// A caller's ids, less the tokens that go round every text if they are there already.
fn own_tokens(ids: &[TokenId], vocab: &Vocab, path: &str) -> Result<Vec<TokenId>> {
    if let Some(id) = ids.iter().find(|&&id| id as usize >= vocab.size()) {
        let message =
            format!("`{path}` holds the id {id}, but this model's ids are below {}. Send text.", vocab.size());
        return Err(Error::invalid(path, message));
    }
    let ids = ids.strip_prefix(vocab.leading_tokens()?.as_slice()).unwrap_or(ids);
    Ok(ids.strip_suffix(vocab.trailing_tokens()?.as_slice()).unwrap_or(ids).to_vec())
}
