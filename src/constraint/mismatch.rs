//! The error for a prefix that cannot match.

use crate::{Code, Error};

/// Says where a prefix goes wrong, counting as JavaScript does.
pub fn mismatch(fault: &str, prefix: &str, byte_offset: usize, advice: &str) -> Error {
    let before = || prefix.char_indices().take_while(|(at, c)| at + c.len_utf8() <= byte_offset);
    let offset: usize = before().map(|(_, c)| c.len_utf16()).sum();
    let rest: String = prefix.chars().skip(before().count()).take(20).collect();
    Error::new(Code::PrefixMismatch, format!("The prefix {fault}: see {rest:?} at offset {offset}. {advice}"))
}
