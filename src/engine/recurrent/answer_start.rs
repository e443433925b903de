//! Where the next turn may leave a prompt: many templates write an old answer differently from a new one.

use crate::prompt::Prompt;
use crate::vocab::Vocab;

/// The number of a prompt's tokens that come before its prefix.
pub fn answer_start(vocab: &Vocab, prompt: &Prompt) -> usize {
    let (mut start, mut bytes) = (prompt.tokens.len(), 0);
    while start > 0 && bytes < prompt.prefix_len {
        start -= 1;
        bytes += vocab.label(prompt.tokens[start]).len();
    }
    start
}
