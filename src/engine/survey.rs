//! What a request needs to know from the model before it can go on.

use std::rc::Rc;

use crate::backend::{Answer, Ask};
use crate::vocab::TokenId;

/// Questions about sequences with a common start. They are answered in order, over as many steps as it takes.
pub struct Survey {
    pub stem: Vec<TokenId>,
    pub questions: Vec<Question>,
    pub answers: Vec<Answer>,
    /// A later request is likely to want the logits after branches shorter than this, so they are kept.
    pub kept_depth: usize,
}

/// A question about the token after the stem and a branch.
pub struct Question {
    /// The branch is the first `length` of these, so that the questions along one long branch share its tokens.
    pub tokens: Rc<[TokenId]>,
    pub length: usize,
    pub ask: Ask,
}

impl Question {
    pub fn branch(&self) -> &[TokenId] {
        &self.tokens[..self.length]
    }
}

impl Survey {
    pub fn new(stem: &[TokenId]) -> Self {
        Self { stem: stem.to_vec(), questions: Vec::new(), answers: Vec::new(), kept_depth: 0 }
    }

    pub fn ask(&mut self, branch: &[TokenId], ask: Ask) {
        self.questions.push(Question { tokens: branch.into(), length: branch.len(), ask });
    }

    pub fn unanswered(&self) -> &[Question] {
        self.questions.get(self.answers.len()..).unwrap_or_default()
    }
}
