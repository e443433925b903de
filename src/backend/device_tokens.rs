//! Device tokens for a backend whose batches run in the host's own memory.

use super::batch::{Batch, Input, Query, QueryKind, QueryResult};
use super::selection::{DEVICE_TOKENS, DeviceToken};
use crate::vocab::TokenId;
use crate::{Error, Result};

/// The drawn tokens that queries asked to keep.
pub struct DeviceTokens(Vec<Option<TokenId>>);

impl Default for DeviceTokens {
    fn default() -> Self {
        Self(vec![None; DEVICE_TOKENS])
    }
}

impl DeviceTokens {
    /// The token of each row. The selections get their uncounted tokens counted.
    pub fn resolve(&self, batch: &mut Batch) -> Result<Vec<TokenId>> {
        for query in &mut batch.queries {
            if let QueryKind::Top(selection) = &mut query.kind {
                for place in std::mem::take(&mut selection.uncounted) {
                    selection.count_use(self.get(place)?);
                }
            }
        }
        let token = |input: &Input| match *input {
            Input::Token(token) => Ok(token),
            Input::DeviceToken(place) => self.get(place),
        };
        batch.runs.iter().flat_map(|run| &run.inputs).map(token).collect()
    }

    /// Keeps the draws of a batch.
    pub fn keep(&mut self, queries: &[Query], results: &[QueryResult]) {
        for (query, result) in queries.iter().zip(results) {
            if let QueryKind::Top(selection) = &query.kind
                && let Some(kept) = selection.keep_as.and_then(|place| self.0.get_mut(place))
            {
                *kept = Some(result.drawn_token().unwrap_or(0));
            }
        }
    }

    fn get(&self, place: DeviceToken) -> Result<TokenId> {
        self.0.get(place).copied().flatten().ok_or_else(|| Error::internal("No query has drawn this device token."))
    }
}
