//! Applies the checks on a lexeme's text that its regular expression cannot make.

use llguidance::derivre::StateID;

use super::{Parser, Position};
use crate::constraint::grammar::{Check, PREFIX_ONLY, key_hash};
use crate::constraint::work::{self, Metered};

impl Parser {
    /// Takes out of `state` the lexemes whose checks fail on `text`. Its last byte led there from `before`.
    pub(super) fn check_possible(&mut self, before: Position, state: StateID, text: &[u8]) -> Metered<StateID> {
        let rules = self.rules.clone();
        let possible: Vec<_> = self.lexer.possible(state).collect();
        work::spend(2 + possible.len() / 4)?;
        let mut failed = Vec::new();
        for &lexeme in &possible {
            let passes = match rules.checks.get(&lexeme) {
                Some(Check::Multiples(multiples)) => multiples.has_one_starting_with(text)?,
                Some(Check::NewKey) => !self.closes_known_key(before, lexeme, text)?,
                None => true,
            };
            failed.extend((!passes).then_some(lexeme));
        }
        if failed.is_empty() {
            return Ok(state);
        }
        let kept: Vec<_> = possible.into_iter().filter(|lexeme| failed.binary_search(lexeme).is_err()).collect();
        self.lexer.narrow(state, &kept)
    }

    /// The list of those lexemes that pass their checks on a whole `text`, and its hash if it is an unnamed key.
    pub(super) fn check_matched(&mut self, list: u32, text: &[u8]) -> Metered<(u32, Option<u64>)> {
        let (mut kept, mut key) = (Vec::new(), None);
        for &lexeme in self.lexeme_lists.get(list).iter() {
            work::spend(4 + text.len() / 8)?;
            match self.rules.checks.get(&lexeme) {
                Some(Check::Multiples(multiples)) if !multiples.contains(text) => continue,
                Some(Check::NewKey) => key = key_hash(text),
                _ => {}
            }
            kept.push(lexeme);
        }
        Ok((self.lexeme_list(kept), key))
    }

    /// A key that cannot grow may repeat, since there would be no way on.
    fn closes_known_key(&mut self, before: Position, lexeme: u32, text: &[u8]) -> Metered<bool> {
        if !text.ends_with(b"\"") {
            return Ok(false);
        }
        work::spend(4 + text.len() / 8)?;
        if !key_hash(text).is_some_and(|key| self.chart.has_key(before.row, lexeme, key)) {
            return Ok(false);
        }
        for byte in (0..PREFIX_ONLY).filter(|&byte| byte != b'"') {
            let longer = self.lexer.transition(before.state, byte)?;
            if self.lexer.possible(longer).any(|other| other == lexeme) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
