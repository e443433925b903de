//! Reads a prefix, or says where and why it cannot match.

use super::json::Dialect;
use super::reason::reason;
use super::recognizer::Recognizer;
use crate::{Code, Error, Result};

/// How many characters of a prefix an error shows.
const EXCERPT: usize = 20;

/// The byte at which a text goes wrong.
pub struct Mismatch {
    offset: usize,
    /// The recognizer that read it, as it was before, and its dialect.
    fresh: (Recognizer, Dialect),
}

/// A recognizer past the text. If that `holds_json` and is not plain, the grammar for any prefix is tried too.
pub fn read_prefix(
    text: &str,
    holds_json: bool,
    mut compile: impl FnMut(Dialect) -> Result<Recognizer>,
) -> Result<Result<Recognizer, Mismatch>> {
    let mut read = |dialect| {
        let fresh = compile(dialect)?;
        let mut recognizer = fresh.clone();
        let offset = recognizer.read(text, dialect)?;
        Ok(if offset == text.len() { Ok(recognizer) } else { Err(Mismatch { offset, fresh: (fresh, dialect) }) })
    };
    match read(Dialect::Plain) {
        Ok(Err(_)) if holds_json => read(Dialect::AnyPrefix),
        outcome => outcome,
    }
}

impl Mismatch {
    /// The error for a `prefix` that was read from the byte `start`. It counts as JavaScript does.
    pub fn error(self, fault: &str, prefix: &str, start: usize, advice: &str) -> Error {
        let before = || prefix.char_indices().take_while(|(at, c)| at + c.len_utf8() <= start + self.offset);
        let offset: usize = before().map(|(_, c)| c.len_utf16()).sum();
        let excerpt: String = prefix.chars().skip(before().count()).take(EXCERPT).collect();
        let (fresh, dialect) = &self.fresh;
        let reason =
            reason(fresh, &prefix[start..], self.offset, *dialect).map_or(String::new(), |reason| reason + " ");
        Error::new(
            Code::PrefixMismatch,
            format!("The prefix {fault}: see `{excerpt}` at offset {offset}. {reason}{advice}"),
        )
    }
}
