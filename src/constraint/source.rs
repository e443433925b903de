//! What a recognizer is compiled from.

use serde_json::json;

use super::calls::Calls;
use super::cursor::plain_lines;
use super::grammar::{Effort, Grammar, Rules};
use super::json::{self, Dialect};
use super::limits::{self, SOURCE_BYTES};
use super::regex::Pattern;
use super::{gbnf, invalid, lark, tags};
use crate::Result;
use crate::request::Shape;

/// A language of texts.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// The answers that have a shape.
    Answer(&'a Shape, Dialect),
    /// Replies to a request with tools.
    Calls(Calls<'a>),
}

impl Source<'_> {
    /// Equal for sources that compile alike. It is text because JSON values are equal whatever their keys' order.
    pub fn key(self) -> Result<String> {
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

    /// Whether it has schemas that need not be enforced.
    pub fn has_lenient_tools(self) -> bool {
        matches!(self, Self::Calls(calls) if calls.tools.list.iter().any(|tool| !tool.strict))
    }

    pub fn compile(self, effort: Effort) -> Result<Rules> {
        let mut grammar = Grammar::default();
        grammar.effort = effort;
        let root = match self {
            Self::Answer(Shape::Json(schema), dialect) => json::document(&mut grammar, schema, dialect)?,
            Self::Answer(Shape::Regex(source), _) => {
                let regex = Pattern::parse(source)?.whole(&mut grammar.regexes)?;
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
                    return lark::compile(&source, dialect);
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
