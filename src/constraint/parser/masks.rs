//! Finds the tokens that may come next, by walking the vocabulary's trie.

use std::rc::Rc;

use llguidance::derivre::StateID;
use llguidance::toktrie::{self, INVALID_TOKEN, SimpleVob, TokRxInfo, TokTrie};

use super::{Parser, Position};
use crate::constraint::grammar::{Freedom, PREFIX_ONLY, SLICE_LENGTHS, plain_length};
use crate::constraint::work::{self, Exhausted, Metered};
use crate::vocab::{TokenId, Vocab};

/// The nodes of the trie that are passed in a unit of work, where the lexer has met them before.
const NODES_PER_UNIT: usize = 2;

/// The vocabulary, arranged for computing masks.
pub struct TokenIndex {
    trie: TokTrie,
    /// Most tokens are a short run of plain characters. Where any such run may follow, they are allowed unseen.
    slices: Vec<Slice>,
}

/// The tokens that are at most so many plain characters, and a trie of the others.
struct Slice {
    tokens: SimpleVob,
    others: TokTrie,
}

impl TokenIndex {
    pub fn new(vocab: &Vocab) -> Self {
        let size = vocab.size() as TokenId;
        let word = |token| Some(vocab.bytes(token)).filter(|bytes| is_writable(bytes)).unwrap_or_default().to_vec();
        let words: Vec<_> = (0..size).map(word).collect();
        let trie = TokTrie::from(&TokRxInfo::new(size, INVALID_TOKEN), &words);
        let lengths: Vec<_> = words.iter().map(|word| plain_length(word)).collect();
        let slice = |longest: Option<usize>| {
            let (mut tokens, mut others) = (trie.alloc_token_set(), trie.alloc_token_set());
            for (token, length) in lengths.iter().enumerate() {
                let fits = length.is_some_and(|length| longest.is_none_or(|longest| length <= longest));
                if fits { &mut tokens } else { &mut others }.set(token, true);
            }
            Slice { tokens, others: trie.filter(&others) }
        };
        Self { slices: SLICE_LENGTHS.map(slice).into(), trie }
    }
}

/// Whether a model may write these bytes under a constraint. The last two values of a byte are markers, and not UTF-8.
pub fn is_writable(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte < PREFIX_ONLY)
}

impl Parser {
    /// The tokens that may follow the `pending` bytes.
    pub fn mask(&mut self, index: &TokenIndex, at: Position, pending: &[u8]) -> Metered<Rc<SimpleVob>> {
        let key = (at.row, at.state, !pending.is_empty());
        if let Some(mask) = self.masks.get(key) {
            return Ok(mask);
        }
        let (mut mask, trie) = match self.widest_slice(index, at.state)? {
            Some(slice) => (slice.tokens.clone(), &slice.others),
            None => (index.trie.alloc_token_set(), &index.trie),
        };
        let mut walk = Walk { parser: self, positions: vec![at], text: pending.to_vec(), outcome: Ok(()) };
        trie.add_bias(&mut walk, &mut mask, &[]);
        walk.outcome?;

        let mask = Rc::new(mask);
        // Under a check, the mask depends on the text and not only on the state.
        if pending.is_empty() || !self.facts(at.state)?.checked {
            self.masks.insert(key, mask.clone());
        }
        Ok(mask)
    }

    fn widest_slice<'a>(&mut self, index: &'a TokenIndex, state: StateID) -> Metered<Option<&'a Slice>> {
        for (number, slice) in index.slices.iter().enumerate() {
            if self.lexer.takes_all(state, self.rules.lexer.extra_lexeme(number))? {
                return Ok(Some(slice));
            }
        }
        Ok(None)
    }
}

/// A path into the trie. Once the work has run out it refuses every byte, which ends the walk.
struct Walk<'a> {
    parser: &'a mut Parser,
    positions: Vec<Position>,
    text: Vec<u8>,
    outcome: Metered<()>,
}

impl toktrie::Recognizer for Walk<'_> {
    #[inline]
    fn try_push_byte(&mut self, byte: u8) -> bool {
        let (Ok(()), Some(&at)) = (self.outcome, self.positions.last()) else { return false };
        self.text.push(byte);
        match self.parser.step(at, &self.text, Freedom::Model) {
            Ok(Some(next)) => {
                self.positions.push(next);
                return true;
            }
            Ok(None) => {}
            Err(Exhausted) => self.outcome = Err(Exhausted),
        }
        self.text.pop();
        false
    }

    #[inline]
    fn pop_bytes(&mut self, count: usize) {
        self.positions.truncate(self.positions.len().saturating_sub(count));
        self.text.truncate(self.text.len().saturating_sub(count));
    }

    fn save_stats(&mut self, nodes: usize) {
        self.outcome = self.outcome.and(work::spend(nodes / NODES_PER_UNIT));
    }

    fn collapse(&mut self) {}

    fn trie_finished(&mut self) {}
}
