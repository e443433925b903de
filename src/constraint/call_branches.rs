//! The ways in which a reply with tools may go on from its prefix.

use super::calls::{Calls, Forms, Language};
use super::grammar_cache::GrammarCache;
use super::json::Dialect;
use super::matcher::Branch;
use super::mismatch::read_prefix;
use super::recognizer::Recognizer;
use super::source::Source;
use crate::chat_format::{BegunCalls, CallParser, CallSyntax};
use crate::request::Tools;
use crate::vocab::Vocab;
use crate::{Code, Result};

/// Makes recognizers that stand at the end of a prefix.
pub struct CallBranches<'a> {
    cache: &'a mut GrammarCache,
    vocab: &'a Vocab,
    calls: Calls<'a>,
    prefix: &'a str,
    begun: BegunCalls,
}

impl<'a> CallBranches<'a> {
    pub fn new(
        cache: &'a mut GrammarCache,
        vocab: &'a Vocab,
        syntax: CallSyntax,
        tools: &'a Tools,
        prefix: &'a str,
    ) -> Self {
        let calls = Calls { syntax, tools, language: Language::Calls(Forms::All), dialect: Dialect::Plain };
        Self { cache, vocab, calls, prefix, begun: CallParser::new(syntax, tools).find_begun(prefix) }
    }

    /// Whether the request or the prefix leaves the model no choice but to call.
    pub fn must_call(&self) -> bool {
        self.calls.are_forced() || !self.begun.names.is_empty()
    }

    /// Whether all of the prefix may be the start of a call.
    pub fn prefix_starts_call(&self) -> bool {
        self.begun.start == 0
    }

    /// Calls, and no more text. There is no such branch if a call needs a tag here, and the syntax has none.
    pub fn calls(&mut self) -> Result<Vec<Branch>> {
        let forms = if self.calls.are_forced() || self.prefix_starts_call() { Forms::All } else { Forms::Tagged };
        if !self.has(forms) {
            return Ok(Vec::new());
        }
        Ok(vec![vec![self.resume(Language::Calls(forms))?]])
    }

    /// Free text or calls, as the model likes.
    pub fn text_or_calls(&mut self) -> Result<Vec<Branch>> {
        let mut text = Vec::new();
        if self.has(Forms::Tagged) {
            text.push(self.resume(Language::TextOrCalls)?);
        }
        if !self.has(Forms::Untagged) {
            return Ok(vec![text]);
        }
        text.push(self.no_call(Forms::Untagged)?);
        match self.resume(Language::Calls(Forms::Untagged)) {
            Ok(calls) if self.prefix_starts_call() => Ok(vec![text, vec![calls]]),
            Err(error) if error.code != Code::PrefixMismatch => Err(error),
            _ => Ok(vec![text]),
        }
    }

    /// Keeps an answer from beginning a call, whose arguments would go unchecked.
    pub fn no_call(&mut self, forms: Forms) -> Result<Recognizer> {
        let mut recognizer = self.recognizer(Language::NoCall(forms), Dialect::Plain)?;
        recognizer.read(self.prefix, Dialect::Plain)?;
        Ok(recognizer)
    }

    /// A recognizer that has read the calls in the prefix.
    fn resume(&mut self, language: Language) -> Result<Recognizer> {
        let text = &self.prefix[self.begun.start..];
        let advice =
            "A call must suit `tool_choice`, `parallel_tool_calls` and its tool's schema, and no text may follow it.";
        read_prefix(text, true, |dialect| self.recognizer(language, dialect))?.map_err(|fault| {
            fault.error("holds a tool call that cannot go on", self.prefix, self.begun.start, advice).at("tools")
        })
    }

    fn has(&self, forms: Forms) -> bool {
        !self.calls.forms(forms).is_empty()
    }

    fn recognizer(&mut self, language: Language, dialect: Dialect) -> Result<Recognizer> {
        let source = Source::Calls(Calls { language, dialect, ..self.calls });
        self.cache.recognizer(source, self.vocab).map_err(|error| error.at("tools"))
    }
}
