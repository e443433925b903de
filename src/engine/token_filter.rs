//! What a choice may write next. Reasoning is free, within its budget, and the constraint starts when it closes.

use std::rc::Rc;

use crate::Result;
use crate::constraint::Matcher;
use crate::reply::{Kind, Phase, Splitter};
use crate::request::THINK_OPEN;
use crate::vocab::{TokenId, TokenMask, Vocab};

/// Follows a choice's text, and shows the matcher only the answer.
#[derive(Clone)]
pub struct TokenFilter {
    vocab: Rc<Vocab>,
    splitter: Splitter,
    /// The bytes that the splitter has not classified yet.
    held: Vec<u8>,
    matcher: Option<Matcher>,
    /// The tokens of reasoning that are left.
    budget: Option<usize>,
}

impl TokenFilter {
    pub fn new(vocab: Rc<Vocab>, splitter: Splitter, matcher: Option<Matcher>, budget: Option<usize>) -> Self {
        Self { vocab, splitter, held: Vec::new(), matcher, budget }
    }

    /// Whether the reasoning must close now.
    pub fn is_over_budget(&self) -> bool {
        self.is_reasoning() && self.budget == Some(0)
    }

    /// Whether the answer is complete, and nothing may follow.
    pub fn is_finished(&mut self) -> Result<bool> {
        let answering = !self.is_reasoning() && self.held.is_empty();
        self.matcher.as_mut().filter(|_| answering).map_or(Ok(false), Matcher::is_finished)
    }

    /// Takes a token's new bytes.
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        if self.is_reasoning() {
            self.budget = self.budget.map(|left| left.saturating_sub(1));
        }
        let answer = answer_in(bytes, &mut self.splitter, &mut self.held);
        self.matcher.as_mut().filter(|_| !answer.is_empty()).map_or(Ok(()), |matcher| matcher.accept(&answer))
    }

    /// Whether these bytes may come next.
    pub fn allows(&mut self, bytes: &[u8]) -> Result<bool> {
        let Some(matcher) = &mut self.matcher else { return Ok(true) };
        let (mut splitter, mut held) = (self.splitter.clone(), self.held.clone());
        let answer = answer_in(bytes, &mut splitter, &mut held);
        if splitter.phase() == Phase::MayOpen {
            // A model that has the tag as one token does not spell it out, so only an answer can start this way.
            let opens =
                THINK_OPEN.as_bytes().starts_with(&held) && self.vocab.tokens_of(THINK_OPEN.as_bytes()).is_empty();
            return Ok(opens || matcher.allows(&held)?);
        }
        Ok(answer.is_empty() || matcher.allows(&answer)?)
    }

    /// The tokens that may come next, unless all may.
    pub fn mask(&mut self) -> Result<Option<Rc<TokenMask>>> {
        let reasoning = self.is_reasoning();
        let Some(matcher) = &mut self.matcher else { return Ok(None) };
        let mut mask = if reasoning {
            // Without end-of-sequence tokens: a reply that ends on its own has an answer.
            self.vocab.writing().clone()
        } else if self.held.is_empty() {
            matcher.mask()?
        } else if matcher.allows(&self.held)? {
            let mut as_answer = matcher.clone();
            as_answer.accept(&self.held)?;
            as_answer.mask()?
        } else {
            TokenMask::none(self.vocab.size())
        };

        let vocab = Rc::clone(&self.vocab);
        for token in self.tokens_on_an_edge() {
            mask.set(token, self.allows(vocab.bytes(token))?);
        }
        Ok(Some(Rc::new(mask)))
    }

    /// The tokens that must come next.
    pub fn forced(&mut self) -> Result<Vec<TokenId>> {
        if self.is_over_budget() {
            return Ok(self.vocab.encode_bytes(self.splitter.awaited()));
        }
        let answering = self.splitter.phase() == Phase::Answer;
        self.matcher.as_mut().filter(|_| answering).map_or(Ok(Vec::new()), Matcher::forced_tokens)
    }

    fn is_reasoning(&self) -> bool {
        matches!(self.splitter.phase(), Phase::Opened | Phase::Open)
    }

    /// The tokens whose bytes may belong to two phases, so that neither phase's mask is right about them.
    fn tokens_on_an_edge(&self) -> Vec<TokenId> {
        let awaited = self.splitter.awaited();
        match self.splitter.phase() {
            Phase::MayOpen => {
                let parts = (1..awaited.len()).flat_map(|length| self.vocab.tokens_of(&awaited[..length]));
                parts.chain(self.vocab.starting_with(awaited)).copied().collect()
            }
            Phase::Opened | Phase::Open => self.vocab.starting_with(awaited).to_vec(),
            Phase::Gap(_) => self.vocab.starting_with(b"\n").to_vec(),
            Phase::MayClose | Phase::Answer => Vec::new(),
        }
    }
}

/// Feeds a splitter, and returns the bytes that it now knows to be answer.
fn answer_in(bytes: &[u8], splitter: &mut Splitter, held: &mut Vec<u8>) -> Vec<u8> {
    held.extend_from_slice(bytes);
    let mut answer = Vec::new();
    for (kind, length) in splitter.push(bytes) {
        answer.extend(held.drain(..length).filter(|_| kind == Kind::Answer));
    }
    answer
}
