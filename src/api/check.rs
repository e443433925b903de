//! The checks that parsers and adapters share, and the wording of their refusals.

use serde_json::Value;

use super::json;
use super::wire::{JsonInput, Read};
use crate::{Error, Result};

/// An object that may have been given as text.
pub fn json_input(input: JsonInput, path: &str) -> Result<Value> {
    match input {
        JsonInput::Object(object) => Ok(object.0.into()),
        JsonInput::Text(text) => json::parse(&text, &format!("`{path}`")).map_err(|error| error.at(path)),
    }
}

/// A field that the wire types leave optional, because only some kinds of its object have it.
pub fn required<T: Read>(field: Option<T>, path: &str) -> Result<T> {
    field.map_or_else(|| T::absent(path), Ok)
}

pub fn refuse(is_wrong: bool, path: &str, complaint: &str) -> Result<()> {
    if is_wrong { Err(invalid(path, complaint)) } else { Ok(()) }
}

/// An error whose sentence starts with the field.
pub fn invalid(path: &str, complaint: &str) -> Error {
    Error::invalid(path, format!("`{path}` {complaint}."))
}
