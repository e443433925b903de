//! Compiles constraints, and keeps the recent ones with what their replies have worked out about them.

use std::collections::VecDeque;
use std::rc::Rc;

use serde_json::json;

use super::budget::Budget;
use super::calls::Calls;
use super::cursor::plain_lines;
use super::grammar::{Effort, Grammar, Rules};
use super::json::{self, Dialect};
use super::limits::{self, CACHED_BYTES, CACHED_CONSTRAINTS, SOURCE_BYTES};
use super::matcher::Recognizer;
use super::parser::TokenIndex;
use super::regex::Pattern;
use super::{dead_end, gbnf, invalid, lark, tags};
use crate::request::Shape;
use crate::vocab::Vocab;
use crate::{Code, Result};

#[derive(Default)]
pub struct GrammarCache {
    pub budget: Budget,
    /// The index is slow to build, so it stays empty until a request has a constraint.
    index: Rc<TokenIndex>,
    /// The salt of the request that is starting. A quick start would tell another caller what was compiled.
    pub salt: Option<String>,
    /// The recognizers by salt and [`Source::key`], the latest first.
    recent: VecDeque<(String, Recognizer)>,
}

impl GrammarCache {
    /// A recognizer at the start of the source's language.
    pub fn recognizer(&mut self, source: Source, vocab: &Vocab) -> Result<Recognizer> {
        let key = format!("{:?} {}", self.salt, source.key()?);
        self.trim();
        let cached = self.recent.iter().position(|(known, _)| *known == key).and_then(|at| self.recent.remove(at));
        while self.prepare(vocab) {}
        let recognizer = match cached {
            Some((_, recognizer)) => recognizer,
            None => compile(source, &self.index, &self.budget)?,
        };
        self.recent.push_front((key, recognizer.clone()));
        Ok(recognizer)
    }

    /// Builds a part of the vocabulary's index, and says whether there was one to build.
    pub fn prepare(&mut self, vocab: &Vocab) -> bool {
        // Recognizers share the index only once it is whole.
        Rc::get_mut(&mut self.index).is_some_and(|index| index.grow(vocab))
    }

    fn trim(&mut self) {
        self.recent.truncate(CACHED_CONSTRAINTS);
        let mut room = CACHED_BYTES;
        self.recent.retain(|(_, recognizer)| {
            let left = recognizer.bytes().and_then(|bytes| room.checked_sub(bytes));
            room = left.unwrap_or(room);
            left.is_some()
        });
    }
}

/// Where the source costs too much, it is tried again with less of what need not be enforced.
fn compile(source: Source, index: &Rc<TokenIndex>, budget: &Budget) -> Result<Recognizer> {
    let attempt = |effort| {
        let mut recognizer = Recognizer::new(source.compile(Grammar::new(effort, budget.clone()))?, index.clone())?;
        // This finds a constraint too costly before the reply starts, and the clones remember the result.
        if recognizer.compute_mask()?.is_zero() && !recognizer.is_accepting()? {
            Err(dead_end())
        } else {
            Ok(recognizer)
        }
    };
    if !source.has_lenient_tools() {
        return attempt(Effort::Full);
    }
    for effort in [Effort::Full, Effort::Frugal] {
        match budget.limit(budget.left() / 3 * 2, || attempt(effort)) {
            Err(error) if error.code == Code::LimitExceeded => {}
            outcome => return outcome,
        }
    }
    attempt(Effort::Least)
}

/// A language of texts.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// The answers that have a shape.
    Answer(&'a Shape, Dialect),
    /// Replies to a request with tools.
    Calls(Calls<'a>),
}

impl Source<'_> {
    /// A text that is equal for sources that compile alike. It is text because JSON values are equal whatever their keys' order.
    fn key(self) -> Result<String> {
        let (kind, text) = match self {
            Self::Answer(shape, dialect) => {
                let (kind, text) = describe(shape)?;
                (format!("{kind} {dialect:?}"), text)
            }
            Self::Calls(calls) => ("calls".into(), calls.describe()?),
        };
        SOURCE_BYTES.ensure(text.len())?;
        Ok(format!("{kind} {text}"))
    }

    /// Whether the source has schemas that need not be enforced.
    fn has_lenient_tools(self) -> bool {
        matches!(self, Self::Calls(calls) if calls.tools.list.iter().any(|tool| !tool.strict))
    }

    fn compile(self, mut grammar: Grammar) -> Result<Rules> {
        let root = match self {
            Self::Answer(Shape::Json(schema), dialect) => {
                json::document(&mut grammar, schema, json::Origin::Answer, dialect)?
            }
            Self::Answer(Shape::Regex(source), _) => {
                let regex = Pattern::parse(source, grammar.budget())?.whole(&mut grammar.regexes)?;
                grammar.lexeme(regex)
            }
            Self::Answer(Shape::Choice(choices), _) => {
                if choices.is_empty() {
                    return Err(invalid("The list of choices is empty. Give at least one."));
                }
                let choices: Vec<_> = choices.iter().map(|choice| grammar.regexes.literal(choice)).collect();
                let regex = grammar.regexes.or(&choices);
                grammar.lexeme(regex)
            }
            Self::Answer(Shape::Grammar(source), dialect) => {
                let source = plain_lines(source);
                if !gbnf::is_gbnf(&source) {
                    return lark::compile(grammar, &source, dialect);
                }
                let root = gbnf::read(&mut grammar, &source)?;
                grammar.choose_lexemes(root).map(|()| root)?
            }
            Self::Answer(Shape::StructuralTag(tag), dialect) => {
                let root = tags::read(&mut grammar, tag, dialect)?;
                grammar.choose_lexemes(root).map(|()| root)?
            }
            Self::Calls(calls) => calls.compile(&mut grammar)?,
        };
        grammar.finish(root)
    }
}

fn describe(shape: &Shape) -> Result<(&'static str, String)> {
    let text = |json| limits::check_depth(json).map(|()| json.to_string());
    Ok(match shape {
        Shape::Json(schema) => ("json", text(schema)?),
        Shape::Regex(source) => ("regex", source.clone()),
        Shape::Choice(choices) => ("choice", json!(choices).to_string()),
        Shape::Grammar(source) => ("grammar", source.clone()),
        Shape::StructuralTag(tag) => ("tag", text(tag)?),
    })
}
