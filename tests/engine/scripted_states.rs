//! The scripted backend's recurrent states and records. Each holds the tokens that led to it, so that a wrong one shows.

use incipit::backend::{Batch, RECORDS, STATES, Scan};
use incipit::vocab::TokenId;

/// The tokens before its own that the filter of the tiny Qwen3.5 reaches.
const HISTORY: usize = 3;

pub struct ScriptedStates {
    states: [Vec<TokenId>; STATES],
    records: Vec<Vec<TokenId>>,
}

impl ScriptedStates {
    pub fn new() -> Self {
        Self { states: Default::default(), records: vec![Vec::new(); RECORDS] }
    }

    /// Does a batch's scans, if it has any, and checks that they give each row the state after its own sequence.
    pub fn scan(&mut self, batch: &Batch, sequence: impl Fn(usize) -> Vec<TokenId>) {
        let scans: Vec<&Scan> = batch.runs.iter().flat_map(|run| &run.scans).collect();
        let written: Vec<_> = scans.iter().flat_map(|scan| scan.written()).collect();
        assert!(scans.is_empty() || written.len() == batch.rows());
        for (row, &&record) in written.iter().enumerate() {
            assert!(!written[..row].contains(&&record), "a record is written twice");
            self.records[record as usize] = sequence(row);
        }
        for scan in scans {
            let mut state = scan.from.map_or(Vec::new(), |from| self.states[from].clone());
            assert_eq!(scan.history.len(), state.len().min(HISTORY));
            for (back, &record) in scan.history.iter().rev().enumerate() {
                assert_eq!(self.records[record as usize], state[..state.len() - back], "a wrong history");
            }
            for &record in &scan.records {
                let (&token, before) = self.records[record as usize].split_last().expect("an empty record");
                assert_eq!(before, state, "a record does not follow its state");
                state.push(token);
            }
            if let Some(to) = scan.to {
                self.states[to] = state;
            }
        }
    }
}
