//! Puts together a request's constraint, its tools and its prefix.

use std::rc::Rc;

use super::budget::Budget;
use super::calls::{Calls, Forms, Language};
use super::grammar_cache::{GrammarCache, Source};
use super::json::Dialect;
use super::limits;
use super::matcher::{Branch, Matcher, Recognizer};
use super::mismatch::read_prefix;
use crate::chat_format::{BegunCalls, CallParser, CallSyntax};
use crate::prompt::Prompt;
use crate::request::{Constraint, Input, Request, Scope, Shape, ToolChoice, Tools};
use crate::vocab::Vocab;
use crate::{Code, Result};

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

    /// The count of all the work on this compiler's constraints.
    pub fn budget(&self) -> Budget {
        self.cache.budget.clone()
    }

    /// Does a part of what the first matcher needs of the vocabulary, and says whether there was one to do.
    pub fn prepare(&mut self) -> bool {
        self.cache.prepare(&self.vocab)
    }

    /// A matcher that stands at the start of the new text, or `None` if nothing constrains the answer.
    pub fn matcher(&mut self, request: &Request, prompt: &Prompt) -> Result<Option<Matcher>> {
        self.cache.salt.clone_from(&request.cache_salt);
        self.budget().limit(limits::WORK.most, || self.start(request, prompt))
    }

    fn start(&mut self, request: &Request, prompt: &Prompt) -> Result<Option<Matcher>> {
        let prefix = &prompt.answer_prefix;
        let (branches, scope) = match (&request.input, prompt.format.calls, &request.constraint) {
            (Input::Chat(chat), Some(syntax), constraint) if chat.tools.choice != ToolChoice::None => {
                self.with_tools(syntax, &chat.tools, constraint.as_ref(), prefix)?
            }
            (_, _, Some(constraint)) => {
                let (answer, scope) = self.answer(constraint, prefix)?;
                (vec![vec![answer]], Some(scope))
            }
            _ => return Ok(None),
        };
        Ok(Some(Matcher::new(self.vocab.clone(), branches, scope)))
    }

    /// The branches of a reply that may make calls, and the scope of the constraint if it may be an answer instead.
    fn with_tools(
        &mut self,
        syntax: CallSyntax,
        tools: &Tools,
        constraint: Option<&Constraint>,
        prefix: &str,
    ) -> Result<(Vec<Branch>, Option<Scope>)> {
        let calls = Calls { syntax, tools, language: Language::Calls(Forms::All), dialect: Dialect::Plain };
        let begun = CallParser::new(syntax, tools).find_begun(prefix);
        let mut ways = CallBranches { cache: &mut self.cache, vocab: &self.vocab, calls, prefix, begun };
        if ways.must_call() {
            let branches = ways.calls()?;
            // The constraint has no part in this reply, but a mistake in it is still one.
            constraint.map(|constraint| self.answer(constraint, "")).transpose()?;
            return Ok((branches, None));
        }
        let Some(constraint) = constraint else { return Ok((ways.text_or_calls()?, None)) };
        let (mut branches, no_call, prefix_starts_call) =
            (ways.calls()?, ways.no_call(Forms::All)?, ways.prefix_starts_call());
        match self.answer(constraint, prefix) {
            Ok((answer, scope)) => {
                branches.push(vec![answer, no_call]);
                Ok((branches, Some(scope)))
            }
            Err(error) if error.code == Code::PrefixMismatch && prefix_starts_call => Ok((branches, None)),
            Err(error) => Err(error),
        }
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
        let needs_match = scope.is_some() || matches!(shape, Shape::Json(_) | Shape::StructuralTag(_));
        let holds_json = match shape {
            Shape::Json(_) | Shape::StructuralTag(_) => true,
            Shape::Grammar(source) => source.contains("%json"),
            Shape::Regex(_) | Shape::Choice(_) => false,
        };
        let compile = |dialect| match dialect {
            Dialect::Plain => Ok(fresh.clone()),
            _ => self.cache.recognizer(Source::Answer(shape, dialect), &self.vocab),
        };
        match read_prefix(prefix, holds_json, compile)? {
            Ok(resumed) => Ok((resumed, Scope::Answer)),
            Err(_) if !needs_match => Ok((fresh, Scope::Continuation)),
            Err(fault) => {
                let advice = "To constrain only the new text, set constraint_scope to \"continuation\".";
                Err(fault.error("cannot start a match of the constraint", prefix, 0, advice))
            }
        }
    }
}

/// The ways in which a reply with tools may go on from its prefix.
struct CallBranches<'a> {
    cache: &'a mut GrammarCache,
    vocab: &'a Vocab,
    calls: Calls<'a>,
    prefix: &'a str,
    begun: BegunCalls,
}

impl CallBranches<'_> {
    /// Whether the request or the prefix leaves the model no choice but to call.
    fn must_call(&self) -> bool {
        self.calls.are_forced() || !self.begun.names.is_empty()
    }

    /// Whether all of the prefix may be the start of a call.
    fn prefix_starts_call(&self) -> bool {
        self.begun.start == 0
    }

    /// Calls, and no more text. There is no such branch if a call needs a tag here, and the syntax has none.
    fn calls(&mut self) -> Result<Vec<Branch>> {
        let forms = if self.calls.are_forced() || self.prefix_starts_call() { Forms::All } else { Forms::Tagged };
        if !self.has(forms) {
            return Ok(Vec::new());
        }
        Ok(vec![vec![self.resume(Language::Calls(forms))?]])
    }

    /// Free text or calls, as the model likes.
    fn text_or_calls(&mut self) -> Result<Vec<Branch>> {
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
    fn no_call(&mut self, forms: Forms) -> Result<Recognizer> {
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
