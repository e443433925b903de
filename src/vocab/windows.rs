//! Tokenizes a long text a window at a time, so that other requests go on meanwhile.
//!
//! A window's first and last tokens may differ from those of the whole text. So each window starts before the last one
//! ends, and the two are joined at a token that both have at the same place.

use super::{Escaped, TokenId, Vocab, common_length, floor_char};
use crate::{Pace, Result};

/// The new bytes in a window.
const WINDOW: usize = 32 << 10;

/// The least that two windows share.
const OVERLAP: usize = 1 << 10;

/// In a run such as "aaaa", windows agree only if they start in step. No token's period is longer than this.
const MOST_STARTS: usize = 256;

/// Shortening a text changes its last few tokens only, so its start never has this many more than the whole.
const SLACK: usize = 64;

/// The first ids of a text.
pub struct Encoded {
    /// If they are not the whole text's, there are more than were asked for.
    pub tokens: Vec<TokenId>,
    /// Whether they reach the end of the text.
    pub is_whole: bool,
}

impl Vocab {
    /// The ids that [`Vocab::encode`] gives, with pauses.
    pub async fn encode_all(&self, text: &Escaped, pace: &Pace) -> Result<Vec<TokenId>> {
        Ok(self.encode_start(text, usize::MAX, pace).await?.tokens)
    }

    /// The same, but it stops once it has more than `enough`.
    pub async fn encode_start(&self, text: &Escaped, enough: usize, pace: &Pace) -> Result<Encoded> {
        let (mut tokens, mut done) = (Vec::new(), 0);
        while done < text.text.len() {
            if tokens.len() > enough.saturating_add(SLACK) {
                tokens.truncate(enough + 1);
                return Ok(Encoded { tokens, is_whole: false });
            }
            pace.maybe_yield().await;
            let end = window_end(&text.text, done);
            if !self.extend(&mut tokens, text, done, end, pace).await? {
                return Ok(Encoded { tokens: self.encode(text)?, is_whole: true });
            }
            done = end;
        }
        Ok(Encoded { tokens, is_whole: true })
    }

    /// Turns the ids of the text up to `done` into those up to `end`. Says whether it found a place to join them.
    async fn extend(
        &self,
        tokens: &mut Vec<TokenId>,
        Escaped { text, escape }: &Escaped,
        done: usize,
        end: usize,
        pace: &Pace,
    ) -> Result<bool> {
        let first_start = floor_char(text, done.saturating_sub(self.overlap(tokens)));
        for (offset, _) in text[first_start..].char_indices().take(MOST_STARTS) {
            let start = done.min(first_start + offset);
            let shared = self.encode_text(&text[start..done], *escape)?;
            let as_before = tokens.iter().rev().zip(shared.iter().rev()).take_while(|(a, b)| a == b).count();
            if 2 * as_before >= shared.len() {
                let window = self.encode_text(&text[start..end], *escape)?;
                if shared.is_empty() || as_before + common_length(&window, &shared) > shared.len() {
                    tokens.truncate(tokens.len() - as_before);
                    tokens.extend(&window[shared.len() - as_before..]);
                    return Ok(true);
                }
            }
            pace.maybe_yield().await;
        }
        Ok(false)
    }

    /// How far before the end of these tokens the next window should start, to be in step with them.
    fn overlap(&self, tokens: &[TokenId]) -> usize {
        let mut bytes = 0;
        for &token in tokens.iter().rev().take(OVERLAP) {
            bytes += self.label(token).len();
            if bytes >= OVERLAP {
                break;
            }
        }
        bytes.max(OVERLAP)
    }
}

/// A window takes in the white space at its end, since a line break far into such a run changes how all of it is split.
fn window_end(text: &str, start: usize) -> usize {
    let (end, furthest) = (floor_char(text, start + WINDOW), floor_char(text, start + 2 * WINDOW));
    furthest - text[end..furthest].trim_start().len()
}
