//! Text to tokens, and tokens to bytes.

mod encode;
mod healing;
mod mask;
mod token_bytes;

use std::cell::OnceCell;

pub use encode::Escaped;
pub use healing::{Backtrack, common_length};
pub use mask::TokenMask;
use tokenizers::Tokenizer;

use crate::chat_format::TAG_TOKENS;
use crate::{Code, Error, Result};

/// A row of the model's embedding.
pub type TokenId = u32;

/// A model's tokenizer, and the bytes that each of its tokens writes.
pub struct Vocab {
    tokenizer: Tokenizer,
    bytes: Vec<Box<[u8]>>,
    added: TokenMask,
    writing: TokenMask,
    control: Vec<(String, TokenId)>,
    eos: Vec<TokenId>,
    /// The tokens that write something, in the order of their bytes.
    sorted: OnceCell<Vec<TokenId>>,
}

impl Vocab {
    /// Wraps the tokenizer of a model that has `size` logits and ends a turn with any of `eos`.
    pub fn new(mut tokenizer: Tokenizer, size: usize, mut eos: Vec<TokenId>) -> Result<Self> {
        eos.retain(|&token| (token as usize) < size);
        if eos.is_empty() {
            let message = "The model declares no end-of-sequence token. Set eos_token_id in its config.json.";
            return Err(Error::new(Code::InvalidModel, message));
        }
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| Error::internal(error.to_string()))?;

        let mut bytes = token_bytes::token_bytes(&tokenizer, size)?;
        let mut added = TokenMask::none(size);
        let mut control = Vec::new();
        for (id, token) in tokenizer.get_added_tokens_decoder() {
            let Some(written) = bytes.get_mut(id as usize) else { continue };
            let is_tag = TAG_TOKENS.contains(&token.content.as_str());
            // Some vocabularies add runs of spaces, which are ordinary text.
            added.set(id, token.special || !token.content.trim_matches([' ', '▁', '\t', '\n']).is_empty());
            if token.special && !is_tag {
                *written = Box::default();
            }
            if token.special || is_tag {
                control.push((token.content, id));
            }
        }
        for &token in &eos {
            bytes[token as usize] = Box::default();
        }
        control.sort();
        let mut writing = TokenMask::none(size);
        (0..).zip(&bytes).for_each(|(token, bytes)| writing.set(token, !bytes.is_empty()));
        Ok(Self { tokenizer, bytes, added, writing, control, eos, sorted: OnceCell::new() })
    }

    /// The number of logits.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// What a token writes. Special tokens other than the tags of reasoning and calls write nothing, nor do unused ids.
    pub fn bytes(&self, token: TokenId) -> &[u8] {
        self.bytes.get(token as usize).map_or(&[], |bytes| bytes)
    }

    /// What a token writes, or its name if it is a special token.
    pub fn label(&self, token: TokenId) -> &[u8] {
        let name = || self.control.iter().find(|(_, id)| *id == token).map(|(name, _)| name.as_bytes());
        Some(self.bytes(token)).filter(|bytes| !bytes.is_empty()).or_else(name).unwrap_or_default()
    }

    /// The tokens that write something.
    pub fn writing(&self) -> &TokenMask {
        &self.writing
    }

    /// The tokens that end a turn, at least one.
    pub fn eos(&self) -> &[TokenId] {
        &self.eos
    }

    /// Whether the tokenizer matches this token whole, before it splits the text.
    pub fn is_added(&self, token: TokenId) -> bool {
        self.added.allows(token)
    }

    /// The tokens marked special and the tags of reasoning and calls, with their names.
    pub fn control_tokens(&self) -> &[(String, TokenId)] {
        &self.control
    }

    /// The tokens whose bytes begin with `start`, an exact match first.
    pub fn starting_with(&self, start: &[u8]) -> &[TokenId] {
        let sorted = self.sorted.get_or_init(|| {
            let mut tokens: Vec<_> = (0..self.size() as TokenId).filter(|&id| self.writing.allows(id)).collect();
            tokens.sort_by_key(|&token| self.bytes(token));
            tokens
        });
        let rest = &sorted[sorted.partition_point(|&token| self.bytes(token) < start)..];
        &rest[..rest.partition_point(|&token| self.bytes(token).starts_with(start))]
    }

    /// The tokens that write exactly these bytes.
    pub fn tokens_of(&self, bytes: &[u8]) -> &[TokenId] {
        let tokens = self.starting_with(bytes);
        &tokens[..tokens.partition_point(|&token| self.bytes(token).len() == bytes.len())]
    }
}
