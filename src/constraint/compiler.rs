//! Puts together a request's constraint, its tools and its prefix.

use std::rc::Rc;

use super::calls::Calls;
use super::grammar_cache::GrammarCache;
use super::json::Dialect;
use super::matcher::{Branch, Matcher};
use super::recognizer::Recognizer;
use super::source::Source;
use crate::prompt::Prompt;
use crate::request::{Constraint, Input, Request, Scope, Shape, ToolChoice};
use crate::vocab::Vocab;
use crate::{Code, Error, Result};

/// Makes the matchers for one vocabulary.
pub struct Compiler {
    vocab: Rc<Vocab>,
    cache: GrammarCache,
}

impl Compiler {
    /// Does no work until a request has a constraint or tools.
    pub fn new(vocab: Rc<Vocab>) -> Self {
        Self { vocab, cache: GrammarCache::default() }
    }

    /// A matcher that stands at the start of the new text, or `None` if nothing constrains the answer.
    pub fn matcher(&mut self, request: &Request, prompt: &Prompt) -> Result<Option<Matcher>> {
        let prefix = &prompt.answer_prefix;
        let calls = match (&request.input, prompt.calls) {
            (Input::Chat(chat), Some(syntax)) if chat.tools.choice != ToolChoice::None => {
                Some(Calls { syntax, tools: &chat.tools, beside_constraint: request.constraint.is_some() })
            }
            _ => None,
        };
        let (branches, scope) = match (&request.constraint, calls) {
            (None, None) => return Ok(None),
            (Some(constraint), None) => {
                let (answer, scope) = self.answer(constraint, prefix)?;
                (vec![vec![answer]], Some(scope))
            }
            (constraint, Some(calls)) if calls.are_forced() => {
                // The constraint has no part in this reply, but a mistake in it is still one.
                constraint.as_ref().map(|constraint| self.answer(constraint, "")).transpose()?;
                (vec![vec![self.for_tools(Source::Calls(calls))?]], None)
            }
            (constraint, Some(calls)) => self.calls_or_answer(calls, constraint.as_ref(), prefix)?,
        };
        Ok(Some(Matcher { vocab: self.vocab.clone(), branches, scope }))
    }

    /// The branches under `tool_choice: "auto"`. An answer may not begin a call, whose arguments would go unchecked.
    fn calls_or_answer(
        &mut self,
        calls: Calls,
        constraint: Option<&Constraint>,
        prefix: &str,
    ) -> Result<(Vec<Branch>, Option<Scope>)> {
        let mut no_call = self.for_tools(Source::NoCall(calls))?;
        let offset = no_call.read(prefix, Dialect::Plain)?;
        if offset < prefix.len() {
            let advice = "End it before the call's arguments, or name the tool in tool_choice.";
            return Err(mismatch("holds a tool call", prefix, offset, advice).at("tools"));
        }
        let fresh = self.for_tools(Source::Calls(calls))?;
        let mut calling = fresh.clone();
        let prefix_starts_call = calling.read(prefix, Dialect::Plain)? == prefix.len();
        let mut branches = match (prefix_starts_call, calls.syntax.tag()) {
            (true, _) => vec![vec![calling]],
            (false, Some(_)) => vec![vec![fresh]],
            (false, None) => vec![],
        };
        match constraint.map(|constraint| self.answer(constraint, prefix)) {
            Some(Ok((answer, scope))) => {
                branches.push(vec![answer, no_call]);
                return Ok((branches, Some(scope)));
            }
            Some(Err(error)) if error.code == Code::PrefixMismatch && prefix_starts_call => {}
            Some(Err(error)) => return Err(error),
            // With a tag, free text is already a part of the calls' grammar.
            None if calls.syntax.tag().is_some() => {}
            None => branches.push(vec![no_call]),
        }
        Ok((branches, None))
    }

    fn for_tools(&mut self, source: Source) -> Result<Recognizer> {
        self.cache.recognizer(source, &self.vocab).map_err(|error| error.at("tools"))
    }

    /// The constraint's recognizer, past the prefix if that is in its scope.
    fn answer(&mut self, constraint: &Constraint, prefix: &str) -> Result<(Recognizer, Scope)> {
        self.place(&constraint.shape, constraint.scope, prefix).map_err(|error| error.at(&constraint.param))
    }

    fn place(&mut self, shape: &Shape, scope: Option<Scope>, prefix: &str) -> Result<(Recognizer, Scope)> {
        let fresh = self.cache.recognizer(Source::Answer(shape, Dialect::Plain), &self.vocab)?;
        if scope == Some(Scope::Continuation) {
            return Ok((fresh, Scope::Continuation));
        }
        let mut resumed = fresh.clone();
        let mut offset = resumed.read(prefix, Dialect::Plain)?;
        let holds_json = matches!(shape, Shape::Json(_) | Shape::StructuralTag(_));
        if offset < prefix.len() && holds_json {
            resumed = self.cache.recognizer(Source::Answer(shape, Dialect::AnyPrefix), &self.vocab)?;
            offset = resumed.read(prefix, Dialect::AnyPrefix)?;
        }
        if offset == prefix.len() {
            return Ok((resumed, Scope::Answer));
        }
        if scope.is_none() && !holds_json {
            return Ok((fresh, Scope::Continuation));
        }
        let at_a_key = holds_json && prefix.as_bytes()[..offset].contains(&b'{');
        let order = if at_a_key { "In JSON, key order must be the schema's. " } else { "" };
        let advice = format!("{order}To constrain only the new text, set constraint_scope to \"continuation\".");
        Err(mismatch("cannot start a match of the constraint", prefix, offset, &advice))
    }
}

/// Says where a prefix goes wrong, counting as JavaScript does.
fn mismatch(fault: &str, prefix: &str, byte_offset: usize, advice: &str) -> Error {
    let before = || prefix.char_indices().take_while(|(at, c)| at + c.len_utf8() <= byte_offset);
    let offset: usize = before().map(|(_, c)| c.len_utf16()).sum();
    let rest: String = prefix.chars().skip(before().count()).take(20).collect();
    Error::new(Code::PrefixMismatch, format!("The prefix {fault}: see {rest:?} at offset {offset}. {advice}"))
}
