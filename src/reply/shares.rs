//! Credits each token with its share of the reply's parts.

use std::collections::VecDeque;

use crate::output::TokenLogprobs;

/// Where some bytes went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Destination {
    pub content: bool,
    pub reasoning: bool,
}

/// The tokens whose bytes have not all been placed.
#[derive(Clone, Default)]
pub(super) struct Shares {
    open: VecDeque<Token>,
    pub reasoning_tokens: usize,
}

#[derive(Clone)]
struct Token {
    unplaced: usize,
    content: Vec<u8>,
    reasoning: bool,
    logprobs: Option<TokenLogprobs>,
}

impl Shares {
    pub fn push(&mut self, length: usize, logprobs: Option<TokenLogprobs>) {
        if length > 0 {
            self.open.push_back(Token { unplaced: length, content: Vec::new(), reasoning: false, logprobs });
        }
    }

    /// Places the next bytes, and adds the entries of the tokens that they complete.
    pub fn place(&mut self, mut bytes: &[u8], to: Destination, entries: &mut Vec<TokenLogprobs>) {
        while let Some(token) = self.open.front_mut().filter(|_| !bytes.is_empty()) {
            let (own, rest) = bytes.split_at(token.unplaced.min(bytes.len()));
            bytes = rest;
            token.unplaced -= own.len();
            token.reasoning |= to.reasoning;
            if to.content {
                token.content.extend_from_slice(own);
            }
            if token.unplaced == 0 {
                self.close_first(entries);
            }
        }
    }

    /// Gives the first open token its entry, for what has been placed of it.
    pub fn close_first(&mut self, entries: &mut Vec<TokenLogprobs>) {
        let Some(token) = self.open.pop_front() else { return };
        self.reasoning_tokens += usize::from(token.reasoning);
        if let Some(mut entry) = token.logprobs.filter(|_| !token.content.is_empty()) {
            entry.chosen.bytes = token.content;
            entries.push(entry);
        }
    }
}
