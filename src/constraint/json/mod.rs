//! JSON Schema as a grammar.
//!
//! llguidance has a compiler for this, but it cannot resume JSON that others have spaced or escaped, lacks keywords that
//! Zod and Pydantic emit, names no paths, and recurses and panics where wasm cannot recover.

mod conjunction;
mod formats;
mod keywords;
mod number;
mod object;
mod read;
mod schema;
mod spelling;
mod value;

use serde_json::Value;
pub use spelling::Dialect;

use self::conjunction::Schemas;
use self::schema::{EVERY_TYPE, OBJECT, Types};
use self::spelling::Spelling;
use self::value::Builder;
use super::grammar::{Grammar, NodeId};
use crate::Result;

/// A whole answer that satisfies the schema.
pub fn document(grammar: &mut Grammar, schema: &Value, dialect: Dialect) -> Result<NodeId> {
    let slack = Spelling::new(&mut grammar.regexes, dialect).punctuation.slack;
    let (slack, value) = (grammar.lexeme(slack), value(grammar, schema, "", dialect)?);
    Ok(grammar.sequence([slack, value, slack]))
}

/// A value that satisfies the schema, which the caller wrote at `place`.
pub fn value(grammar: &mut Grammar, schema: &Value, place: &str, dialect: Dialect) -> Result<NodeId> {
    compile(grammar, schema, place, dialect, EVERY_TYPE)
}

/// An object that satisfies the schema of a tool's arguments.
pub fn arguments(grammar: &mut Grammar, schema: &Value, place: &str) -> Result<NodeId> {
    compile(grammar, schema, place, Dialect::Plain, OBJECT)
}

fn compile(grammar: &mut Grammar, schema: &Value, place: &str, dialect: Dialect, types: Types) -> Result<NodeId> {
    let mut spelling = Spelling::new(&mut grammar.regexes, dialect);
    let mut list = read::read(schema, place, &mut grammar.regexes, &mut spelling)?;
    let root = [0, list.len()];
    list.push(schema::Schema { constrains: types != EVERY_TYPE, ..read::only(types) });
    let root = Builder::new(grammar, &Schemas::new(list), spelling).build(&root)?;
    grammar.require(root);
    Ok(root)
}
