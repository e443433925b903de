//! Arrays whose items all differ. A grammar can enforce that where the items come from a list.

use std::collections::HashMap;

use super::describe::list;
use super::schema::*;
use super::value::Builder;
use crate::Result;
use crate::constraint::grammar::{Count, Entry, Members, NodeId, Slot};
use crate::constraint::limits::DEPTH;

impl Builder<'_> {
    /// At least one item and what stands between them, and a phrase for them, if they must differ and can be listed.
    pub fn unique_items(
        &mut self,
        parts: &[SchemaId],
        separator: NodeId,
        length: Count,
    ) -> Result<Option<(NodeId, String)>> {
        let schemas = self.schemas;
        let can_repeat = length.max.is_none_or(|max| max > 1);
        let Some(unique) = schemas.parts(parts).find(|part| part.array.unique && can_repeat) else { return Ok(None) };
        let items: Vec<_> = schemas.parts(parts).filter_map(|part| part.array.other_items).collect();
        let is_tuple = schemas.parts(parts).any(|part| !part.array.first_items.is_empty());
        let mut values = Vec::new();
        if is_tuple || !self.list_values(&schemas.conjoin(Vec::new(), &items)?, 0, &mut values)? {
            let why = " unless the items are an enum. List them, or remove it and drop repeated items from the reply";
            return schemas.cannot_enforce("uniqueItems", &unique.path, why).map(|()| None);
        }
        let size = length.and(Count::SOME);
        let (mut members, mut slots) = (Members { separator, size, ..Members::default() }, HashMap::new());
        let nothing = self.grammar.sequence([]);
        for (value, key) in values {
            let name = value.to_string();
            let slot = *slots.entry(value).or_insert(members.slots.len());
            members.slots.extend((slot == members.slots.len()).then_some(Slot { name, required: false }));
            members.entries.push(Entry { slot: Some(slot), key, value: nothing });
        }
        members.entries.sort_by_key(|entry| entry.slot);
        let words = format!(" of different items out of {}", list(members.slots.iter().map(|slot| slot.name.clone())));
        Ok(Some((self.grammar.members(members), words)))
    }

    /// Adds each value that the parts may allow, with its lexeme. Says whether those are all.
    fn list_values(&mut self, parts: &[SchemaId], depth: usize, out: &mut Vec<(Scalar, NodeId)>) -> Result<bool> {
        DEPTH.ensure(depth)?;
        if let Some(options) = self.schemas.options(parts)? {
            return options.iter().try_fold(true, |all, option| Ok(all && self.list_values(option, depth + 1, out)?));
        }
        let types = self.schemas.types(parts);
        let values = match self.schemas.values(parts)? {
            Some(values) => values.into_iter().cloned().collect(),
            None if types & !(NULL | BOOLEAN) == 0 => Scalar::words(types),
            None => return Ok(false),
        };
        for value in values {
            let regex = self.listed_value(parts, &value);
            out.push((value, self.grammar.lexeme(regex)));
            self.check_size()?;
        }
        Ok(true)
    }
}
