//! Follows one text through one grammar, within limits on its work and on its parser's memory.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use llguidance::toktrie::SimpleVob;

use super::budget::{Exhausted, Metered, TurnBudget};
use super::grammar::{Expected, Freedom, PREFIX_ONLY, Rules};
use super::json::Dialect;
use super::limits::{PARSER_BYTES, WORK};
use super::omission::MemberPart;
use super::parser::{Parser, Position, TokenIndex};
use crate::Result;

/// A place in a grammar. Clones move independently, and share all that has been worked out about the grammar.
#[derive(Clone)]
pub struct Recognizer {
    shared: Rc<Shared>,
    index: Rc<TokenIndex>,
    at: Position,
    /// The bytes since the last whole lexeme.
    pending: Vec<u8>,
    /// The work that is left for questions about this place.
    allowance: usize,
    /// The budget of the request that follows this text.
    pub turn: TurnBudget,
}

impl Recognizer {
    pub fn new(rules: Rules, index: Rc<TokenIndex>) -> Result<Self> {
        let shared = Shared::new(Rc::new(rules))?;
        let at = shared.parser.borrow_mut().start()?;
        Ok(Self { shared, index, at, pending: Vec::new(), allowance: WORK.most, turn: TurnBudget::default() })
    }

    pub fn rules(&self) -> Rc<Rules> {
        self.shared.parser.borrow().rules.clone()
    }

    /// The memory that the shared parser holds, unless it is of no more use.
    pub fn bytes(&self) -> Option<usize> {
        self.shared.parser.borrow().bytes()
    }

    /// The tokens that may come next.
    pub fn compute_mask(&mut self) -> Result<Rc<SimpleVob>> {
        let index = self.index.clone();
        self.ask(|parser, at, text| parser.compute_mask(&index, at, text))
    }

    pub fn allows(&mut self, bytes: &[u8]) -> Result<bool> {
        self.ask(|parser, at, text| Ok(follow(parser, at, text, bytes, Freedom::Model)?.is_some()))
    }

    /// Keeps those of `bytes` that may come next.
    pub fn retain_next(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        *bytes = self.ask(|parser, at, text| {
            parser.rules.budget.spend(bytes.len() / 2)?;
            let mut kept = Vec::new();
            for &byte in &*bytes {
                kept.extend(follow(parser, at, text, &[byte], Freedom::Model)?.map(|_| byte));
            }
            Ok(kept)
        })?;
        Ok(())
    }

    /// Moves past a byte that is allowed, and says where that leaves it in a member that may be left out.
    pub fn consume_byte(&mut self, byte: u8) -> Result<MemberPart> {
        self.allowance = WORK.most;
        self.advance(&[byte], Freedom::Model)?;
        Ok(self.shared.parser.borrow().member_part(self.at))
    }

    /// Whether the text so far is a whole match.
    pub fn is_accepting(&mut self) -> Result<bool> {
        self.ask(|parser, at, text| parser.is_accepting(at, text))
    }

    /// The shortest text that makes a whole match of the text so far, unless none is found.
    pub fn shortest_completion(&mut self) -> Result<Option<Vec<u8>>> {
        self.ask(|parser, at, text| parser.shortest_completion(at, text))
    }

    /// Says how many bytes of a prefix can start a match. If that is all of them, the recognizer is then past them.
    pub fn read(&mut self, prefix: &str, dialect: Dialect) -> Result<usize> {
        if prefix.is_empty() {
            return Ok(0);
        }
        self.begin_prefix()?;
        for (offset, byte) in prefix.bytes().enumerate() {
            if !self.read_byte(byte, dialect)? {
                return Ok(offset);
            }
        }
        // The model gets the least freedom that lets it go on. A key that the prefix has begun may be out of order.
        let has_begun = self.pending.iter().any(|&byte| !b" \t\r\n\"'".contains(&byte) && byte < PREFIX_ONLY);
        let least = match prefix.trim_end().chars().next_back() {
            Some(',') => Freedom::AfterComma,
            Some('"' | '\'') if !self.pending.is_empty() => Freedom::AfterQuote,
            _ => Freedom::Model,
        };
        for freedom in [least, Freedom::AnyOrder, Freedom::AnyKey].into_iter().skip(has_begun.into()) {
            if self.reopen(freedom)? {
                self.allowance = WORK.most;
                return Ok(prefix.len());
            }
        }
        Ok(prefix.len() - 1)
    }

    /// Gives what follows the freedom of a prefix.
    pub fn begin_prefix(&mut self) -> Result<()> {
        self.allowance = WORK.most;
        self.reopen(Freedom::Prefix).map(|_| ())
    }

