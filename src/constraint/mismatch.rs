//! Reads a prefix, or says where and why it cannot match. The text gives the path, and the parser what could stand there.

use super::grammar::Expected;
use super::json::place::{Container, Place, Spot, is_in_word, leading_string};
use super::json::{Dialect, list};
use super::matcher::Recognizer;
use crate::{Code, Error, Result};

/// How many characters of a prefix an error shows.
const EXCERPT: usize = 20;

/// The byte at which a text goes wrong.
pub struct Mismatch {
    offset: usize,
    /// The recognizer as it was before it read the text.
    fresh: Recognizer,
    dialect: Dialect,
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
        Ok(if offset == text.len() { Ok(recognizer) } else { Err(Mismatch { offset, fresh, dialect }) })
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
        let reason = reason(&self.fresh, &prefix[start..], self.offset, self.dialect)
            .map_or(String::new(), |reason| reason + " ");
        Error::new(
            Code::PrefixMismatch,
            format!("The prefix {fault}: see `{excerpt}` at offset {offset}. {reason}{advice}"),
        )
    }
}

/// A sentence on the byte at `offset`, which `fresh` could not read, or nothing if that is not in JSON.
fn reason(fresh: &Recognizer, prefix: &str, offset: usize, dialect: Dialect) -> Option<String> {
    let inquiry = Inquiry { fresh, text: prefix.as_bytes(), dialect };
    let place = Place::find(&inquiry.text[..offset], inquiry.document_start(offset)?)?;
    let (depth, byte) = (place.open.len(), *inquiry.text.get(offset)?);
    let keys = place.open.last().and_then(|container| container.keys.as_deref());
    let object = || format!("The object{}", at(&place.path(depth.saturating_sub(1))));
    let twice = |key: &str| format!("{} has the key \"{key:.60}\" twice.", object());
    let container = || {
        let Container { start, .. } = place.open.last()?;
        inquiry.value(&place.path(depth - 1), *start)
    };
    let value = |start| inquiry.value(&place.path(depth), start).or_else(container);

    match (place.spot, keys) {
        (Spot::BeforeColon | Spot::BeforeValue, Some([earlier @ .., key])) if earlier.contains(key) => Some(twice(key)),
        (Spot::InKey(start), Some(keys)) => Some(match leading_string(&inquiry.text[start..]) {
            Some(key) if keys.contains(&key) => twice(&key),
            key => {
                let key = key.map_or("such a key".into(), |key| format!("the key \"{key:.60}\""));
                let unused = quoted(inquiry.expected(start)?.unused);
                let others = if unused.is_empty() { unused } else { format!(" The keys that are left are {unused}.") };
                format!("{} may not have {key}.{others}", object())
            }
        }),
        (Spot::BeforeColon, _) => Some("A colon must follow a key.".into()),
        (Spot::InString(_), _) if byte < b' ' => Some("A line break or tab in a string must be escaped.".into()),
        (Spot::InString(start), _) => value(start),
        (Spot::InWord(start), _) if is_in_word(byte) || !inquiry.expected(offset)?.after_lexeme => value(start),
        (Spot::BeforeValue, None) if byte == b']' && inquiry.text[..offset].trim_ascii_end().ends_with(b"[") => {
            container()
        }
        (Spot::BeforeValue, _) => value(offset),
        (Spot::BeforeKey, Some(keys)) if byte != b'}' || !keys.is_empty() => {
            if byte == b'"' {
                container()
            } else {
                Some("A key in double quotes must come next.".into())
            }
        }
        (_, Some(_)) if byte == b'}' => {
            match inquiry.expected(offset)?.missing.into_iter().min_by_key(Vec::len).filter(|keys| !keys.is_empty()) {
                Some(keys) if keys.len() == 1 => {
                    Some(format!("{} is missing the required key {}.", object(), quoted(keys)))
                }
                Some(keys) => Some(format!("{} is missing the required keys {}.", object(), quoted(keys))),
                None => container(),
            }
        }
        (_, Some(_)) if byte == b',' => Some(format!("{} may have no more keys.", object())),
        (_, Some(_)) => Some("A comma or } must come next.".into()),
        _ if depth == 0 => Some("The JSON has ended before this.".into()),
        _ if byte == b',' || byte == b']' => container(),
        _ => Some("A comma or ] must come next.".into()),
    }
}

struct Inquiry<'a> {
    fresh: &'a Recognizer,
    text: &'a [u8],
    dialect: Dialect,
}

impl Inquiry<'_> {
    /// The last place up to `end` at which a JSON document could begin.
    fn document_start(&self, end: usize) -> Option<usize> {
        let (mut recognizer, mut start) = (self.past(0)?, None);
        for at in 0..=end {
            if recognizer.awaits_document().ok()? {
                start = Some(at);
            }
            if at < end {
                recognizer.read_byte(self.text[at], self.dialect).ok()?;
            }
        }
        start
    }

    fn past(&self, end: usize) -> Option<Recognizer> {
        let mut recognizer = self.fresh.clone();
        recognizer.begin_prefix().ok()?;
        for &byte in &self.text[..end] {
            recognizer.read_byte(byte, self.dialect).ok()?;
        }
        Some(recognizer)
    }

    fn expected(&self, offset: usize) -> Option<Expected> {
        self.past(offset)?.expected().ok()
    }

    /// What the value that starts at an offset must be.
    fn value(&self, path: &str, start: usize) -> Option<String> {
        let kinds = distinct(self.expected(start)?.values);
        let (shown, others) = kinds.split_at(kinds.len().min(8));
        let others = if others.is_empty() { String::new() } else { format!(" or one of {} more", others.len()) };
        (!kinds.is_empty()).then(|| format!("The value{} must be {}{others}.", at(path), shown.join(" or ")))
    }
}

fn at(path: &str) -> String {
    if path.is_empty() { String::new() } else { format!(" at `{path}`") }
}

fn quoted(keys: Vec<String>) -> String {
    list(distinct(keys).into_iter().map(|key| format!("\"{key}\"")))
}

fn distinct(mut texts: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    texts.retain(|text| seen.insert(text.clone()));
    texts
}
