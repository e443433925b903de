//! `incipit.forced`: where a constraint changed a value of the answer or of a call, and not merely its layout.
//!
//! Cursors follow every constrained byte, so that the path of a value is known when the model is overruled in it. They
//! also tell a sequence when it stands in a number, whose end it must not force.

use serde::{Deserialize, Serialize};

use crate::chat_format::{CallParser, Part};
use crate::output::Forced;

/// What the model would have written in place of a token.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overruled {
    /// The bytes of its likeliest token, which are none for the end of its turn.
    pub wanted: Vec<u8>,
    /// The probability that it gave to all the allowed tokens together.
    pub probability: f32,
}

impl Overruled {
    /// The model counts as overruled where it gave the allowed tokens less than half of its probability.
    pub fn new(wanted: &[u8], probability: f32) -> Option<Self> {
        (probability < 0.5).then(|| Self { wanted: wanted.to_vec(), probability })
    }
}

/// Follows the calls of a reply, whatever their syntax, through the JSON of their arguments.
///
/// It cannot share the reply's parser. A copy of it moves ahead over forced tokens and drafts, while the reply lags
/// behind what the stop strings and the matcher hold back.
#[derive(Clone)]
pub struct CallCursor {
    parser: CallParser,
    /// The index of the latest call, and the place in its arguments.
    call: Option<(usize, ValueCursor)>,
}

impl CallCursor {
    /// Stands after a prefix, which may have begun a call.
    pub fn new(parser: CallParser, prefix: &str) -> Self {
        let mut cursor = Self { parser, call: None };
        cursor.push(prefix.as_bytes());
        cursor
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for part in self.parser.push(bytes) {
            match (part, &mut self.call) {
                (Part::Call(_), call) => {
                    let index = call.as_ref().map_or(0, |(index, _)| index + 1);
                    *call = Some((index, ValueCursor::new(Some(""))));
                }
                (Part::Arguments(json), Some((_, arguments))) => arguments.push(&json),
                _ => {}
            }
        }
    }

    pub fn is_in_number(&self) -> bool {
        self.call.as_ref().is_some_and(|(_, arguments)| arguments.is_in_number())
    }

    /// The report on a token that is written next, if the model wanted another value for an argument.
    pub fn report(&self, written: &[u8], overruled: &Overruled) -> Option<Forced> {
        let (index, arguments) = self.call.as_ref().filter(|_| !self.parser.has_called())?;
        let as_json = Overruled { wanted: self.json_of(&overruled.wanted), ..*overruled };
        Some(Forced { call: Some(*index), ..arguments.report(&self.json_of(written), &as_json)? })
    }

    /// What these bytes would add to the JSON of the latest call's arguments.
    fn json_of(&self, bytes: &[u8]) -> Vec<u8> {
        let arguments = |part| if let Part::Arguments(json) = part { Some(json) } else { None };
        self.parser.clone().push(bytes).into_iter().find_map(arguments).unwrap_or_default()
    }
}

/// Follows an answer or a call's arguments, and knows which value its next byte belongs to.
#[derive(Clone)]
pub struct ValueCursor {
    /// The key or the index at each level of JSON that is open.
    path: Vec<Step>,
    state: State,
    /// The length of the new text, in UTF-16 units.
    offset: usize,
}

#[derive(Clone)]
enum Step {
    /// A key as it is written, with its quotes.
    Key(Vec<u8>),
    Index(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The answer is no JSON, so all of it is one value.
    Text,
    BeforeValue,
    /// Before a key, or after a key or a value.
    Between,
    InString {
        is_key: bool,
        is_escaped: bool,
    },
    /// In a number, `true`, `false` or `null`.
    InLiteral {
        is_number: bool,
    },
}

/// What a token adds to the first value that it reaches.
struct ValuePart {
    path: String,
    text: Vec<u8>,
    is_whole: bool,
}

impl ValueCursor {
    /// Stands after a prefix that is a part of the JSON, or at the start of an answer that is no JSON.
    pub fn new(json_prefix: Option<&str>) -> Self {
        let state = if json_prefix.is_some() { State::BeforeValue } else { State::Text };
        let mut cursor = Self { path: Vec::new(), state, offset: 0 };
        cursor.push(json_prefix.unwrap_or_default().as_bytes());
        Self { offset: 0, ..cursor }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.offset += usize::from(!matches!(byte, 0x80..0xC0)) + usize::from(byte >= 0xF0);
            self.state = self.next_state(byte);
        }
    }

