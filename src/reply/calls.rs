//! Finds the tool calls in an answer. The constraint sees to it that whatever begins as a call goes on as a valid one.

use crate::prompt::CallSyntax;
use crate::request::{ToolChoice, Tools};

/// What the next bytes of an answer are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// So many bytes of content.
    Text(usize),
    /// So many bytes of the syntax around a call's arguments.
    Markup(usize),
    /// A call to this tool begins.
    Call(String),
    /// So many bytes of the current call's arguments.
    Arguments(usize),
}

/// Says what each byte of an answer is, in order, holding back only what is undecided.
#[derive(Clone, Debug)]
pub struct CallParser {
    syntax: CallSyntax,
    /// Each tool's name, and the words that begin a call to it.
    heads: Vec<(String, [String; 7])>,
    is_forced: bool,
    state: State,
    /// Bytes that may be the start of a call.
    held: Vec<u8>,
    /// How many of them came from the prefix, and so are not reported.
    held_from_prefix: usize,
    parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// No call so far, but one may begin.
    Open,
    /// No call can begin any more.
    Text,
    /// In the arguments, which are an object.
    Arguments { depth: usize, in_string: bool, escaped: bool },
    /// After the arguments, with so many bytes other than spaces left in the call.
    Tail(usize),
    /// After a whole call.
    Called,
}

/// How much of a call's head some bytes are.
enum Head<'a> {
    No,
    Partial,
    Whole(&'a str),
}

impl CallParser {
    /// A parser for the text after the prefix. A forced call starts there; another may have begun in the prefix.
    pub fn new(syntax: CallSyntax, tools: &Tools, answer_prefix: &str) -> Self {
        let heads = tools.list.iter().map(|tool| (tool.name.clone(), syntax.head_words(&tool.name))).collect();
        let is_forced = tools.choice != ToolChoice::Auto;
        let mut parser = Self {
            syntax,
            heads,
            is_forced,
            state: State::Open,
            held: Vec::new(),
            held_from_prefix: 0,
            parts: Vec::new(),
        };
        if !is_forced {
            parser.push(answer_prefix.as_bytes());
            parser.held_from_prefix = parser.held.len();
        }
        parser
    }

    /// Takes the next bytes, and returns the parts that are now decided.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Part> {
        for &byte in bytes {
            match self.state {
                State::Open | State::Called => self.seek_head(byte),
                State::Text => self.report(Part::Text(1)),
                State::Arguments { depth, in_string, escaped } => self.read_arguments(byte, depth, in_string, escaped),
                State::Tail(left) => {
                    let left = left - usize::from(!byte.is_ascii_whitespace());
                    self.state = if left == 0 { State::Called } else { State::Tail(left) };
                    self.report(Part::Markup(1));
                }
            }
        }
        std::mem::take(&mut self.parts)
    }

    /// Ends the answer, and returns what was held back. A first call that was cut before its arguments is text.
    pub fn finish(&mut self) -> Vec<Part> {
        let after_call = self.state == State::Called;
        if after_call && !self.ended_after_calls() {
            self.state = State::Tail(1);
        }
        self.release(self.held.len(), if after_call { Part::Markup } else { Part::Text });
        std::mem::take(&mut self.parts)
    }

    /// Whether there was a call, and none is unfinished.
    pub fn ended_after_calls(&self) -> bool {
        self.state == State::Called && self.held.trim_ascii().is_empty()
    }

    /// Whether it is certain that the rest of the answer is calls.
    pub fn is_calling(&self) -> bool {
        match self.state {
            State::Open => self.is_forced || self.syntax.tag().is_some_and(|tag| self.held.starts_with(tag.as_bytes())),
            State::Text => false,
            State::Arguments { .. } | State::Tail(_) | State::Called => true,
        }
    }

    fn seek_head(&mut self, byte: u8) {
        self.held.push(byte);
        while !self.held.is_empty() {
            match self.held_head() {
                Head::Partial => return,
                Head::Whole(name) => {
                    let call = Part::Call(name.into());
                    self.release(self.held.len(), Part::Markup);
                    self.parts.push(call);
                    self.state = State::Arguments { depth: 0, in_string: false, escaped: false };
                }
                Head::No if self.state == State::Called => self.release(1, Part::Markup),
                Head::No if self.syntax.tag().is_some() => self.release(1, Part::Text),
                Head::No => {
                    self.release(self.held.len(), Part::Text);
                    self.state = State::Text;
                }
            }
        }
    }

    fn held_head(&self) -> Head<'_> {
        let tag = self.syntax.tag().unwrap_or_default().as_bytes();
        let Some(after_tag) = self.held.strip_prefix(tag) else {
            return if tag.starts_with(&self.held) { Head::Partial } else { Head::No };
        };
        let mut heads = self.heads.iter().map(|(name, words)| match_words(after_tag, name, words));
        heads.find(|head| !matches!(head, Head::No)).unwrap_or(Head::No)
    }

    fn read_arguments(&mut self, byte: u8, depth: usize, in_string: bool, escaped: bool) {
        if depth == 0 && byte != b'{' {
            return self.report(Part::Markup(1));
        }
        self.report(Part::Arguments(1));
        let depth = match byte {
            b'{' if !in_string => depth + 1,
            b'}' if !in_string => depth - 1,
            _ => depth,
        };
        self.state = if depth == 0 {
            State::Tail(self.syntax.tail().bytes().filter(|byte| !byte.is_ascii_whitespace()).count())
        } else {
            let in_string = in_string != (byte == b'"' && !escaped);
            State::Arguments { depth, in_string, escaped: byte == b'\\' && !escaped }
        };
    }

    /// Decides the first `count` held bytes.
    fn release(&mut self, count: usize, part: fn(usize) -> Part) {
        self.held.drain(..count);
        let old = count.min(self.held_from_prefix);
        self.held_from_prefix -= old;
        if count > old {
            self.report(part(count - old));
        }
    }

    fn report(&mut self, part: Part) {
        match (self.parts.last_mut(), part) {
            (Some(Part::Text(count)), Part::Text(more))
            | (Some(Part::Markup(count)), Part::Markup(more))
            | (Some(Part::Arguments(count)), Part::Arguments(more)) => *count += more,
            (_, part) => self.parts.push(part),
        }
    }
}

fn match_words<'a>(mut text: &[u8], name: &'a str, words: &[String]) -> Head<'a> {
    for word in words {
        let gap = text.iter().take(CallSyntax::LONGEST_GAP.into()).take_while(|byte| CallSyntax::SPACES.contains(byte));
        let rest = &text[gap.count()..];
        match rest.strip_prefix(word.as_bytes()) {
            Some(after) => text = after,
            None if word.as_bytes().starts_with(rest) => return Head::Partial,
            None => return Head::No,
        }
    }
    Head::Whole(name)
}
