//! The grammar of the values that satisfy a conjunction of subschemas.

use std::collections::HashMap;

use super::conjunction::{Conjunction, Schemas};
use super::notation::Arguments;
use super::number;
use super::schema::*;
use super::spelling::{Spelling, prefix_only};
use crate::Result;
use crate::constraint::grammar::{Count, Grammar, NodeId, Regex};
use crate::constraint::limits::SYMBOLS;

/// Gives each conjunction one node. It works from a list, so that schemas may recurse and the stack stays flat.
pub struct Builder<'a> {
    pub grammar: &'a mut Grammar,
    pub schemas: &'a Schemas,
    pub spelling: Spelling,
    /// Set if the value is a call's arguments.
    pub arguments: Option<Arguments<'a>>,
    nodes: HashMap<Conjunction, NodeId>,
    pending: Vec<(NodeId, Conjunction)>,
}

impl<'a> Builder<'a> {
    pub fn new(
        grammar: &'a mut Grammar,
        schemas: &'a Schemas,
        spelling: Spelling,
        arguments: Option<Arguments<'a>>,
    ) -> Self {
        Self { grammar, schemas, spelling, arguments, nodes: HashMap::new(), pending: Vec::new() }
    }

    pub fn build(mut self, root: &[SchemaId]) -> Result<NodeId> {
        let root = self.value(root)?;
        while let Some((node, parts)) = self.pending.pop() {
            let options = self.options(&parts)?;
            self.grammar.define(node, options);
            self.check_size()?;
        }
        self.grammar.require(root);
        Ok(root)
    }

    /// The node for the values that satisfy all of these subschemas.
    pub fn value(&mut self, schemas: &[SchemaId]) -> Result<NodeId> {
        let parts = self.schemas.conjoin(Vec::new(), schemas)?;
        Ok(self.node(parts, schemas))
    }

    pub fn check_size(&self) -> Result<()> {
        SYMBOLS.ensure(self.grammar.size())?;
        self.grammar.regexes.check_fuel()
    }

    /// A lexeme that closes an array or an object.
    pub fn closer(&mut self, bracket: &str) -> NodeId {
        let bracket = self.grammar.regexes.literal(bracket);
        let closer = self.grammar.regexes.concat(&[self.spelling.punctuation.gap, bracket]);
        self.grammar.lexeme(closer)
    }

    /// The insides of the strings that satisfy parts of which none is a union.
    pub fn string(&mut self, parts: &[SchemaId]) -> Result<Regex> {
        let regexes = &mut self.grammar.regexes;
        let mut all: Vec<_> = self.schemas.parts(parts).flat_map(|part| part.string.clone()).collect();
        if let Some(values) = self.schemas.values(parts)? {
            let texts = values.iter().filter(|value| value.0 == STRING);
            let texts: Vec<_> = texts.map(|text| self.spelling.literal(regexes, &text.1, false)).collect();
            all.push(regexes.or(&texts));
        }
        Ok(if all.is_empty() { self.spelling.any(regexes, Count::ANY) } else { regexes.and(&all) })
    }

    fn node(&mut self, parts: Conjunction, written_as: &[SchemaId]) -> NodeId {
        *self.nodes.entry(parts).or_insert_with_key(|parts| {
            let path = self.schemas.parts(written_as).next().map_or("", |schema| &schema.path);
            let node = self.grammar.declare(format!("the schema at {path}"));
            self.pending.push((node, parts.clone()));
            node
        })
    }

    fn options(&mut self, parts: &[SchemaId]) -> Result<Vec<NodeId>> {
        if let Some(options) = self.schemas.options(parts)? {
            return Ok(options.into_iter().map(|option| self.node(option, parts)).collect());
        }
        let types = self.schemas.types(parts);
        let mut regexes = Vec::new();
        if types & STRING != 0 {
            let inside = self.string(parts)?;
            regexes.push(self.spelling.quoted(&mut self.grammar.regexes, inside));
        }
        if types & !(STRING | ARRAY | OBJECT) != 0 {
            regexes.push(self.bare_scalar(parts, types)?);
        }
        let mut options: Vec<_> = regexes.into_iter().map(|regex| self.grammar.lexeme(regex)).collect();
        if types & ARRAY != 0 {
            options.push(self.array(parts)?);
        }
        if types & OBJECT != 0 {
            options.push(self.object(parts)?);
        }
        Ok(options)
    }

