//! Keeps recent constraints compiled, with the lexer states that their replies have built.

use std::collections::VecDeque;
use std::rc::Rc;

use super::dead_end;
use super::limits::{CACHED_BYTES, CACHED_CONSTRAINTS};
use super::recognizer::{Recognizer, TokenIndex};
use super::source::Source;
use crate::Result;
use crate::vocab::Vocab;

#[derive(Default)]
pub struct GrammarCache {
    /// Slow to build, so left until a request has a constraint.
    index: Option<Rc<TokenIndex>>,
    /// By [`Source::key`], the latest first.
    recent: VecDeque<(String, Recognizer)>,
}

impl GrammarCache {
    /// A recognizer at the start of the source's language.
    pub fn recognizer(&mut self, source: Source, vocab: &Vocab) -> Result<Recognizer> {
        let key = source.key()?;
        self.trim();
        let cached = self.recent.iter().position(|(known, _)| *known == key).and_then(|at| self.recent.remove(at));
        let mut recognizer = match cached {
            Some((_, recognizer)) => recognizer,
            None => Recognizer::new(source.compile()?, self.index(vocab)?)?,
        };
        recognizer.refuel();
        // This finds a constraint too costly before the reply starts, and the clones remember the result.
        if recognizer.mask()?.is_zero() && !recognizer.can_end() {
            return Err(dead_end());
        }
        self.recent.push_front((key, recognizer.clone()));
        Ok(recognizer)
    }

    fn index(&mut self, vocab: &Vocab) -> Result<Rc<TokenIndex>> {
        match &self.index {
            Some(index) => Ok(index.clone()),
            None => Ok(self.index.insert(Rc::new(TokenIndex::new(vocab)?)).clone()),
        }
    }

    fn trim(&mut self) {
        self.recent.truncate(CACHED_CONSTRAINTS);
        let mut room = CACHED_BYTES;
        self.recent.retain(|(_, recognizer)| {
            let left = recognizer.lexer_bytes().and_then(|bytes| room.checked_sub(bytes));
            room = left.unwrap_or(room);
            left.is_some()
        });
    }
}
