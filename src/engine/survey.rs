//! What a request needs to know from the model before it can go on.

use crate::backend::{Answer, Ask};
use crate::vocab::TokenId;

/// Questions about sequences with a common start. They are answered in order, over as many steps as it takes.
pub struct Survey {
    pub stem: Vec<TokenId>,
    pub questions: Vec<Question>,
    pub answers: Vec<Answer>,
}

/// A question about the token after the stem and `branch`.
pub struct Question {
    pub branch: Vec<TokenId>,
    pub ask: Ask,
}

impl Survey {
    pub fn new(stem: &[TokenId]) -> Self {
        Self { stem: stem.to_vec(), questions: Vec::new(), answers: Vec::new() }
    }

    pub fn ask(&mut self, branch: &[TokenId], ask: Ask) {
        self.questions.push(Question { branch: branch.to_vec(), ask });
    }

    pub fn unanswered(&self) -> &[Question] {
        self.questions.get(self.answers.len()..).unwrap_or_default()
    }
}