    /// Null, booleans and numbers.
    pub fn bare_scalar(&mut self, parts: &[SchemaId], types: Types) -> Result<Regex> {
        let regexes = &mut self.grammar.regexes;
        let values = self.schemas.values(parts)?;
        let number = if types & FRACTION == 0 { number::INTEGER } else { number::NUMBER };
        let mut options = Vec::new();
        for (kind, words) in [(NULL, &["null"][..]), (BOOLEAN, &["true", "false"]), (INTEGER | FRACTION, &[])] {
            if types & kind == 0 {
                continue;
            }
            let mut all = vec![match &values {
                Some(values) => {
                    let texts = values.iter().filter(|value| value.0 & kind != 0);
                    let texts: Vec<_> = texts.map(|text| self.spelling.scalar(regexes, &text.1)).collect();
                    regexes.or(&texts)
                }
                None if words.is_empty() => regexes.fixed(number),
                None => {
                    let words: Vec<_> = words.iter().map(|word| self.spelling.scalar(regexes, word)).collect();
                    regexes.or(&words)
                }
            }];
            if kind & INTEGER != 0 {
                all.extend(self.schemas.parts(parts).flat_map(|part| &part.number));
            }
            options.push(regexes.and(&all));
            if kind & INTEGER != 0 && (values.is_some() || types & FRACTION == 0) {
                // Python writes a whole float as 1.0.
                let (integer, zeros) = (regexes.fixed(number::INTEGER), regexes.fixed(r"\.0+"));
                all.push(integer);
                let parts = [regexes.and(&all), prefix_only(regexes, self.spelling.dialect, zeros)];
                options.push(regexes.concat(&parts));
            }
        }
        Ok(regexes.or(&options))
    }

    fn array(&mut self, parts: &[SchemaId]) -> Result<NodeId> {
        let arrays = self.schemas.parts(parts).map(|part| &part.array);
        let length = arrays.clone().fold(Count::ANY, |length, array| length.and(array.length));
        if length.is_impossible() {
            return Ok(self.grammar.choice([]));
        }
        let (gap, comma) = (self.spelling.punctuation.gap, self.spelling.punctuation.comma);
        let comma = self.grammar.regexes.concat(&[comma, gap]);
        let [gap, comma] = [gap, comma].map(|regex| self.grammar.lexeme(regex));
        let item = |builder: &mut Self, index: u32| {
            let schema = |array: &ArraySchema| array.first_items.get(index as usize).copied().or(array.other_items);
            builder.schemas.spend(parts.len())?;
            let value = builder.value(&arrays.clone().filter_map(schema).collect::<Vec<_>>())?;
            Result::<_>::Ok(builder.grammar.sequence([if index == 0 { gap } else { comma }, value]))
        };

        // The first item differs from the rest in having no comma, so it is always spelt out.
        let distinct = arrays.clone().map(|array| array.first_items.len() as u32).fold(1, u32::max);
        let distinct = distinct.min(length.max.unwrap_or(u32::MAX));
        let other = item(self, distinct)?;
        let mut rest = self.grammar.repeat(other, length.after(distinct));
        for index in (0..distinct).rev() {
            let item = item(self, index)?;
            rest = self.grammar.sequence([item, rest]);
            if index >= length.min {
                rest = self.grammar.repeat(rest, Count::OPTIONAL);
            }
        }
        let parts = [self.grammar.literal("["), rest, self.closer("]")];
        Ok(self.grammar.sequence(parts))
    }
}