    /// Moves past a byte of a prefix if it is allowed, and says whether it was.
    pub fn read_byte(&mut self, byte: u8, dialect: Dialect) -> Result<bool> {
        let marked = dialect == Dialect::AnyPrefix && self.advance(&[PREFIX_ONLY, byte], Freedom::Prefix)?;
        Ok(marked || self.advance(&[byte], Freedom::Prefix)?)
    }

    /// Whether a JSON document may begin here, in a prefix.
    pub fn awaits_document(&mut self) -> Result<bool> {
        self.ask(|parser, at, text| Ok(between_lexemes(parser, at, text)?.is_some_and(|at| parser.awaits_document(at))))
    }

    /// What may come next in a prefix, or else what the lexeme that is under way could have been.
    pub fn expected(&mut self) -> Result<Expected> {
        self.ask(|parser, at, text| {
            let between = between_lexemes(parser, at, text)?;
            Ok(Expected { after_lexeme: between.is_some(), ..parser.expected(between.unwrap_or(at)) })
        })
    }

    fn advance(&mut self, bytes: &[u8], freedom: Freedom) -> Result<bool> {
        let next = self.ask(|parser, at, text| {
            parser.rules.budget.spend(1 + bytes.len())?;
            follow(parser, at, text, bytes, freedom)
        })?;
        let Some(next) = next else { return Ok(false) };
        self.at = next;
        self.pending.extend(bytes);
        self.pending.drain(..self.pending.len() - next.pending);
        Ok(true)
    }

    fn reopen(&mut self, freedom: Freedom) -> Result<bool> {
        let reopened = self.ask(|parser, at, text| parser.reopen(at, text, freedom))?;
        self.at = reopened.unwrap_or(self.at);
        Ok(reopened.is_some())
    }

    fn ask<T>(&mut self, question: impl FnOnce(&mut Parser, Position, &mut Vec<u8>) -> Metered<T>) -> Result<T> {
        let budget = self.shared.parser.borrow().rules.budget.clone();
        let before = budget.spent();
        let answer = budget.limit(self.allowance, || {
            if self.shared.is_full() {
                self.move_to_successor()?;
            }
            question(&mut self.shared.parser.borrow_mut(), self.at, &mut self.pending)
        });
        let spent = (budget.spent() - before) as usize;
        self.allowance = self.allowance.saturating_sub(spent);
        self.turn.spend(spent);
        Ok(answer?)
    }

    fn move_to_successor(&mut self) -> Metered<()> {
        let next = self.shared.successor()?;
        let mut parser = next.parser.borrow_mut();
        let before = parser.bytes().ok_or(Exhausted)?;
        let at = parser.import(&self.shared.parser.borrow(), self.at, &self.pending)?;
        next.inherited.set(next.inherited.get() + parser.bytes().ok_or(Exhausted)?.saturating_sub(before));
        if next.inherited.get() > 2 * PARSER_BYTES {
            return Err(Exhausted);
        }
        drop(parser);
        (self.shared, self.at) = (next, at);
        Ok(())
    }
}

/// The place after some bytes, if they are allowed. `text` holds the pending bytes, and is left as it was.
fn follow(
    parser: &mut Parser,
    at: Position,
    text: &mut Vec<u8>,
    bytes: &[u8],
    freedom: Freedom,
) -> Metered<Option<Position>> {
    let start = text.len();
    text.extend(bytes);
    let mut reached = Ok(Some(at));
    for end in start + 1..=text.len() {
        let Ok(Some(at)) = reached else { break };
        reached = parser.step(at, &text[..end], freedom);
    }
    text.truncate(start);
    reached
}

fn between_lexemes(parser: &mut Parser, at: Position, text: &[u8]) -> Metered<Option<Position>> {
    if at.pending == 0 { Ok(Some(at)) } else { parser.end_lexeme(at, text, Freedom::Prefix) }
}

/// A parser that several texts use. It only grows, so once it is full they move to a new one, with what they still need.
struct Shared {
    parser: RefCell<Parser>,
    /// The memory that the parser started with, or that texts brought with them.
    inherited: Cell<usize>,
    successor: RefCell<Weak<Shared>>,
}

impl Shared {
    fn new(rules: Rc<Rules>) -> Metered<Rc<Self>> {
        let parser = Parser::new(rules)?;
        let inherited = Cell::new(parser.bytes().unwrap_or(0));
        Ok(Rc::new(Self { parser: RefCell::new(parser), inherited, successor: RefCell::default() }))
    }

    fn is_full(&self) -> bool {
        self.parser.borrow().bytes().is_none_or(|bytes| bytes > self.inherited.get() + PARSER_BYTES)
    }

    /// The parser that takes over from this one.
    fn successor(&self) -> Metered<Rc<Self>> {
        let known = self.successor.borrow().upgrade().filter(|next| !next.is_full());
        let next = known.map_or_else(|| Self::new(self.parser.borrow().rules.clone()), Ok)?;
        self.successor.replace(Rc::downgrade(&next));
        Ok(next)
    }
}
