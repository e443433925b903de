//! Says in words what a schema asks of a value, for the error about a prefix that does not match.

use super::conjunction::Schemas;
use super::schema::*;
use crate::Result;

/// How many of an enum's values, or of an object's keys, an error lists.
const LISTED: usize = 12;

const NAMES: [(Types, &str); 7] = [
    (STRING, "a string"),
    (INTEGER | FRACTION, "a number"),
    (INTEGER, "an integer"),
    (BOOLEAN, "a boolean"),
    (ARRAY, "an array"),
    (OBJECT, "an object"),
    (NULL, "null"),
];

/// A phrase such as "an integer (at least 1, at most 5)", for parts of which none is a union.
pub fn describe(schemas: &Schemas, parts: &[SchemaId]) -> Result<String> {
    if let Some(values) = schemas.values(parts)? {
        let list = list(values.iter().map(|value| value.to_string()));
        return Ok(if values.len() == 1 { list } else { format!("one of {list}") });
    }
    let mut types = schemas.types(parts);
    let demands = schemas.parts(parts).flat_map(|part| &part.demands).filter(|(on, _)| on & types != 0);
    let demands: Vec<_> = demands.map(|(_, words)| words.as_str()).collect();
    let mut names = Vec::new();
    for (kind, name) in [(EVERY_TYPE, "a JSON value")].into_iter().chain(NAMES) {
        if types & kind == kind {
            names.push(name);
            types &= !kind;
        }
    }
    let names = names.join(" or ");
    Ok(if demands.is_empty() { names } else { format!("{names} ({})", demands.join(", ")) })
}

/// What a keyword asks, and of which types, if it can be said in a few words.
pub fn demand(keyword: &str, value: &str) -> Option<(Types, String)> {
    let bound = if keyword.starts_with("min") { "at least" } else { "at most" };
    Some(match keyword {
        "minimum" | "maximum" => (INTEGER | FRACTION, format!("{bound} {value:.40}")),
        "exclusiveMinimum" => (INTEGER | FRACTION, format!("greater than {value:.40}")),
        "exclusiveMaximum" => (INTEGER | FRACTION, format!("less than {value:.40}")),
        "multipleOf" => (INTEGER | FRACTION, format!("a multiple of {value:.40}")),
        "minLength" | "maxLength" => (STRING, format!("{bound} {value:.40} characters")),
        "pattern" => (STRING, format!("matching /{value:.80}/")),
        "format" => (STRING, format!("in the format {value:.40}")),
        "minItems" | "maxItems" => (ARRAY, format!("{bound} {value:.40} items")),
        "minProperties" | "maxProperties" => (OBJECT, format!("{bound} {value:.40} keys")),
        _ => return None,
    })
}

/// The first few of some names, with commas between them.
pub fn list(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(LISTED);
    let list = names.take(LISTED).map(|name| format!("{name:.60}")).collect::<Vec<_>>().join(", ");
    if more == 0 { list } else { format!("{list} and {more} more") }
}
