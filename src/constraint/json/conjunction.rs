//! Subschemas that must hold at once. `$ref`, `allOf` and keywords beside a union all come down to this.

use std::cell::Cell;
use std::collections::HashSet;

use super::schema::*;
use crate::Result;
use crate::constraint::invalid;
use crate::constraint::limits::SCHEMA_STEPS;

/// How far into objects the proof that two options differ may look.
const PROOF_DEPTH: usize = 4;
/// How many unions, one inside another, it may take apart.
const PROOF_UNIONS: usize = 8;

/// The subschemas that ask something of one value, without repeats.
pub type Conjunction = Vec<SchemaId>;

/// All the subschemas of a document.
pub struct Schemas {
    list: Vec<Schema>,
    steps: Cell<usize>,
}

impl Schemas {
    pub fn new(list: Vec<Schema>) -> Self {
        Self { list, steps: Cell::new(0) }
    }

    pub fn parts<'a>(&'a self, ids: &'a [SchemaId]) -> impl Iterator<Item = &'a Schema> + Clone {
        ids.iter().map(|&id| &self.list[id])
    }

    /// Counts work, of which a small schema can call for a great deal.
    pub fn spend(&self, steps: usize) -> Result<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        SCHEMA_STEPS.ensure(self.steps.get())
    }

    /// Adds subschemas to a conjunction, with those that they refer to.
    pub fn conjoin(&self, mut parts: Conjunction, added: &[SchemaId]) -> Result<Conjunction> {
        let mut seen: HashSet<_> = parts.iter().copied().collect();
        let mut pending: Vec<_> = added.iter().rev().copied().collect();
        while let Some(id) = pending.pop() {
            self.spend(1)?;
            if seen.insert(id) {
                parts.extend(self.list[id].constrains.then_some(id));
                pending.extend(self.list[id].all_of.iter().rev());
            }
        }
        self.spend(parts.len())?;
        Ok(parts)
    }

    /// If a part is a union, one conjunction for each of its options. They are proved not to overlap if they must not.
    pub fn options(&self, parts: &[SchemaId]) -> Result<Option<Vec<Conjunction>>> {
        let Some((schema, options)) = self.split(parts)? else { return Ok(None) };
        if schema.union.as_ref().is_some_and(|union| union.exclusive) {
            for (index, option) in options.iter().enumerate() {
                for (earlier, other) in options[..index].iter().enumerate() {
                    if !self.is_contradictory(&self.conjoin(other.clone(), option)?, PROOF_DEPTH, 0)? {
                        let fault = format!("a value might match both option {earlier} and option {index}");
                        let advice = "Use anyOf, or give each option a required property with a const of its own";
                        let path = &schema.path;
                        return Err(invalid(format!(
                            "The keyword \"oneOf\" at {path} cannot be enforced: {fault}. {advice}."
                        )));
                    }
                }
            }
        }
        Ok(Some(options))
    }

    pub fn types(&self, parts: &[SchemaId]) -> Types {
        self.parts(parts).fold(EVERY_TYPE, |types, part| types & !part.excluded)
    }

    /// The only values allowed, if any part lists them.
    pub fn values<'a>(&'a self, parts: &'a [SchemaId]) -> Result<Option<Vec<&'a Scalar>>> {
        let mut lists = self.parts(parts).filter_map(|part| part.values.as_ref());
        self.spend(lists.clone().map(Vec::len).sum())?;
        let Some(first) = lists.next() else { return Ok(None) };
        let others: Vec<HashSet<_>> = lists.map(|list| list.iter().collect()).collect();
        let types = self.types(parts);
        let allowed = |value: &&Scalar| value.0 & types != 0 && others.iter().all(|list| list.contains(value));
        Ok(Some(first.iter().filter(allowed).collect()))
    }

    fn split(&self, parts: &[SchemaId]) -> Result<Option<(&Schema, Vec<Conjunction>)>> {
        let Some((id, union)) = parts.iter().find_map(|&id| Some((id, self.list[id].union.as_ref()?))) else {
            return Ok(None);
        };
        let others: Conjunction = parts.iter().copied().filter(|&part| part != id).collect();
        let options = union.options.iter().map(|&option| self.conjoin(others.clone(), &[option]));
        Ok(Some((&self.list[id], options.collect::<Result<_>>()?)))
    }

    /// Whether types, listed values or required members show that no value satisfies all the parts.
    fn is_contradictory(&self, parts: &[SchemaId], reach: usize, unions: usize) -> Result<bool> {
        let types = self.types(parts);
        if types == 0 || self.values(parts)?.is_some_and(|values| values.is_empty()) {
            return Ok(true);
        }
        if types == OBJECT && reach > 0 {
            for key in self.parts(parts).flat_map(|part| &part.object.required) {
                // Leaving out the parts that have patterns only weakens the proof.
                let objects = self.parts(parts).map(|part| &part.object).filter(|object| object.patterns.is_empty());
                let member: Vec<_> = objects.flat_map(|object| object.member(Some(key), |_| false)).collect();
                self.spend(parts.len())?;
                if self.is_contradictory(&self.conjoin(vec![], &member)?, reach - 1, unions)? {
                    return Ok(true);
                }
            }
        }
        let Some((_, options)) = self.split(parts)?.filter(|_| unions < PROOF_UNIONS) else { return Ok(false) };
        options.iter().try_fold(true, |all, option| Ok(all && self.is_contradictory(option, reach, unions + 1)?))
    }
}
