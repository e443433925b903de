//! What a request needs to know from the model before it can go on.

use std::rc::Rc;

use crate::backend::{QueryKind, QueryResult};
use crate::vocab::TokenId;

/// Queries about sequences with a common start. They are answered in order, over as many steps as it takes.
pub struct QuerySet {
    pub stem: Vec<TokenId>,
    pub queries: Vec<BranchQuery>,
    pub answers: Vec<QueryResult>,
    /// A later request is likely to want the logits after branches shorter than this, so they are kept.
    pub kept_depth: usize,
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
        Self { stem: stem.to_vec(), queries: Vec::new(), answers: Vec::new(), kept_depth: 0 }
    }

    pub fn ask(&mut self, branch: &[TokenId], kind: QueryKind) {
        self.queries.push(BranchQuery { tokens: branch.into(), length: branch.len(), kind });
    }

    pub fn unanswered(&self) -> &[BranchQuery] {
        self.queries.get(self.answers.len()..).unwrap_or_default()
    }
}
