//! What a request needs to know from the model before it can go on.

use std::rc::Rc;

use crate::Error;
use crate::backend::{QueryKind, QueryResult};
use crate::vocab::TokenId;

/// Queries about sequences with a common start. They are answered in order, over as many batches as it takes.
pub struct QuerySet {
    /// The common start.
    pub stem: Vec<TokenId>,
    pub queries: Vec<BranchQuery>,
    pub results: Vec<QueryResult>,
    /// A later request is likely to want the logits after branches shorter than this, so they are cached.
    pub kept_depth: usize,
    /// Whether a batch with a part of it has been submitted, and has not come back.
    pub in_flight: bool,
}

/// A query about the token after the stem and a branch.
pub struct BranchQuery {
    /// The branch is the first `length` of these, so that the queries along one long branch share its tokens.
    pub tokens: Rc<[TokenId]>,
    pub length: usize,
    pub kind: QueryKind,
}

impl BranchQuery {
    pub fn branch(&self) -> &[TokenId] {
        &self.tokens[..self.length]
    }
}

impl QuerySet {
    pub fn new(stem: &[TokenId]) -> Self {
        Self { stem: stem.to_vec(), queries: Vec::new(), results: Vec::new(), kept_depth: 0, in_flight: false }
    }

    pub fn push(&mut self, branch: &[TokenId], kind: QueryKind) {
        self.queries.push(BranchQuery { tokens: branch.into(), length: branch.len(), kind });
    }

    pub fn unanswered(&self) -> &[BranchQuery] {
        self.queries.get(self.results.len()..).unwrap_or_default()
    }

    pub fn is_answered(&self) -> bool {
        self.unanswered().is_empty()
    }

    /// Takes what a batch gave, which is nothing for a chunk of a long prompt.
    pub fn receive(&mut self, results: Vec<QueryResult>) {
        self.results.extend(results);
        self.in_flight = false;
    }
}

pub fn wrong_result() -> Error {
    Error::internal("The backend's result does not fit the query.")
}
