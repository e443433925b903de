//! What may come next in one reply. A [`Matcher`] has a [`Recognizer`] for each grammar that the reply may follow.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::{Rc, Weak};

use llguidance::toktrie::SimpleVob;

use super::budget::{Exhausted, Metered, TurnBudget};
use super::dead_end;
use super::grammar::{Expected, Freedom, PREFIX_ONLY, Rules};
use super::json::Dialect;
use super::limits::{FORCED_BYTES, FORCED_WORK, PARSER_BYTES, WORK};
use super::omission::{MemberPart, Omissions};
use super::parser::{Parser, Position, TokenIndex, is_writable};
use crate::chat_format::Spans;
use crate::request::Scope;
use crate::vocab::{TokenId, TokenMask, Vocab};
use crate::{Error, Result};

/// How many tokens at the end of forced text might be replaced by a longer one.
const MERGE_REACH: usize = 4;

/// One way for the reply to go, such as calls or an answer: the text must satisfy each of these.
pub(super) type Branch = Vec<Recognizer>;

/// Follows the text of an answer. Clones are independent.
#[derive(Clone)]
pub struct Matcher {
    vocab: Rc<Vocab>,
    /// The ways that the text so far leaves open.
    branches: Vec<Branch>,
    /// Whether the last branch is an answer under the request's constraint. Any before it are then calls.
    may_answer: bool,
    scope: Option<Scope>,
    budget: TurnBudget,
    omissions: Omissions,
}

impl Matcher {
    pub(super) fn new(vocab: Rc<Vocab>, mut branches: Vec<Branch>, scope: Option<Scope>) -> Self {
        let budget = TurnBudget::default();
        branches.iter_mut().flatten().for_each(|recognizer| recognizer.turn = budget.clone());
        Self { vocab, branches, may_answer: scope.is_some(), scope, budget, omissions: Omissions::default() }
    }

    /// The budget that this matcher and its clones charge their work to.
    pub fn budget(&self) -> &TurnBudget {
        &self.budget
    }

    /// What the request's constraint governs. `None` if only its tools shape the reply.
    pub fn scope(&self) -> Option<Scope> {
        self.scope
    }

    /// Whether the text so far may still become either a call or an answer under the request's constraint.
    pub fn may_call_or_answer(&self) -> bool {
        self.may_answer && self.branches.len() > 1
    }

    /// Whether the text can only be an answer under the request's constraint.
    pub fn is_answering(&self) -> bool {
        self.may_answer && self.branches.len() == 1
    }

    /// Leaves only the answer open, where the text may still become a call too.
    pub fn drop_calls(&mut self) {
        if self.may_call_or_answer() {
            self.branches.drain(..self.branches.len() - 1);
        }
    }

    /// The places of the keywords that were ignored in tools that are not strict.
    pub fn unenforced(&self) -> Vec<String> {
        let rules: Vec<_> = self.branches.iter().flatten().map(Recognizer::rules).collect();
        let mut seen = HashSet::new();
        rules.iter().flat_map(|rules| &rules.unenforced).filter(|&place| seen.insert(place)).cloned().collect()
    }

    /// The tokens whose bytes may come next, and the end-of-sequence tokens if the text may end here.
    pub fn compute_mask(&mut self) -> Result<TokenMask> {
        let mut mask = TokenMask::none(self.vocab.size());
        for branch in &mut self.branches {
            let masks = branch.iter_mut().map(Recognizer::compute_mask).collect::<Result<Vec<_>>>()?;
            let Some((first, others)) = masks.split_first() else { continue };
            let mut common = SimpleVob::clone(first);
            others.iter().for_each(|other| common.and(other));
            mask.0.iter_mut().zip(common.as_slice()).for_each(|(word, more)| *word |= more);
        }
        if self.is_accepting()? {
            self.vocab.eos().iter().for_each(|&eos| mask.set(eos, true));
        }
        if mask.0.iter().all(|&word| word == 0) {
            return Err(dead_end());
        }
        Ok(mask)
    }

