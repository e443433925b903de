//! Text to token ids.

use tokenizers::{Model, OffsetType, PreTokenizer};

use super::{TokenId, Vocab};
use crate::{Code, Error, Result};

/// Text in which some control tokens are broken up by an escape character, so that they encode as plain text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Escaped {
    /// The text, escapes included.
    pub text: String,
    /// A character that stands in the text only as an escape, if any was needed.
    pub escape: Option<char>,
}

impl Escaped {
    /// A text with no escapes, so that every control token in it is one.
    pub fn verbatim(text: impl Into<String>) -> Self {
        Self { text: text.into(), escape: None }
    }

    /// The text that the model reads.
    pub fn plain(&self) -> String {
        self.text.chars().filter(|&c| Some(c) != self.escape).collect()
    }
}

impl Vocab {
    /// The ids of a prompt, with no special tokens added.
    pub fn encode(&self, prompt: &Escaped) -> Result<Vec<TokenId>> {
        self.encode_text(&prompt.text, prompt.escape)
    }

    /// The ids that the tokenizer puts before raw text, such as BOS.
    pub fn leading_tokens(&self) -> Result<Vec<TokenId>> {
        let sample = self.tokenizer.encode_fast("a", true).map_err(unencodable)?;
        let added = sample.get_special_tokens_mask().iter().take_while(|&&special| special == 1).count();
        Ok(sample.get_ids().iter().copied().take(added).collect())
    }

    /// Ids that write exactly these bytes in the middle of a text. They stop early at a byte that no token writes.
    pub fn encode_bytes(&self, bytes: &[u8]) -> Vec<TokenId> {
        // The anchor takes the space that SentencePiece puts before a text, and merges with nothing.
        const ANCHOR: &str = "\u{2}";
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let anchor = self.encode_text(ANCHOR, None).unwrap_or_default();
        let anchored = self.encode_text(&format!("{ANCHOR}{text}"), None).unwrap_or_default();
        let mut usual = anchored.strip_prefix(anchor.as_slice()).unwrap_or_default().iter().copied();

        let mut tokens = Vec::new();
        let mut rest = bytes;
        let fits =
            |token: &TokenId, rest: &[u8]| !self.bytes(*token).is_empty() && rest.starts_with(self.bytes(*token));
        while let Some(token) = usual.next().filter(|token| fits(token, rest)).or_else(|| self.longest_at(rest)) {
            rest = &rest[self.bytes(token).len()..];
            tokens.push(token);
        }
        tokens
    }

    fn longest_at(&self, bytes: &[u8]) -> Option<TokenId> {
        let starts = (1..=bytes.len()).map(|end| &bytes[..end]);
        let viable = starts.take_while(|start| !self.starting_with(start).is_empty());
        viable.filter_map(|start| self.tokens_of(start).last().copied()).last()
    }

    /// The tokenizer's own steps, with the escapes taken out once added tokens have been matched.
    fn encode_text(&self, text: &str, escape: Option<char>) -> Result<Vec<TokenId>> {
        let steps = || {
            let tokenizer = &self.tokenizer;
            let mut pieces = tokenizer.get_added_vocabulary().extract_and_normalize(tokenizer.get_normalizer(), text);
            if let Some(escape) = escape {
                pieces.normalize(|piece| {
                    piece.filter(|c| c != escape);
                    Ok(())
                })?;
            }
            if let Some(splitter) = tokenizer.get_pre_tokenizer() {
                splitter.pre_tokenize(&mut pieces)?;
            }
            pieces.tokenize(|piece| tokenizer.get_model().tokenize(piece.get()))?;
            pieces.into_encoding(None, 0, OffsetType::None)
        };
        let tokens = steps().map_err(unencodable)?.get_ids().to_vec();
        match tokens.iter().find(|&&token| token as usize >= self.size()) {
            Some(token) => Err(unencodable(format!("it holds token {token}, which the model has no weights for"))),
            None => Ok(tokens),
        }
    }
}

fn unencodable(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidRequest, format!("The text cannot be tokenized: {cause}."))
}
