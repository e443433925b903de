//! Lark goes to llguidance as it is, once it is known to hold nothing that llguidance would trap on or not enforce.

use std::collections::HashSet;

use llguidance::api::{GrammarInit, TopLevelGrammar};
use llguidance::earley::CGrammar;
use serde_json::{Deserializer, Value};

use super::cursor::Cursor;
use super::grammar::{Grammar, Rules};
use super::json::{self, Dialect};
use super::limits::{self, LARK_DEPTH, SYMBOLS};
use super::{invalid, refused};
use crate::{Error, Result};

pub fn compile(source: &str) -> Result<Rules> {
    inspect(source)?;
    let lark = GrammarInit::Serialized(TopLevelGrammar::from_lark(source.into()));
    let (grammar, lexer) = lark.to_internal(None, limits::parser()).map_err(refused)?;
    if lexer.special_token_rx.is_some() {
        return Err(unsupported("tokens such as <name>: write their text in quotes"));
    }
    if !lexer.can_rollback() || lexer.has_temperature {
        return Err(unsupported("stop, max_tokens and temperature on a rule: use the request's fields"));
    }
    // llguidance panics if one grammar skips text where a nested one, which skips other text, may start.
    if lexer.skip_by_class.len() > if source.contains("%ignore") { 1 } else { 2 } {
        return Err(unsupported("%ignore together with %json or %lark: write the whitespace in its rules"));
    }
    if let Some(warning) = lexer.render_warnings().first() {
        return Err(refused(warning));
    }
    SYMBOLS.ensure(grammar.num_symbols())?;
    refuse_endless_rules(&grammar.compile(lexer.clone(), &limits::parser()).map_err(refused)?)?;
    Ok(Rules { grammar: grammar.optimize(), lexer })
}

/// Bounds how deep the compiler can recurse: at worst, through every rule that names another.
fn inspect(source: &str) -> Result<()> {
    let mut cursor = Cursor::new(source);
    // `names` counts those in the current rule's body, and the one that heads the next rule.
    let (mut total, mut names, mut depth, mut deepest) = (0, 0, 0_usize, 0);
    while let Some(c) = cursor.take() {
        match c {
            '/' if !cursor.eat("/") => {
                if skip_quoted(&mut cursor, '/').contains("<stop>") {
                    return Err(unsupported("a group named stop: rename it"));
                }
            }
            '/' | '#' => _ = cursor.take_while(|c| c != '\n'),
            '"' => _ = skip_quoted(&mut cursor, '"'),
            '<' => _ = cursor.take_while(|c| c != '>' && !c.is_whitespace()),
            '%' if cursor.eat("json") => total += inspect_schema(&embedded_json(&mut cursor)?)?,
            '%' if cursor.eat("regex") || cursor.eat("llguidance") => _ = embedded_json(&mut cursor)?,
            '%' if cursor.eat("if") => return Err(unsupported("parametric rules")),
            ':' if cursor.eat(":") => return Err(unsupported("parametric rules")),
            ':' => {
                total += if names > 1 { deepest + 1 } else { 0 };
                (names, deepest) = (0, depth);
            }
            '~' => total += 1,
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ if c.is_ascii_alphabetic() => {
                cursor.take_while(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
                (names, deepest) = (names + 1, deepest.max(depth));
            }
            _ => {}
        }
        LARK_DEPTH.ensure(total + deepest)?;
    }
    Ok(())
}

/// Passes the rest of a string or a regex.
fn skip_quoted<'a>(cursor: &mut Cursor<'a>, quote: char) -> &'a str {
    let start = cursor.rest;
    while let Some(c) = cursor.take().filter(|&c| c != quote) {
        if c == '\\' {
            cursor.take();
        }
    }
    &start[..start.len() - cursor.rest.len()]
}

fn embedded_json(cursor: &mut Cursor) -> Result<Value> {
    let mut values = Deserializer::from_str(cursor.rest).into_iter();
    let value = values.next().ok_or_else(|| refused("JSON is missing at its end"))?.map_err(refused)?;
    cursor.rest = &cursor.rest[values.byte_offset()..];
    limits::check_depth(&value).map(|()| value)
}

/// Checks the schema after `%json`, and counts its subschemas, each of which may be a level of recursion.
fn inspect_schema(schema: &Value) -> Result<usize> {
    let mut scratch = Grammar::default();
    let root = json::value(&mut scratch, schema, "%json ", Dialect::Plain)?;
    scratch.emit(root)?;
    let (mut pending, mut count) = (vec![schema], 0);
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(members) => {
                count += 1 + members.get("required").and_then(Value::as_array).map_or(0, Vec::len);
                pending.extend(members.values());
            }
            Value::Array(items) => pending.extend(items),
            Value::Bool(_) => count += 1,
            Value::Number(number) if number.as_f64().is_none_or(|number| number.abs() > 1e16) => {
                return Err(unsupported("a number beyond 1e16 in %json"));
            }
            _ => {}
        }
    }
    Ok(count)
}

/// A rule that can never end would lead a reply into a dead end.
fn refuse_endless_rules(grammar: &CGrammar) -> Result<()> {
    let bodies = |symbol| grammar.rules_of(symbol).iter().map(|&rule| grammar.rule_rhs(rule).0);
    let (mut symbols, mut seen) = (vec![grammar.start()], HashSet::from([grammar.start()]));
    for index in 0.. {
        let Some(&symbol) = symbols.get(index) else { break };
        symbols.extend(bodies(symbol).flatten().filter(|&&part| seen.insert(part)));
    }
    symbols.reverse();
    let mut endless = seen;
    loop {
        let before = symbols.len();
        symbols.retain(|&symbol| {
            let data = grammar.sym_data(symbol);
            let can_end = |body: &[_]| body.iter().all(|part| !endless.contains(part));
            !((data.is_terminal || data.is_nullable || bodies(symbol).any(can_end)) && endless.remove(&symbol))
        });
        if symbols.len() == before {
            let mut names = symbols.iter().map(|&symbol| grammar.sym_name(symbol));
            let Some(name) = names.find(|name| !name.starts_with('#')) else { return Ok(()) };
            let name = name.split('#').next().unwrap_or(name).trim_end_matches('_');
            return Err(invalid(format!("Nothing can satisfy the rule `{name}`: it never ends.")));
        }
    }
}

fn unsupported(what: &str) -> Error {
    invalid(format!("A Lark grammar cannot have {what}."))
}
