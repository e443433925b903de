//! The names of a vocabulary's tokens, as its files write them.

use std::hash::BuildHasher;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};

use super::{Strings, TokenId};

/// Finds a token's name by its id, and its id by its name.
#[derive(Default)]
pub struct TokenNames {
    /// By id. An unused id has the empty name.
    names: Strings,
    ids: HashTable<TokenId>,
    hasher: DefaultHashBuilder,
    has_repeats: bool,
}

impl TokenNames {
    /// Takes the names in the order of their ids. Of tokens with the same name, the last is found.
    pub fn new(names: Strings) -> Self {
        let (mut ids, hasher) = (HashTable::with_capacity(names.count()), DefaultHashBuilder::default());
        let mut has_repeats = false;
        let name_of = |id: &TokenId| names.get(*id as usize);
        for (name, id) in names.iter().zip(0..).filter(|(name, _)| !name.is_empty()) {
            match ids.entry(
                hasher.hash_one(name),
                |&other| names.is(other as usize, name),
                |id| hasher.hash_one(name_of(id)),
            ) {
                Entry::Occupied(mut entry) => (*entry.get_mut(), has_repeats) = (id, true),
                Entry::Vacant(entry) => drop(entry.insert(id)),
            }
        }
        Self { names, ids, hasher, has_repeats }
    }

    /// The number of different names.
    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// The token of this name.
    pub fn id(&self, name: &str) -> Option<TokenId> {
        self.ids.find(self.hasher.hash_one(name), |&id| self.names.is(id as usize, name)).copied()
    }

    /// Whether [`Self::id`] is known to give this token for a name, without a search.
    pub(super) fn is_only_name(&self, id: TokenId, name: &str) -> bool {
        !self.has_repeats && (id as usize) < self.names.count() && self.names.is(id as usize, name)
    }

    /// The name of a token, which is empty if the id is unused.
    pub fn name(&self, id: TokenId) -> &str {
        if (id as usize) < self.names.count() { self.names.get(id as usize) } else { "" }
    }

    /// Every token and its name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, TokenId)> {
        self.names.iter().zip(0..).filter(|(name, _)| !name.is_empty())
    }
}
