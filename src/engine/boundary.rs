//! Every spelling of a prefix's end, as branches from one stem.

use super::weighing::{Wanted, Weights};
use crate::api::Result;
use crate::backend::logits::log_sum_exp;
use crate::prompt::Prompt;
use crate::vocab::{TokenId, Vocab};

/// The prompt as it stands, and the cuts that compete with it.
pub struct Boundary {
    pub stem: Vec<TokenId>,
    /// The rest of the prompt's own tokens, which any token may follow.
    pub plain: Vec<TokenId>,
    pub cuts: Vec<Spelling>,
}

/// Tokens up to a cut, and those that could start there and go past the prefix.
pub struct Spelling {
    pub branch: Vec<TokenId>,
    /// The bytes at the start of each candidate that are the prefix's.
    pub overlap: usize,
    pub candidates: Vec<TokenId>,
}

impl Boundary {
    /// The boundary of a prompt, with a stem of `longest_stem` tokens at most. Without `healing` it has no cuts.
    pub fn new(vocab: &Vocab, prompt: &Prompt, healing: bool, longest_stem: usize, context_length: usize) -> Self {
        let text = prompt.text.text.as_bytes();
        let prefix = &text[text.len().saturating_sub(prompt.prefix_len)..];
        let mut cuts = if healing && !prefix.is_empty() { vocab.cuts(&prompt.tokens, prefix) } else { Vec::new() };
        cuts.retain(|cut| cut.kept + cut.branch.len() < context_length);

        let stem = cuts.iter().map(|cut| cut.kept).fold(longest_stem.min(prompt.tokens.len()), usize::min);
        let spellings = cuts.into_iter().map(|cut| Spelling {
            branch: [&prompt.tokens[stem..cut.kept], &cut.branch].concat(),
            overlap: cut.overlap,
            candidates: cut.candidates,
        });
        Self { cuts: spellings.collect(), stem: prompt.tokens[..stem].to_vec(), plain: prompt.tokens[stem..].to_vec() }
    }

    /// What [`Boundary::total_weight`] needs to know.
    pub fn wanted(&self) -> Wanted {
        let mut wanted = Wanted::new();
        wanted.branch(&self.plain);
        for cut in &self.cuts {
            wanted.tokens_after(&cut.branch, &cut.candidates);
        }
        wanted
    }

    /// The log-probability, after the stem, that the model writes the rest of the prefix in any of these ways.
    pub fn total_weight(&self, weights: &Weights) -> Result<f32> {
        let mut ways = vec![weights.of(&self.plain)?];
        for cut in &self.cuts {
            let (before, next) = weights.after(&cut.branch)?;
            ways.extend(cut.candidates.iter().map(|&token| before + next.logprob(token)));
        }
        Ok(log_sum_exp(&ways))
    }
}
