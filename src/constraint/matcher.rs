//! What may come next in one reply. A [`Matcher`] has a [`Recognizer`] for each grammar that the reply may follow.

use std::collections::HashSet;
use std::rc::Rc;

use llguidance::toktrie::SimpleVob;

use super::budget::TurnBudget;
use super::dead_end;
use super::grammar::PREFIX_ONLY;
use super::limits::{FORCED_BYTES, FORCED_WORK};
use super::omission::{MemberPart, Omissions};
use super::parser::is_writable;
use super::recognizer::Recognizer;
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
            if let Some(completion) = branch[0].shortest_completion()?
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