    pub fn is_in_number(&self) -> bool {
        self.state == State::InLiteral { is_number: true }
    }

    /// The report on a token that is written next, if the model wanted another value and not just another layout.
    pub fn report(&self, written: &[u8], overruled: &Overruled) -> Option<Forced> {
        let (written, wanted) = (self.value_part(written)?, self.value_part(&overruled.wanted)?);
        let may_lead_to = |a: &ValuePart, b: &ValuePart| !a.is_whole && b.text.starts_with(&a.text);
        let agree = written.text == wanted.text || may_lead_to(&written, &wanted) || may_lead_to(&wanted, &written);
        let is_changed = !agree && written.path == wanted.path;
        let (path, offset, probability) = (written.path, self.offset, overruled.probability);
        is_changed.then_some(Forced { choice: None, call: None, path, offset, probability })
    }

    fn value_part(&self, bytes: &[u8]) -> Option<ValuePart> {
        let in_value =
            |state| matches!(state, State::Text | State::InLiteral { .. } | State::InString { is_key: false, .. });
        let mut cursor = self.clone();
        let mut rest = if self.offset == 0 && self.state == State::Text { bytes.trim_ascii_start() } else { bytes };
        while !in_value(cursor.state) {
            let (&byte, after) = rest.split_first()?;
            // What the model would write round a document, such as a code fence, is layout.
            if cursor.state == State::BeforeValue && !cursor.path.is_empty() && !byte.is_ascii_whitespace() {
                break;
            }
            (cursor.state, rest) = (cursor.next_state(byte), after);
        }
        let mut part = ValuePart { path: cursor.pointer(), text: Vec::new(), is_whole: bytes.is_empty() };
        for &byte in rest {
            let was_literal = matches!(cursor.state, State::InLiteral { .. });
            cursor.state = cursor.next_state(byte);
            part.is_whole = !in_value(cursor.state);
            part.text.extend((!part.is_whole || !was_literal).then_some(byte));
            if part.is_whole {
                break;
            }
        }
        Some(part)
    }

    fn next_state(&mut self, byte: u8) -> State {
        let next = match (self.state, byte) {
            (State::Text, _) => State::Text,
            (State::InString { is_escaped: false, .. }, b'"') => State::Between,
            (State::InString { is_key, is_escaped }, _) => {
                State::InString { is_key, is_escaped: byte == b'\\' && !is_escaped }
            }
            (State::BeforeValue | State::Between, b'"') => {
                State::InString { is_key: self.state == State::Between, is_escaped: false }
            }
            (State::BeforeValue, b'{') => {
                self.path.push(Step::Key(Vec::new()));
                State::Between
            }
            (State::BeforeValue, b'[') => {
                self.path.push(Step::Index(0));
                State::BeforeValue
            }
            (_, b'}' | b']') => {
                self.path.pop();
                State::Between
            }
            (_, b',') => match self.path.last_mut() {
                Some(Step::Index(index)) => {
                    *index += 1;
                    State::BeforeValue
                }
                Some(Step::Key(key)) => {
                    key.clear();
                    State::Between
                }
                None => State::Between,
            },
            (State::Between, b':') => State::BeforeValue,
            (State::BeforeValue, _) if byte.is_ascii_whitespace() => State::BeforeValue,
            (State::BeforeValue, _) => State::InLiteral { is_number: !byte.is_ascii_alphabetic() },
            (State::InLiteral { .. }, _) if !byte.is_ascii_whitespace() => self.state,
            _ => State::Between,
        };
        let is_key = [self.state, next].iter().any(|state| matches!(state, State::InString { is_key: true, .. }));
        if let Some(Step::Key(key)) = self.path.last_mut().filter(|_| is_key) {
            key.push(byte);
        }
        next
    }

    fn pointer(&self) -> String {
        let step = |step: &Step| match step {
            Step::Index(index) => format!("/{index}"),
            Step::Key(key) => {
                let key: String = serde_json::from_slice(key).unwrap_or_default();
                format!("/{}", key.replace('~', "~0").replace('/', "~1"))
            }
        };
        self.path.iter().map(step).collect()
    }
}
