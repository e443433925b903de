//! Proves that no value matches two options of a `oneOf`, which a grammar can then treat as an `anyOf`.

use std::collections::{BTreeSet, HashMap};

use super::conjunction::{Conjunction, Schemas};
use super::schema::*;
use crate::Result;

/// How far into objects the proof that two options differ may look.
const PROOF_DEPTH: usize = 4;
/// How many unions, one inside another, it may take apart.
const PROOF_UNIONS: usize = 8;
/// How many of the first option's required keys are tried as the one that tells the options apart.
const TAG_KEYS: usize = 16;
/// Fewer options than this are simply compared in pairs.
const MANY_OPTIONS: usize = 8;

impl Schemas {
    /// Two options that a value might both match.
    pub fn find_overlap(&self, options: &[Conjunction]) -> Result<Option<(usize, usize)>> {
        // Options whose tags differ need not be compared, so the work follows their number and not its square.
        let (mut by_tag, mut untagged) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (index, tags) in self.best_tags(options)?.into_iter().enumerate() {
            let mut rivals = BTreeSet::new();
            match tags {
                Some(tags) => {
                    rivals.extend(&untagged);
                    for tag in tags {
                        let sharers = by_tag.entry(tag).or_default();
                        self.spend(sharers.len())?;
                        rivals.extend(sharers.iter().filter(|&&sharer| sharer != index));
                        sharers.push(index);
                    }
                }
                None => {
                    rivals.extend(0..index);
                    untagged.push(index);
                }
            }
            for earlier in rivals {
                let both = self.conjoin(options[earlier].clone(), &options[index])?;
                if !self.is_contradictory(&both, PROOF_DEPTH, 0)? {
                    return Ok(Some((earlier, index)));
                }
            }
        }
        Ok(None)
    }

    /// For each option, the values that it lists for itself, or for the required key in which the options differ most.
    fn best_tags(&self, options: &[Conjunction]) -> Result<Vec<Option<Vec<Scalar>>>> {
        let mut best = (0, vec![None; options.len()]);
        if options.len() < MANY_OPTIONS {
            return Ok(best.1);
        }
        let keys = self.parts(&options[0]).flat_map(|part| &part.object.required).take(TAG_KEYS);
        for key in [None].into_iter().chain(keys.map(Some)) {
            let tags = options.iter().map(|option| self.tags(option, key)).collect::<Result<Vec<_>>>()?;
            let distinct = tags.iter().flatten().flatten().collect::<BTreeSet<_>>().len();
            if distinct > best.0 {
                best = (distinct, tags);
            }
            if distinct >= options.len() {
                break;
            }
        }
        Ok(best.1)
    }

    fn tags(&self, option: &[SchemaId], key: Option<&String>) -> Result<Option<Vec<Scalar>>> {
        let parts = match key {
            None => option.to_vec(),
            Some(key)
                if self.types(option) == OBJECT && self.parts(option).any(|it| it.object.required.contains(key)) =>
            {
                self.member(option, key)?
            }
            Some(_) => return Ok(None),
        };
        Ok(self.values(&parts)?.map(|values| values.into_iter().cloned().collect()))
    }

    /// What an object's member must satisfy. Leaving out the parts that have patterns only weakens the proof.
    fn member(&self, parts: &[SchemaId], key: &str) -> Result<Conjunction> {
        let objects = self.parts(parts).map(|part| &part.object).filter(|object| object.patterns.is_empty());
        let member: Vec<_> = objects.flat_map(|object| object.member(Some(key), |_| false)).collect();
        self.spend(parts.len())?;
        self.conjoin(vec![], &member)
    }

    /// Whether types, listed values or required members show that no value satisfies all the parts.
    fn is_contradictory(&self, parts: &[SchemaId], reach: usize, unions: usize) -> Result<bool> {
        let types = self.types(parts);
        if types == 0 || self.values(parts)?.is_some_and(|values| values.is_empty()) {
            return Ok(true);
        }
        if types == OBJECT && reach > 0 {
            for key in self.parts(parts).flat_map(|part| &part.object.required) {
                if self.is_contradictory(&self.member(parts, key)?, reach - 1, unions)? {
                    return Ok(true);
                }
            }
        }
        let Some((_, options)) = self.split(parts)?.filter(|_| unions < PROOF_UNIONS) else { return Ok(false) };
        options.iter().try_fold(true, |all, option| Ok(all && self.is_contradictory(option, reach, unions + 1)?))
    }
}
