//! A batch's scans, as `delta_rule.wgsl` reads them.

use crate::backend::Scan;

/// The shader's `NONE`.
const NO_STATE: u32 = u32::MAX;

/// Adds the scans to a step's lists, and returns where they start.
pub(super) fn encode(scans: &[&Scan], lists: &mut Vec<u32>) -> u32 {
    let mut words = Vec::new();
    for scan in scans {
        let (start, end) = (scan.history.len(), scan.history.len() + scan.records.len());
        words.extend([scan.from, scan.to].map(|state| state.map_or(NO_STATE, |state| state as u32)));
        words.extend([lists.len(), start, end - scan.rows, end].map(|number| number as u32));
        lists.extend(scan.history.iter().chain(&scan.records));
    }
    let offset = lists.len() as u32;
    lists.extend(words);
    offset
}
