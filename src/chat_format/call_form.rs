//! One way of writing tool calls.

use super::arguments::Notation;

/// The bytes that may stand before each of the [`words`] of a loosely spaced call.
pub const GAP_BYTES: [u8; 3] = *b" \t\n";

/// How many of them may.
pub const LONGEST_GAP: u8 = 8;

/// A reply's calls are `tag`, `open`, the calls with `separator` between them, and `close`.
/// Each call is `head`, the arguments and `tail`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallForm {
    /// Marks the calls, so that free text may come before them. Without a tag they are the whole answer.
    pub tag: &'static str,
    /// Stands before the first call.
    pub open: &'static str,
    /// Stands before the arguments, with `NAME` for the tool's name.
    pub head: &'static str,
    /// How the arguments are written.
    pub notation: Notation,
    /// A regex for what a model may add between the arguments and the tail.
    pub may_follow_arguments: &'static str,
    /// Ends a call.
    pub tail: &'static str,
    /// Stands between two calls. Without one, a reply holds one call.
    pub separator: Option<&'static str>,
    /// Stands after the last call.
    pub close: &'static str,
    /// A regex for what a model may add at the very end.
    pub may_follow_close: &'static str,
}

impl CallForm {
    /// The text of a call up to its arguments.
    pub fn head_for(&self, name: &str) -> String {
        self.named(self.head, name)
    }

    /// What stands between the name and the arguments.
    pub fn after_name(&self) -> &'static str {
        self.head.split_once("NAME").map_or("", |(_, after)| after)
    }

    /// The words of `lead` and then of a call's head.
    pub fn head_words(&self, lead: &str, name: &str) -> Vec<String> {
        words(lead).into_iter().chain(words(self.head)).map(|word| self.named(word, name)).collect()
    }

    fn named(&self, text: &str, name: &str) -> String {
        if self.head.contains("\"NAME\"") {
            let quoted = serde_json::Value::from(name).to_string();
            text.replace("NAME", &quoted[1..quoted.len() - 1])
        } else {
            text.replace("NAME", name)
        }
    }
}

/// The parts of some markup between which models vary the whitespace.
pub fn words(markup: &str) -> Vec<&str> {
    const MARKS: [char; 6] = ['{', '}', '[', ']', ':', ','];
    let pieces = markup.split_whitespace().flat_map(|run| run.split_inclusive(MARKS));
    let halves = pieces.map(|piece| piece.split_at(piece.trim_end_matches(MARKS).len()));
    halves.flat_map(|(text, mark)| [text, mark]).filter(|word| !word.is_empty()).collect()
}
