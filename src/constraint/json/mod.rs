//! JSON Schema as a grammar.
//!
//! llguidance has a compiler for this, but it cannot resume JSON that others have spaced or escaped, lacks keywords that
//! Zod and Pydantic emit, names no paths, and recurses and panics where wasm cannot recover.

mod conjunction;
mod formats;
mod keywords;
mod notation;
mod number;
mod object;
mod read;
mod schema;
mod spelling;
mod value;

use serde_json::Value;
pub use spelling::Dialect;

use self::conjunction::Schemas;
use self::notation::Arguments;
use self::schema::{ARRAY, OBJECT};
use self::spelling::Spelling;
use self::value::Builder;
use super::grammar::{Grammar, NodeId};
use crate::Result;
use crate::chat_format::arguments::Notation;

/// A whole answer that satisfies the schema.
pub fn document(grammar: &mut Grammar, schema: &Value, dialect: Dialect) -> Result<NodeId> {
    let slack = Spelling::new(&mut grammar.regexes, dialect, Notation::Json).punctuation.slack;
    let (slack, value) = (grammar.lexeme(slack), value(grammar, schema, "", dialect)?);
    Ok(grammar.sequence([slack, value, slack]))
}

/// A value that satisfies the schema, which the caller wrote at `place`.
pub fn value(grammar: &mut Grammar, schema: &Value, place: &str, dialect: Dialect) -> Result<NodeId> {
    let (list, spelling) = read_as(grammar, schema, place, dialect, Notation::Json)?;
    Builder::new(grammar, &Schemas::new(list), spelling, None).build(&[0])
}

/// An object that satisfies the schema of a tool's arguments.
pub fn arguments(
    grammar: &mut Grammar,
    parameters: &Value,
    place: &str,
    dialect: Dialect,
    notation: Notation,
) -> Result<NodeId> {
    let mut read = |notation| {
        let (mut list, spelling) = read_as(grammar, parameters, place, dialect, notation)?;
        let marker = list.len();
        list.extend([OBJECT, ARRAY | OBJECT].map(|types| schema::Schema { constrains: true, ..read::only(types) }));
        Result::<_>::Ok((Schemas::new(list), spelling, marker))
    };
    // A tagged notation has JSON inside its arrays and objects, and outside them no escapes, like Gemma's.
    let is_tagged = matches!(notation, Notation::Tagged(_));
    let (schemas, spelling, marker) = read(if is_tagged { Notation::Json } else { notation })?;
    let (bare_schemas, bare_spelling) =
        is_tagged.then(|| read(Notation::Gemma)).transpose()?.map(|it| (it.0, it.1)).unzip();
    let bare = bare_schemas.as_ref().zip(bare_spelling);
    let arguments = Arguments { notation, parameters, marker, nested: marker + 1, bare };
    Builder::new(grammar, &schemas, spelling, Some(arguments)).build(&[0, marker])
}

/// A schema's subschemas, with their strings escaped as in the notation.
fn read_as(
    grammar: &mut Grammar,
    schema: &Value,
    place: &str,
    dialect: Dialect,
    notation: Notation,
) -> Result<(Vec<schema::Schema>, Spelling)> {
    let mut spelling = Spelling::new(&mut grammar.regexes, dialect, notation);
    Ok((read::read(schema, place, &mut grammar.regexes, &mut spelling)?, spelling))
}
