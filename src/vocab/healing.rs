//! The ways in which a model could have tokenized the end of a prefix.
//!
//! `It is unbeli` tokenizes as ` un`, `b`, `eli`, a path that the model never takes to ` unbelie`, `vable`. So every
//! byte near the end is tried as the start of a last token that goes past the prefix.

use super::{TokenId, Vocab};

/// How many tokens at the end of a prompt are looked at: the longest token's worth, and some context to tokenize it in.
const WINDOW: usize = 48;

/// One place at which the last token could have started.
#[derive(Clone, Debug, PartialEq)]
pub struct Backtrack {
    /// How many of the prompt's own tokens come before it.
    pub kept: usize,
    /// The tokens between those and this place. Empty where it is between two of the prompt's tokens.
    pub branch: Vec<TokenId>,
    /// The bytes of the prefix after this place.
    pub overlap: usize,
    /// The tokens that begin with those bytes and go past them, in the order of their bytes.
    pub candidates: Vec<TokenId>,
}

impl Vocab {
    /// The backtracks of a prompt that ends with `prefix`. None is inside an added token, or at the prompt's first token,
    /// whose probability the model cannot give.
    pub fn backtracks(&self, prompt: &[TokenId], prefix: &[u8]) -> Vec<Backtrack> {
        let is_text = |token: TokenId| !self.is_added(token) && !self.bytes(token).is_empty();
        let first = prompt.len() - prompt.iter().rev().take(WINDOW).take_while(|&&token| is_text(token)).count();
        let mut tail = Vec::new();
        let mut edges = Vec::new();
        for &token in &prompt[first..] {
            edges.push(tail.len());
            tail.extend_from_slice(self.bytes(token));
        }

        // Text is tokenized again from an edge at which that gives the prompt's own tokens.
        let anchor = std::cell::LazyCell::new(|| {
            (0..edges.len()).find(|&index| self.encode_bytes(&tail[edges[index]..]) == prompt[first + index..])
        });
        let before = |at: usize| match edges.binary_search(&at) {
            Ok(index) => (first + index, Vec::new()),
            Err(next) => {
                let from = anchor.map_or(next - 1, |anchor| anchor.min(next - 1));
                let tokens = self.encode_bytes(&tail[edges[from]..at]);
                let same = common_length(&tokens, &prompt[first + from..]);
                (first + from + same, tokens[same..].to_vec())
            }
        };

        let mut backtracks = Vec::new();
        for at in (earliest_start(&tail, &edges, prefix)..tail.len()).rev() {
            let rest = &tail[at..];
            let candidates = &self.starting_with(rest)[self.tokens_of(rest).len()..];
            if candidates.is_empty() {
                continue;
            }
            let (kept, branch) = before(at);
            let written: usize = prompt[first..kept].iter().chain(&branch).map(|&token| self.bytes(token).len()).sum();
            if kept > 0 && written == at {
                backtracks.push(Backtrack { kept, branch, overlap: rest.len(), candidates: candidates.to_vec() });
            }
        }
        backtracks
    }
}

/// Where the prefix starts in `tail`. A space just before its first word counts as the word's, since tokens carry
/// their leading space, and SentencePiece adds one to the start of any text.
fn earliest_start(tail: &[u8], edges: &[usize], prefix: &[u8]) -> usize {
    let start = tail.len() - tail.iter().rev().zip(prefix.iter().rev()).take_while(|(a, b)| a == b).count();
    let word_starts = tail.get(start).is_some_and(|byte| !byte.is_ascii_whitespace());
    match start.checked_sub(1) {
        Some(space) if word_starts && tail[space] == b' ' && edges.contains(&space) => space,
        _ => start,
    }
}

/// How many tokens two sequences share at their start.
pub fn common_length(a: &[TokenId], b: &[TokenId]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
