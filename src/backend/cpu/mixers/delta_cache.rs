//! The delta rule's states and records. Each is one list over all layers, allocated when it is first used.

use std::ops::Range;

use cpu_kernels::Span;
use cpu_kernels::delta_rule::{COLUMNS, Columns, MAX_KEY_SIZE};
use half::f16;

use crate::backend::cpu::dispatcher::Dispatcher;
use crate::backend::cpu::memory::reserve;
use crate::backend::{RECORDS, Record, Run, STATES};
use crate::model::{DeltaRule, MAX_DELTA_HEAD_SIZE, ModelConfig};
use crate::{Error, Result};

const _: () = assert!(MAX_DELTA_HEAD_SIZE <= MAX_KEY_SIZE);

/// Both pools.
pub struct DeltaCache {
    /// Where each layer starts in a state and in a record, and then where the last one ends.
    state_starts: Vec<usize>,
    record_starts: Vec<usize>,
    /// In the kernels' memory.
    states: [Option<Span<Columns>>; STATES],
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
            state_starts: starts(|rule| rule.value_heads * rule.value_size.div_ceil(COLUMNS) * rule.key_size),
            record_starts: starts(DeltaRule::record_size),
            states: Default::default(),
            records: vec![Vec::new(); RECORDS],
        }
    }

    /// The memory that it takes once all of it is in use.
    pub fn bytes(&self) -> u64 {
        self.state_bytes() + (RECORDS * size_of::<f16>()) as u64 * self.lengths().1 as u64
    }

    /// The part of that which is in the kernels' memory.
    pub fn state_bytes(&self) -> u64 {
        (STATES * size_of::<Columns>()) as u64 * self.lengths().0 as u64
    }

    /// Allocates what the scans of these runs use, if the model has the delta rule.
    pub fn claim(&mut self, dispatcher: &Dispatcher, runs: &[Run]) -> Result<()> {
        let (state_length, _) = self.lengths();
        for run in runs.iter().filter(|_| state_length > 0) {
            if !run.scans_fit() {
                return Err(Error::internal("A run's scans do not fit its rows or the backend's pools."));
            }
            for scan in &run.scans {
                self.claim_places(dispatcher, scan.from, &scan.history)?;
                self.claim_places(dispatcher, scan.to, &scan.records)?;
            }
        }
        Ok(())
    }

    /// Allocates a state and some records.
    pub fn claim_places(&mut self, dispatcher: &Dispatcher, state: Option<usize>, records: &[Record]) -> Result<()> {
        let (state_length, record_length) = self.lengths();
        if let Some(state) = state.filter(|&state| self.states[state].is_none()) {
            self.states[state] = Some(dispatcher.allocate(state_length)?);
        }
        for &record in records {
            let record = &mut self.records[record as usize];
            if record.is_empty() {
                *record = reserve(record_length)?;
                record.resize(record_length, f16::ZERO);
            }
        }
        Ok(())
    }

    /// A claimed state in all layers, as floats.
    pub fn whole_state(&self, state: usize) -> Option<Span<f32>> {
        self.states[state].map(|span| Span::new(span.address(), span.length() * COLUMNS))
    }

    /// A record in all layers.
    pub fn whole_record(&mut self, record: Record) -> &mut [f16] {
        &mut self.records[record as usize]
    }

    /// A layer's matrices in a claimed state. With no state it is empty.
    pub fn state(&self, layer: usize, state: Option<usize>) -> Span<Columns> {
        let whole = state.and_then(|state| self.states[state]);
        whole.map_or(Span::new(0, 0), |span| span.part(part(&self.state_starts, layer)))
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
