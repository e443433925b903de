//! llguidance's parser, driven by bytes.

use std::rc::Rc;
use std::sync::Arc;

use llguidance::earley::lexerspec::LexerSpec;
use llguidance::earley::{Parser, ParserRecognizer, SlicedBiasComputer};
use llguidance::toktrie::{INVALID_TOKEN, Recognizer as _, SimpleVob, TokEnv, TokRxInfo, TokTrie, TokenizerEnv};

use super::grammar::{PREFIX_ONLY, Rules};
use super::json::Dialect;
use super::limits::{self, LEXER_FUEL};
use super::refused;
use crate::vocab::{TokenId, Vocab};
use crate::{Code, Error, Result};

/// The vocabulary, arranged for computing masks.
pub struct TokenIndex {
    trie: TokEnv,
    slicer: SlicedBiasComputer,
}

struct Trie(TokTrie);

impl TokenizerEnv for Trie {
    fn tok_trie(&self) -> &TokTrie {
        &self.0
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<TokenId> {
        self.0.greedy_tokenize(bytes)
    }
}

impl TokenIndex {
    pub fn new(vocab: &Vocab) -> Result<Self> {
        let size = vocab.size() as TokenId;
        let spelling = |token| Some(vocab.bytes(token)).filter(|bytes| is_writable(bytes)).unwrap_or_default().to_vec();
        let words: Vec<_> = (0..size).map(spelling).collect();
        let trie: TokEnv = Arc::new(Trie(TokTrie::from(&TokRxInfo::new(size, INVALID_TOKEN), &words)));
        // Most tokens are a short run of plain characters. Where any such run may follow, they are allowed unseen.
        let slices = ["{1,10}", "{1,30}", "+"].map(|count| format!(r#"[^"\\\x00-\x1F\x7F]{count}"#));
        let slicer = SlicedBiasComputer::new(&trie, &slices).map_err(|error| Error::internal(error.to_string()))?;
        Ok(Self { trie, slicer })
    }
}

/// Whether a model may write these bytes under a constraint. The last two values of a byte are markers, and not UTF-8.
pub fn is_writable(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte < PREFIX_ONLY)
}

/// A place in a grammar. Clones move independently, and share the lexer's states, which are built on demand.
#[derive(Clone)]
pub struct Recognizer {
    parser: Parser,
    index: Rc<TokenIndex>,
}

impl Recognizer {
    pub fn new(Rules { grammar, mut lexer }: Rules, index: Rc<TokenIndex>) -> Result<Self> {
        lexer.add_extra_lexemes(&index.slicer.extra_lexemes());
        try_first_bytes(&lexer)?;
        let grammar = grammar.compile(lexer, &limits::parser()).map_err(refused)?;
        let parser = Parser::new(index.trie.clone(), Arc::new(grammar), limits::parser(), Arc::default());
        Ok(Self { parser: parser.map_err(too_costly)?, index })
    }

    /// The tokens that may come next.
    pub fn mask(&mut self) -> Result<SimpleVob> {
        let mask = self.parser.compute_bias(&self.index.slicer, &[]);
        self.check().map(|()| mask)
    }

    pub fn allows(&mut self, bytes: &[u8]) -> Result<bool> {
        self.look_ahead(|walk| bytes.iter().all(|&byte| walk.try_push_byte(byte)))
    }

    /// Keeps those of `bytes` that may come next.
    pub fn retain_next(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        self.look_ahead(|walk| {
            bytes.retain(|&byte| {
                let allowed = walk.try_push_byte(byte);
                walk.pop_bytes(allowed.into());
                allowed
            });
        })
    }

    /// Moves past bytes that are allowed.
    pub fn accept(&mut self, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            self.refuel();
            self.parser.apply_token(bytes, INVALID_TOKEN).map_err(too_costly)?;
        }
        self.check()
    }

    /// Moves past as much of a prefix as can start a match, and says how many bytes that is.
    pub fn read(&mut self, prefix: &str, dialect: Dialect) -> Result<usize> {
        for (offset, byte) in prefix.bytes().enumerate() {
            if dialect == Dialect::AnyPrefix && self.allows(&[PREFIX_ONLY, byte])? {
                self.accept(&[PREFIX_ONLY, byte])?;
            } else if self.allows(&[byte])? {
                self.accept(&[byte])?;
            } else {
                return Ok(offset);
            }
        }
        Ok(prefix.len())
    }

    /// Whether the text so far is a whole match.
    pub fn can_end(&mut self) -> bool {
        self.parser.is_accepting()
    }

    /// The memory that the shared lexer holds, unless it has run out of fuel, after which it is of no use.
    pub fn lexer_bytes(&self) -> Option<usize> {
        Some(self.parser.lexer_stats()).filter(|stats| !stats.error).map(|stats| stats.num_bytes)
    }

    fn look_ahead<T>(&mut self, look: impl FnOnce(&mut ParserRecognizer) -> T) -> Result<T> {
        let seen = self.parser.with_recognizer(|walk| {
            walk.trie_started("");
            let seen = look(walk);
            walk.trie_finished();
            seen
        });
        self.check().map(|()| seen)
    }

    /// The lexer gets its fuel for a step when asked for a mask. This asks about a byte that starts no token.
    pub fn refuel(&mut self) {
        self.parser.compute_bias(&self.index.slicer, &[PREFIX_ONLY]);
    }

    fn check(&self) -> Result<()> {
        self.parser.get_error().map_or(Ok(()), |error| Err(too_costly(error.message())))
    }
}

/// A new parser tries every first byte on every lexeme, with no limit on the work. This does the same under one.
fn try_first_bytes(lexer: &LexerSpec) -> Result<()> {
    let mut automaton = lexer.to_regex_vec(&mut limits::parser()).map_err(|_| LEXER_FUEL.exceeded())?;
    automaton.set_fuel(LEXER_FUEL.most as u64);
    let start = automaton.initial_state(&lexer.all_lexemes());
    (0..=u8::MAX).for_each(|byte| _ = automaton.transition(start, byte));
    if automaton.has_error() { Err(LEXER_FUEL.exceeded()) } else { Ok(()) }
}

fn too_costly(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::LimitExceeded,
        format!("The constraint is too costly to follow ({cause}). Make it less ambiguous."),
    )
}
