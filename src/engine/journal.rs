//! The record from which another engine takes up a reply after a fault.
//!
//! Whoever holds a request keeps an entry for every delta. A new engine writes those tokens again without running the
//! model, so its grammar, sampler and reply are as they were, even if its backend would have rounded to other tokens.

use serde::{Deserialize, Serialize};

use super::sequence::Decision;
use crate::vocab::TokenId;

/// How far a request has come. `pkg/src/protocol.ts` declares it too.
#[derive(Default, Deserialize)]
pub struct Journal {
    /// When the request was made, in Unix milliseconds. Its prompt and its reply show that time at every attempt.
    pub time: f64,
    /// How often the request has met a fault.
    pub resumed: usize,
    /// Whether the caller has the events with which its stream starts.
    pub opened: bool,
    /// The entries of all its choices, in the order in which they were reported.
    pub entries: Vec<JournalEntry>,
}

/// What one choice did between two reports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalEntry {
    pub(super) choice: usize,
    /// The tokens of the prompt that did not have to run at first, which is what the usage reports.
    pub(super) cached_tokens: Option<usize>,
    pub(super) actions: Vec<Action>,
}

/// A change to a sequence that the model's results decided. All its other state follows from these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Action {
    /// Token healing replaced the prompt's tokens after the first `stem`.
    Retokenize { stem: usize, branch: Vec<TokenId> },
    /// A token was added, of which `bytes` were new.
    Write { decision: Decision, bytes: Vec<u8> },
    /// A token left no room for a valid ending, so the shortest one began in its place.
    Close,
    /// An infill ended at its suffix.
    ReachSuffix,
}
