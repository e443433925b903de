//! Speculative decoding by prompt lookup: a draft of the next tokens is taken from the text so far.

use crate::backend::Capacity;
use crate::vocab::TokenId;

/// With `top_logprobs` at 20, a step with this many tokens of draft still reads back under 4 KiB.
const LONGEST_DRAFT: usize = 12;

/// Longer matches are hardly more trustworthy.
const LONGEST_MATCH: usize = 48;

/// What followed the longest earlier occurrence of the text's end, for as far as running it is likely to pay.
pub fn draft<'a>(tokens: &'a [TokenId], capacity: &Capacity) -> &'a [TokenId] {
    let matched_before = |end: usize| {
        let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
        pairs.take(LONGEST_MATCH).take_while(|(earlier, last)| earlier == last).count()
    };
    let Some((matched, end)) = (1..tokens.len()).map(|end| (matched_before(end), end)).max() else { return &[] };

    // A draft's token is worth its row while the chance that it and all before it are right is above the row's cost.
    let chances = (matched..).scan(1.0, |chance, length| {
        *chance *= length as f32 / (length as f32 + 3.0);
        Some(*chance)
    });
    let worthwhile = chances.take(LONGEST_DRAFT).take_while(|&chance| chance > capacity.row_cost.max(0.3)).count();

    // A draft has to wait for each result, which only a long one makes up for where steps could overlap.
    let least = if capacity.in_flight > 1 { 4 } else { 1 };
    if worthwhile < least { &[] } else { &tokens[end..tokens.len().min(end + worthwhile)] }
}
