//! The delta rule's states and records. Each is one list over all layers, allocated when it is first used.

use std::ops::Range;

use half::f16;

use crate::backend::cpu::memory::reserve;
use crate::backend::{RECORDS, Record, Run, STATES};
use crate::model::{DeltaRule, ModelConfig};
use crate::{Error, Result};

/// A head's matrix is stored in blocks of this many columns, each of them key after key.
pub const COLUMNS_IN_BLOCK: usize = 16;

/// The values of one head's matrix, with its last block filled up.
pub fn matrix_length(rule: &DeltaRule) -> usize {
    rule.key_size * rule.value_size.next_multiple_of(COLUMNS_IN_BLOCK)
}

/// Both pools.
pub struct DeltaCache {
    /// Where each layer starts in a state and in a record, and then where the last one ends.
    state_starts: Vec<usize>,
    record_starts: Vec<usize>,
    states: [Vec<f32>; STATES],
    records: Vec<Vec<f16>>,
}

impl DeltaCache {
    /// A cache with no memory yet.
    pub fn new(model: &ModelConfig) -> Self {
        let starts = |length: fn(&DeltaRule) -> usize| {
            let mut starts = vec![0usize];
            for layer in &model.layers {
                starts.push(starts[starts.len() - 1].saturating_add(layer.delta_rule().map_or(0, length)));
            }
            starts
        };
        Self {
            state_starts: starts(|rule| rule.value_heads.saturating_mul(matrix_length(rule))),
            record_starts: starts(DeltaRule::record_size),
            states: Default::default(),
            records: vec![Vec::new(); RECORDS],
        }
    }

    /// The memory that it takes once all of it is in use.
    pub fn bytes(&self) -> u64 {
        let (state, record) = self.lengths();
        (STATES * size_of::<f32>()) as u64 * state as u64 + (RECORDS * size_of::<f16>()) as u64 * record as u64
    }

    /// Allocates what the scans of these runs use, if the model has the delta rule.
    pub fn claim(&mut self, runs: &[Run]) -> Result<()> {
        let (state_length, _) = self.lengths();
        for run in runs.iter().filter(|_| state_length > 0) {
            if !run.scans_fit() {
                return Err(Error::internal("A run's scans do not fit its rows or the backend's pools."));
            }
            for scan in &run.scans {
                self.claim_places(scan.from.as_slice(), &scan.history)?;
                self.claim_places(scan.to.as_slice(), &scan.records)?;
            }
        }
        Ok(())
    }

    /// Allocates some states and records.
    pub fn claim_places(&mut self, states: &[usize], records: &[Record]) -> Result<()> {
        let (state_length, record_length) = self.lengths();
        states.iter().try_for_each(|&state| allocate(&mut self.states[state], state_length))?;
        records.iter().try_for_each(|&record| allocate(&mut self.records[record as usize], record_length))
    }

    /// A state in all layers.
    pub fn whole_state(&mut self, state: usize) -> &mut [f32] {
        &mut self.states[state]
    }

    /// A record in all layers.
    pub fn whole_record(&mut self, record: Record) -> &mut [f16] {
        &mut self.records[record as usize]
    }

    /// A layer's matrices, head after head.
    pub fn state(&mut self, layer: usize, state: usize) -> &mut [f32] {
        &mut self.states[state][part(&self.state_starts, layer)]
    }

    pub fn record(&self, layer: usize, record: Record) -> &[f16] {
        &self.records[record as usize][part(&self.record_starts, layer)]
    }

    pub fn record_mut(&mut self, layer: usize, record: Record) -> &mut [f16] {
        &mut self.records[record as usize][part(&self.record_starts, layer)]
    }

    fn lengths(&self) -> (usize, usize) {
        let layers = self.state_starts.len() - 1;
        (self.state_starts[layers], self.record_starts[layers])
    }
}

fn part(starts: &[usize], layer: usize) -> Range<usize> {
    starts[layer]..starts[layer + 1]
}

fn allocate<T: Clone + Default>(list: &mut Vec<T>, length: usize) -> Result<()> {
    if list.is_empty() {
        *list = reserve(length)?;
        list.resize(length, T::default());
    }
    Ok(())
}
