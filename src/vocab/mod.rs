//! A model's tokens: text to tokens, and the bytes that each token writes.

mod bpe;
mod encode;
mod names;
mod tokenizer;
mod unigram;

use std::cell::OnceCell;

pub use bpe::{Bpe, BpeOptions};
pub use encode::{Encoded, Escaped};
pub use names::{Strings, TokenNames};
pub use tokenizer::{Notation, PairFormat, Subwords, Tokenizer};
pub use unigram::Unigram;

use crate::chat_format::TAG_TOKENS;
use crate::{Code, Error, Result};

/// A row of the model's embedding.
pub type TokenId = u32;

/// A set of tokens: token `t` is bit `t % 32` of word `t / 32`. Tokens past the last word are not in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TokenMask(pub Vec<u32>);

impl TokenMask {
    /// The empty set, with room for `size` tokens.
    pub fn none(size: usize) -> Self {
        Self(vec![0; size.div_ceil(32)])
    }

    /// Whether a token is in the set.
    pub fn allows(&self, token: TokenId) -> bool {
        self.0.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
    }

    /// The tokens in the set, in rising order.
    pub fn tokens(&self) -> impl Iterator<Item = TokenId> {
        let words = (0..).step_by(32).zip(&self.0).filter(|(_, word)| **word != 0);
        words.flat_map(|(first, word)| (0..32).filter(move |bit| word >> bit & 1 == 1).map(move |bit| first + bit))
    }

    /// Puts a token in, or takes it out.
    pub fn set(&mut self, token: TokenId, allowed: bool) {
        if let Some(word) = self.0.get_mut(token as usize / 32) {
            *word = *word & !(1 << (token % 32)) | u32::from(allowed) << (token % 32);
        }
    }
}

/// A model's tokenizer, and the bytes that each of its tokens writes.
pub struct Vocab {
    tokenizer: Tokenizer,
    /// What each token writes, end to end, and where that starts. One more entry gives the end.
    bytes: Vec<u8>,
    starts: Vec<u32>,
    added: TokenMask,
    writing: TokenMask,
    control: Vec<(String, TokenId)>,
    eos: Vec<TokenId>,
    /// The tokens that write something, in the order of their bytes.
    sorted: OnceCell<Vec<TokenId>>,
}

impl Vocab {
    /// Wraps the tokenizer of a model that has `size` logits and ends a turn with any of `eos`.
    pub fn new(tokenizer: Tokenizer, size: usize, mut eos: Vec<TokenId>) -> Result<Self> {
        eos.retain(|&token| (token as usize) < size);
        if eos.is_empty() {
            let message = "The model declares no end-of-sequence token. Set eos_token_id in its config.json.";
            return Err(Error::new(Code::InvalidModel, message));
        }

        let (mut added, mut silent, mut control) = (TokenMask::none(size), TokenMask::none(size), Vec::new());
        let added_tokens = tokenizer.added.get_added_tokens_decoder();
        for (&id, token) in added_tokens.iter().filter(|&(&id, _)| (id as usize) < size) {
            let is_tag = TAG_TOKENS.contains(&token.content.as_str());
            // Some vocabularies add runs of spaces, which are ordinary text.
            added.set(id, token.special || !token.content.trim_matches([' ', '▁', '\t', '\n']).is_empty());
            silent.set(id, token.special && !is_tag);
            // Qwen and DeepSeek leave some of their control tokens unmarked.
            if token.special || is_tag || token.content.starts_with("<|") || token.content.starts_with("<｜") {
                control.push((token.content.clone(), id));
            }
        }
        eos.iter().for_each(|&token| silent.set(token, true));
        control.sort();

        let (mut bytes, mut starts, mut writing) = (Vec::new(), vec![0], TokenMask::none(size));
        for id in 0..size as TokenId {
            let start = bytes.len();
            if let Some(name) = tokenizer.name(id).filter(|_| !silent.allows(id)) {
                tokenizer.notation.write(name, added_tokens.contains_key(&id), &mut bytes);
            }
            writing.set(id, bytes.len() > start);
            starts.push(bytes.len() as u32);
        }
        Ok(Self { tokenizer, bytes, starts, added, writing, control, eos, sorted: OnceCell::new() })
    }

    /// The number of logits.
    pub fn size(&self) -> usize {
        self.starts.len() - 1
    }

    /// What a token writes. Special tokens other than the tags of reasoning and calls write nothing, nor do unused ids.
    pub fn bytes(&self, token: TokenId) -> &[u8] {
        match self.starts.get(token as usize..) {
            Some(&[start, end, ..]) => &self.bytes[start as usize..end as usize],
            _ => &[],
        }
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

    /// The added token of this name.
    pub fn added_token(&self, name: &str) -> Option<TokenId> {
        self.tokenizer.id(name).filter(|&token| self.is_added(token))
    }

    /// The names of the added tokens.
    pub fn added_names(&self) -> impl Iterator<Item = &str> {
        self.tokenizer.added.get_vocab().keys().map(String::as_str)
    }

    /// The tokens that are special, are named as such, or are the tags of reasoning and calls, with their names.
    pub fn control_tokens(&self) -> &[(String, TokenId)] {
        &self.control
    }

    /// The tokens whose bytes begin with `start`, an exact match first.
    pub fn starting_with(&self, start: &[u8]) -> &[TokenId] {
        let sorted = self.sorted.get_or_init(|| self.sort_by_bytes());
        let rest = &sorted[sorted.partition_point(|&token| self.bytes(token) < start)..];
        &rest[..rest.partition_point(|&token| self.bytes(token).starts_with(start))]
    }

    fn sort_by_bytes(&self) -> Vec<TokenId> {
        // The first eight bytes, as a number, settle most comparisons without a look at the tokens.
        let head = |token| (0..8).fold(0, |head, at| head << 8 | u64::from(*self.bytes(token).get(at).unwrap_or(&0)));
        let writing = (0..self.size() as TokenId).filter(|&token| self.writing.allows(token));
        let mut tokens: Vec<_> = writing.map(|token| (head(token), token)).collect();
        tokens.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| self.bytes(a.1).cmp(self.bytes(b.1))));
        tokens.into_iter().map(|(_, token)| token).collect()
    }

    /// The tokens that write exactly these bytes.
    pub fn tokens_of(&self, bytes: &[u8]) -> &[TokenId] {
        let tokens = self.starting_with(bytes);
        &tokens[..tokens.partition_point(|&token| self.bytes(token).len() == bytes.len())]
    }
}

/// How many tokens two sequences share at their start.
pub fn common_length(a: &[TokenId], b: &[TokenId]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
