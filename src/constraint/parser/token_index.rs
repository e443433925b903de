//! The vocabulary, arranged for computing masks. It is slow to build, so it is built a part at a time.

use llguidance::toktrie::{INVALID_TOKEN, SimpleVob, TokRxInfo, TokTrie};

use crate::constraint::grammar::{PREFIX_ONLY, SLICE_LENGTHS, plain_length};
use crate::vocab::{TokenId, Vocab};

const TRIES: usize = 4;

#[derive(Default)]
pub struct TokenIndex {
    /// Each token is in one of them.
    pub(super) tries: Vec<TokTrie>,
    /// Most tokens are a short run of plain characters. Where any such run may follow, they are allowed unseen.
    pub(super) slices: Vec<Slice>,
}

/// The tokens that are at most so many plain characters, and a trie of the others.
pub(super) struct Slice {
    pub tokens: SimpleVob,
    pub others: TokTrie,
}

impl TokenIndex {
    /// Builds the next part, and says whether there was one to build.
    pub fn grow(&mut self, vocab: &Vocab) -> bool {
        if self.tries.len() < TRIES {
            self.tries.push(trie_of(vocab, |token| trie_number(word(vocab, token)) == self.tries.len()));
            return true;
        }
        let Some(longest) = SLICE_LENGTHS.get(self.slices.len()) else { return false };
        let mut tokens = self.no_tokens();
        for token in 0..vocab.size() {
            let length = plain_length(word(vocab, token as TokenId));
            tokens.set(token, length.is_some_and(|length| longest.is_none_or(|longest| length <= longest)));
        }
        self.slices.push(Slice { others: trie_of(vocab, |token| !tokens.is_allowed(token)), tokens });
        true
    }

    pub(super) fn no_tokens(&self) -> SimpleVob {
        self.tries[0].alloc_token_set()
    }
}

/// Whether a model may write these bytes under a constraint. The last two values of a byte are markers, and not UTF-8.
pub fn is_writable(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte < PREFIX_ONLY)
}

fn word(vocab: &Vocab, token: TokenId) -> &[u8] {
    Some(vocab.bytes(token)).filter(|bytes| is_writable(bytes)).unwrap_or_default()
}

/// Tokens that start alike stay together, so that no byte is read twice. But up to half of them start with a space.
fn trie_number(word: &[u8]) -> usize {
    match *word {
        [b' ', second, ..] => usize::from(second % 2),
        [first, ..] => 2 + usize::from(first % 2),
        [] => 0,
    }
}

fn trie_of(vocab: &Vocab, has: impl Fn(TokenId) -> bool) -> TokTrie {
    let size = vocab.size() as TokenId;
    let words: Vec<_> =
        (0..size).map(|token| if has(token) { word(vocab, token).to_vec() } else { Vec::new() }).collect();
    TokTrie::from(&TokRxInfo::new(size, INVALID_TOKEN), &words)
}
