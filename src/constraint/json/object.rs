//! The grammar of an object: the keys that the schema names, in its order, and then any others.

use std::collections::HashSet;

use super::notation::Layout;
use super::schema::*;
use super::spelling::Dialect;
use super::value::Builder;
use crate::Result;
use crate::constraint::grammar::{Count, NodeId, Regex};
use crate::constraint::invalid;
use crate::constraint::limits::{DEPTH, KEY_PATTERNS, PROPERTIES, SYMBOLS};

/// A member whose key the schema names.
struct Named {
    member: NodeId,
    required: bool,
}

impl Builder<'_> {
    pub fn object(&mut self, parts: &[SchemaId]) -> Result<NodeId> {
        let schemas = self.schemas;
        let objects: Vec<_> = schemas.parts(parts).map(|part| &part.object).collect();
        let names = schemas.conjoin(vec![], &objects.iter().filter_map(|object| object.names).collect::<Vec<_>>())?;
        let allowed_keys = if names.is_empty() { None } else { Some(self.keys(&names, 0)?) };

        let required = objects.iter().flat_map(|object| &object.required);
        let listed = schemas.values(&names)?.into_iter().flatten().filter(|value| value.0 == STRING);
        let declared = objects.iter().flat_map(|object| object.order.iter().flatten());
        let mut keys: Vec<_> = declared.chain(listed.map(|value| &value.1)).chain(required.clone()).collect();
        schemas.spend(keys.len().saturating_mul(parts.len()))?;
        let mut seen = HashSet::new();
        keys.retain(|&key| seen.insert(key));
        PROPERTIES.ensure(keys.len())?;
        let layout = self.layout(parts);
        if let Layout::BareKeys = layout {
            // Gemma has learnt to write keys in this order, and would skip those that came earlier in another.
            keys.sort_by_cached_key(|key| key.to_lowercase());
        }

        let required: HashSet<_> = required.collect();
        let mut named = Vec::new();
        for key in &keys {
            let member = self.named_member(layout, &objects, key, allowed_keys)?;
            named.push(Named { member, required: required.contains(key) });
        }
        let size = objects.iter().fold(Count::ANY, |size, object| size.and(object.size));
        // Other keys may repeat, so together they count as one toward the least size.
        if size.min as usize > keys.len() + 1 {
            let path = schemas.parts(parts).find(|part| part.object.size.min == size.min).map_or("", |part| &part.path);
            let fault = "cannot be enforced, since keys that the schema does not name may repeat";
            return Err(invalid(format!(
                "The keyword \"minProperties\" at {path} {fault}. List them in \"properties\"."
            )));
        }
        // Models make up keys. So where the schema lists some and is silent on others, only a prefix can bring them in.
        let wanted = size.min as usize > keys.len()
            || self.spelling.dialect == Dialect::AnyPrefix
            || objects.iter().all(|object| object.order.is_none())
            || objects.iter().any(|object| object.additional.is_some() || !object.patterns.is_empty());
        let closed = |it: &&ObjectSchema| it.patterns.is_empty() && schemas.types(it.additional.as_slice()) == 0;
        let open = wanted && !objects.iter().any(closed);
        let other =
            if open { self.other_member(layout, &objects, &keys, allowed_keys)? } else { self.grammar.choice([]) };
        self.members(layout, &named, other, size)
    }

    /// The insides of the keys that `propertyNames` allows.
    fn keys(&mut self, parts: &[SchemaId], depth: usize) -> Result<Regex> {
        DEPTH.ensure(depth)?;
        match self.schemas.options(parts)? {
            Some(options) => {
                let options = options.iter().map(|option| self.keys(option, depth + 1)).collect::<Result<Vec<_>>>()?;
                Ok(self.grammar.regexes.or(&options))
            }
            None if self.schemas.types(parts) & STRING == 0 => Ok(Regex::NO_MATCH),
            None => self.string(parts),
        }
    }

    fn named_member(
        &mut self,
        layout: Layout,
        objects: &[&ObjectSchema],
        key: &str,
        allowed: Option<Regex>,
    ) -> Result<NodeId> {
        let regexes = &mut self.grammar.regexes;
        let mut inside = vec![self.spelling.literal(regexes, key, false)];
        inside.extend(allowed);
        let inside = regexes.and(&inside);
        self.member(layout, objects, Some(key), inside)
    }

    /// A member whose key is not among `named`.
    fn other_member(
        &mut self,
        layout: Layout,
        objects: &[&ObjectSchema],
        named: &[&String],
        allowed: Option<Regex>,
    ) -> Result<NodeId> {
        let regexes = &mut self.grammar.regexes;
        let named: Vec<_> = named.iter().map(|key| self.spelling.literal(regexes, key, true)).collect();
        let named = regexes.or(&named);
        let allowed = allowed.unwrap_or_else(|| self.spelling.any(regexes, Count::ANY));
        let inside = regexes.except(allowed, named);
        self.member(layout, objects, None, inside)
    }

    /// A key and its value. Each set of patterns that the key could match gives the value other subschemas.
    fn member(
        &mut self,
        layout: Layout,
        objects: &[&ObjectSchema],
        key: Option<&str>,
        inside: Regex,
    ) -> Result<NodeId> {
        let patterns: Vec<_> = objects.iter().flat_map(|object| &object.patterns).map(|pattern| pattern.keys).collect();
        KEY_PATTERNS.ensure(patterns.len())?;
        let mut options = Vec::new();
        for set in 0..1_usize << patterns.len() {
            let matches = |keys| patterns.iter().position(|&it| it == keys).is_some_and(|index| set >> index & 1 == 1);
            let regexes = &mut self.grammar.regexes;
            let inside = patterns.iter().fold(inside, |inside, &keys| {
                if matches(keys) { regexes.and(&[inside, keys]) } else { regexes.except(inside, keys) }
            });
            let schemas: Vec<_> = objects.iter().flat_map(|object| object.member(key, matches)).collect();
            let parts = [self.key(layout, inside), self.member_value(layout, key, &schemas)?];
            options.push(self.grammar.sequence(parts));
        }
        self.check_size()?;
        Ok(if let [only] = options[..] { only } else { self.grammar.choice(options) })
    }

    /// Builds from the closing brace backwards. `rests[count]` is what may follow once so many members are written.
    fn members(&mut self, layout: Layout, named: &[Named], other: NodeId, size: Count) -> Result<NodeId> {
        let [open, comma, close] = self.brackets(layout);
        let grammar = &mut *self.grammar;
        // Past this count, the exact number no longer matters.
        let top = size.max.unwrap_or(size.min).max(1).min(named.len() as u32 + 1);
        SYMBOLS.ensure(named.len() * top as usize)?;
        let has_room = |count| size.max.is_none_or(|max| count < max);
        let after = |count, member, rest| if count == 0 { vec![member, rest] } else { vec![comma, member, rest] };

        let another = grammar.sequence([comma, other]);
        let mut rests = Vec::new();
        for count in 0..=top {
            let mut options = Vec::from_iter((count >= size.min).then_some(close));
            if count + 1 >= size.min && has_room(count) {
                let more = grammar.repeat(another, size.after(count + 1));
                let rest = grammar.sequence([more, close]);
                options.push(grammar.sequence(after(count, other, rest)));
            }
            rests.push(grammar.choice(options));
        }
        for &Named { member, required } in named.iter().rev() {
            let step = |count: u32| {
                let with = after(count, member, rests[top.min(count + 1) as usize]);
                let with = if has_room(count) { grammar.sequence(with) } else { grammar.choice([]) };
                if required { with } else { grammar.choice([with, rests[count as usize]]) }
            };
            rests = (0..=top).map(step).collect();
        }
        Ok(grammar.sequence([open, rests[0]]))
    }
}