    /// Whether these bytes may come next.
    pub fn allows(&mut self, bytes: &[u8]) -> Result<bool> {
        for branch in &mut self.branches {
            if branch_allows(branch, bytes)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves past the new bytes of a token. Bytes that may not come next are an error, and change nothing.
    pub fn consume_token(&mut self, bytes: &[u8]) -> Result<()> {
        let open = self.branches.iter_mut().map(|branch| branch_allows(branch, bytes)).collect::<Result<Vec<_>>>()?;
        if !open.contains(&true) {
            return Err(Error::internal(format!("The constraint does not allow \"{}\" here.", bytes.escape_ascii())));
        }
        self.may_answer &= open.last() == Some(&true);
        let mut open = open.into_iter();
        self.branches.retain(|_| open.next() == Some(true));
        for &byte in bytes {
            let mut part = MemberPart::Outside;
            for recognizer in self.branches.iter_mut().flatten() {
                part = part.max(recognizer.consume_byte(byte)?);
            }
            self.omissions.push(byte, part);
        }
        Ok(())
    }

    /// Which of the consumed bytes are answer and which are left out, as far as that was decided since the last call.
    pub fn take_spans(&mut self) -> Spans {
        self.omissions.take()
    }

    /// The length of the consumed text that the reply leaves out, in UTF-16 units.
    pub fn omitted_length(&self) -> usize {
        self.omissions.length
    }

    /// Ends the text, and gives the spans of all the bytes that [`Self::take_spans`] has not.
    pub fn finish(&mut self) -> Spans {
        self.omissions.finish()
    }

    /// Whether the text so far is a whole match.
    pub fn is_accepting(&mut self) -> Result<bool> {
        for branch in &mut self.branches {
            if branch.iter_mut().try_fold(true, |all, recognizer| Result::<_>::Ok(all && recognizer.is_accepting()?))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the text matches and nothing can follow it.
    pub fn is_finished(&mut self) -> Result<bool> {
        Ok(self.is_accepting()? && !self.can_go_on()?)
    }

    fn can_go_on(&mut self) -> Result<bool> {
        (0..PREFIX_ONLY).try_fold(false, |found, byte| Ok(found || self.allows(&[byte])?))
    }

    /// The shortest text that makes a whole match of the text so far, unless none is found.
    pub fn shortest_completion(&mut self) -> Result<Option<Vec<u8>>> {
        let mut completions = Vec::new();
        // The other recognizers of a branch take any text in which no call begins.
        for branch in &mut self.branches {
            let completion = branch[0].ask(|parser, at, text| parser.shortest_completion(at, text))?;
            if let Some(completion) = completion
                && branch_allows(branch, &completion)?
            {
                completions.push(completion);
            }
        }
        Ok(completions.into_iter().min_by_key(Vec::len))
    }

    /// The fast-forward tokens: the usual tokens of the text that must come next, less any at its end that could merge
    /// with what follows.
    pub fn compute_ff_tokens(&mut self) -> Result<Vec<TokenId>> {
        if self.forced_byte()?.is_none() {
            return Ok(Vec::new());
        }
        let mut ahead = self.clone();
        let (mut text, enough) = (Vec::new(), self.budget.spent() + FORCED_WORK);
        while text.len() < FORCED_BYTES
            && self.budget.spent() < enough
            && let Some(byte) = ahead.forced_byte()?
        {
            ahead.consume_token(&[byte])?;
            text.push(byte);
        }

        let mut tokens = self.vocab.encode_bytes(&text);
        let next = ahead.next_bytes()?;
        for kept in tokens.len().saturating_sub(MERGE_REACH)..tokens.len() {
            let start = tokens[..kept].iter().map(|&token| self.vocab.bytes(token).len()).sum();
            if ahead.can_extend(&text[start..], &next)? {
                tokens.truncate(kept);
                break;
            }
        }
        Ok(tokens)
    }

    /// Whether some token writes `tail`, which the text ends with, and goes on in a way that is allowed.
    fn can_extend(&mut self, tail: &[u8], next: &[u8]) -> Result<bool> {
        let vocab = self.vocab.clone();
        for &token in next.iter().flat_map(|&byte| vocab.starting_with(&[tail, &[byte]].concat())) {
            if self.allows(&vocab.bytes(token)[tail.len()..])? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn forced_byte(&mut self) -> Result<Option<u8>> {
        if self.is_accepting()? {
            return Ok(None);
        }
        Ok(<[u8; 1]>::try_from(self.next_bytes()?).ok().map(|[byte]| byte))
    }

    fn next_bytes(&mut self) -> Result<Vec<u8>> {
        let mut next = Vec::new();
        for branch in &mut self.branches {
            let mut bytes = (0..PREFIX_ONLY).collect();
            branch.iter_mut().try_for_each(|recognizer| recognizer.retain_next(&mut bytes))?;
            next.extend(bytes);
        }
        next.sort_unstable();
        next.dedup();
        Ok(next)
    }
}

fn branch_allows(branch: &mut Branch, bytes: &[u8]) -> Result<bool> {
    branch.iter_mut().try_fold(is_writable(bytes), |allowed, recognizer| Ok(allowed && recognizer.allows(bytes)?))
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
    turn: TurnBudget,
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
    fn consume_byte(&mut self, byte: u8) -> Result<MemberPart> {
        self.allowance = WORK.most;
        self.advance(&[byte], Freedom::Model)?;
        Ok(self.shared.parser.borrow().member_part(self.at))
    }

    /// Whether the text so far is a whole match.
    pub fn is_accepting(&mut self) -> Result<bool> {
        self.ask(|parser, at, text| parser.is_accepting(at, text))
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
