//! A schema once it has been checked: what each subschema asks of a value.

use std::collections::HashMap;

use serde_json::Value;

use super::number;
use crate::constraint::grammar::{Count, Regex};

/// A subschema, by its place in the list of them.
pub type SchemaId = usize;

/// A set of the types below.
pub type Types = u8;

pub const NULL: Types = 1;
pub const BOOLEAN: Types = 1 << 1;
pub const INTEGER: Types = 1 << 2;
/// The numbers that are not integers.
pub const FRACTION: Types = 1 << 3;
pub const STRING: Types = 1 << 4;
pub const ARRAY: Types = 1 << 5;
pub const OBJECT: Types = 1 << 6;
pub const EVERY_TYPE: Types = (1 << 7) - 1;

/// A value that is not an array or an object: its type, and its text without quotes or escapes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Scalar(pub Types, pub String);

impl Scalar {
    pub fn new(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => Self(NULL, value.to_string()),
            Value::Bool(_) => Self(BOOLEAN, value.to_string()),
            Value::Number(number) => {
                let text = number::decimal(number);
                Self(if text.contains('.') { FRACTION } else { INTEGER }, text)
            }
            Value::String(text) => Self(STRING, text.clone()),
            Value::Array(_) | Value::Object(_) => return None,
        })
    }
}

/// One subschema. The default allows every value.
#[derive(Default)]
pub struct Schema {
    /// Where the caller wrote it.
    pub path: String,
    /// Whether it asks anything of a value itself, and does not just refer to others.
    pub constrains: bool,
    /// Subschemas that must hold as well.
    pub all_of: Vec<SchemaId>,
    /// If set, this is a union and nothing else.
    pub union: Option<Union>,
    pub excluded: Types,
    /// The only values allowed.
    pub values: Option<Vec<Scalar>>,
    /// What the inside of a string must match.
    pub string: Vec<Regex>,
    /// What a number must match.
    pub number: Vec<Regex>,
    pub array: ArraySchema,
    pub object: ObjectSchema,
}

pub struct Union {
    pub options: Vec<SchemaId>,
    /// Whether a value must match exactly one option.
    pub exclusive: bool,
}

#[derive(Default)]
pub struct ArraySchema {
    pub first_items: Vec<SchemaId>,
    pub other_items: Option<SchemaId>,
    pub length: Count,
}

#[derive(Default)]
pub struct ObjectSchema {
    /// The keys of `properties` in their order, if it is there.
    pub order: Option<Vec<String>>,
    pub properties: HashMap<String, SchemaId>,
    pub patterns: Vec<KeyPattern>,
    pub additional: Option<SchemaId>,
    pub names: Option<SchemaId>,
    pub required: Vec<String>,
    pub size: Count,
}

/// An entry of `patternProperties`.
pub struct KeyPattern {
    /// The insides of the keys that it applies to, in every spelling.
    pub keys: Regex,
    pub schema: SchemaId,
}

impl ObjectSchema {
    /// The subschemas for a member, given its key if that is known, and a test of the patterns.
    pub fn member(&self, key: Option<&str>, mut matches: impl FnMut(Regex) -> bool) -> Vec<SchemaId> {
        let named = key.and_then(|key| self.properties.get(key).copied());
        let patterns = self.patterns.iter().filter(|pattern| matches(pattern.keys));
        let schemas: Vec<_> = named.into_iter().chain(patterns.map(|pattern| pattern.schema)).collect();
        if schemas.is_empty() { Vec::from_iter(self.additional) } else { schemas }
    }
}
