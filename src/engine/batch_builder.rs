//! Turns query sets into a batch that runs only what the cache lacks.

use std::collections::HashMap;
use std::ops::Range;

use super::prefix_cache::PrefixCache;
use super::query_set::{BranchQuery, QuerySet};
use crate::backend::{Batch, Capacity, Input, Query, QueryKind, Run, Slot, Source};
use crate::vocab::TokenId;

/// A batch in the making.
pub struct BatchBuilder<'a> {
    cache: &'a mut PrefixCache,
    capacity: Capacity,
    batch: Batch,
    /// The row that fills each slot, so that sequences which need the same token share it.
    rows: HashMap<Slot, usize>,
    row_limit: usize,
}

/// A token that runs before it is known.
pub struct DeviceToken<'a> {
    /// The sequence before it: tokens that are known, and then the slots of earlier picks.
    pub known: &'a [TokenId],
    pub unlinked: Vec<Slot>,
    /// The query of the batch before whose best token it is.
    pub query: usize,
    pub queries: Vec<QueryKind>,
    pub keeps_logits: bool,
}

/// What a query set or a pick got into the batch.
pub struct Placed {
    pub queries: Range<usize>,
    /// The lowest position that runs on its account.
    pub first_run: Option<usize>,
    /// The slot of a pick, which is outside the cache's tree until its token is known.
    pub unlinked: Option<Slot>,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(cache: &'a mut PrefixCache, capacity: Capacity) -> Self {
        cache.tick();
        Self { cache, capacity, batch: Batch::default(), rows: HashMap::new(), row_limit: capacity.rows }
    }

    pub fn rows_left(&self) -> usize {
        self.capacity.rows - self.rows.len()
    }

    /// Lets what is placed next add this many rows at most.
    pub fn allow(&mut self, rows: usize) {
        self.row_limit = self.rows.len() + rows.min(self.rows_left());
    }

    /// Places as much of a query set as fits, which for a long prompt may be a chunk of it and no query.
    pub fn place(&mut self, query_set: &QuerySet) -> Option<Placed> {
        let first_query = self.batch.queries.len();
        let mut first_run = None;
        self.place_queries(query_set, &mut first_run);
        let queries = first_query..self.batch.queries.len();
        (first_run.is_some() || !queries.is_empty()).then_some(Placed { queries, first_run, unlinked: None })
    }

    pub fn place_device_token(
        &mut self,
        DeviceToken { known, unlinked, query, queries, keeps_logits }: DeviceToken,
    ) -> Option<Placed> {
        let first_query = self.batch.queries.len();
        if first_query + queries.len() > self.capacity.queries {
            return None;
        }
        let mut slots = self.cache.find_all(known)?;
        let slot = self.allocate()?;
        slots.extend(unlinked.iter().chain([&slot]));
        let row = self.add_row(&slots, Input::DeviceToken(query));
        let source = self.row_source(row, slot, keeps_logits);
        self.batch.queries.extend(queries.into_iter().map(|kind| Query { source, kind }));
        Some(Placed { queries: first_query..self.batch.queries.len(), first_run: None, unlinked: Some(slot) })
    }

    pub fn finish(self) -> Batch {
        self.batch
    }

    fn place_queries(&mut self, query_set: &QuerySet, first_run: &mut Option<usize>) -> Option<()> {
        let mut slots = Vec::with_capacity(query_set.stem.len());
        self.extend(&mut slots, &query_set.stem, first_run)?;
        for query in query_set.unanswered().iter().take(self.capacity.queries - self.batch.queries.len()) {
            slots.truncate(query_set.stem.len());
            self.extend(&mut slots, query.branch(), first_run)?;
            let source = self.source(query_set, query, &slots, first_run)?;
            self.batch.queries.push(Query { source, kind: query.kind.clone() });
        }
        Some(())
    }

    /// The logits for a query whose tokens all have their slots.
    fn source(
        &mut self,
        query_set: &QuerySet,
        query: &BranchQuery,
        slots: &[Slot],
        first_run: &mut Option<usize>,
    ) -> Option<Source> {
        let slot = *slots.last()?;
        if let Some(cache_row) = self.cache.find_logits(slot) {
            return Some(Source::Cached(cache_row));
        }
        let row = match self.rows.get(&slot) {
            Some(&row) => row,
            // Its logits were not kept, so the last token runs again, into its own slot.
            None if self.rows.len() < self.row_limit => {
                self.run(slots, *query.branch().last().or(query_set.stem.last())?, first_run)
            }
            None => return None,
        };
        Some(self.row_source(row, slot, query.length < query_set.kept_depth))
    }

    fn row_source(&mut self, row: usize, slot: Slot, keeps_logits: bool) -> Source {
        Source::Row { row, cache_row: keeps_logits.then(|| self.cache.claim_logits(slot)).flatten() }
    }

    /// Adds the slots of `tokens`, running those that are not cached, or stops when rows or slots run out.
    fn extend(&mut self, slots: &mut Vec<Slot>, tokens: &[TokenId], first_run: &mut Option<usize>) -> Option<()> {
        for &token in tokens {
            let parent = slots.last().copied();
            if let Some(slot) = self.cache.find(parent, token) {
                slots.push(slot);
            } else {
                let slot = self.allocate()?;
                self.cache.link(slot, parent, token);
                slots.push(slot);
                self.run(slots, token, first_run);
            }
        }
        Some(())
    }

    fn allocate(&mut self) -> Option<Slot> {
        (self.rows.len() < self.row_limit).then(|| self.cache.allocate())?
    }

    fn run(&mut self, slots: &[Slot], token: TokenId, first_run: &mut Option<usize>) -> usize {
        let position = slots.len() - 1;
        *first_run = Some(first_run.map_or(position, |first| first.min(position)));
        self.add_row(slots, Input::Token(token))
    }

    /// Adds the row that fills the last of `slots`.
    fn add_row(&mut self, slots: &[Slot], input: Input) -> usize {
        let (slot, row) = (slots[slots.len() - 1], self.rows.len());
        match (self.batch.runs.last_mut(), slots) {
            (Some(run), [.., parent, _]) if run.slots.last() == Some(parent) => {
                run.slots.push(slot);
                run.inputs.push(input);
            }
            _ => self.batch.runs.push(Run { slots: slots.to_vec(), inputs: vec![input] }),
        }
        self.rows.insert(slot, row);
        row
    }
}
