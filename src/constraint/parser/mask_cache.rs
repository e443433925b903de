//! Recent masks, which the choices of a request and later requests share.

use std::rc::Rc;

use llguidance::derivre::StateID;
use llguidance::toktrie::SimpleVob;

use super::items::RowId;
use crate::constraint::hash::FxHashMap;
use crate::constraint::limits::CACHED_MASKS;

/// A row, a state of the lexer, and whether a lexeme is under way.
type Key = (RowId, StateID, bool);

#[derive(Default)]
pub struct MaskCache(FxHashMap<Key, Rc<SimpleVob>>);

impl MaskCache {
    pub fn get(&self, key: Key) -> Option<Rc<SimpleVob>> {
        self.0.get(&key).cloned()
    }

    pub fn insert(&mut self, key: Key, mask: Rc<SimpleVob>) {
        if self.0.len() >= CACHED_MASKS {
            self.0.clear();
        }
        self.0.insert(key, mask);
    }

    pub fn bytes(&self) -> usize {
        self.0.values().next().map_or(0, |mask| size_of_val(mask.as_slice()) * self.0.len())
    }
}
