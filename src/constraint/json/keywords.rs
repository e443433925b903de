//! The keywords that ask something of a value of one type.

use serde_json::Value;

use super::number::{self, Side};
use super::read::{Keyword, Reader};
use super::schema::*;
use super::{Dialect, formats};
use crate::constraint::grammar::{Count, Regex};
use crate::constraint::regex::Pattern;
use crate::{Error, Result};

impl<'a> Reader<'a, '_> {
    /// Adds a keyword to its subschema, and says whether it was more than an annotation.
    pub fn assertion(&mut self, keyword: Keyword<'a, '_>, schema: &mut Schema) -> Result<bool> {
        let Keyword { name, value, siblings, .. } = keyword;
        let Schema { array, object, .. } = schema;
        match name {
            "type" => schema.excluded = EVERY_TYPE & !types(keyword)?,

            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
                schema.number.extend(self.bound(keyword)?)
            }
            "multipleOf" => {
                let multiples = value.as_number().and_then(|step| number::multiples(self.regexes, step));
                schema.number.push(keyword.expect(multiples, "positive, with at most 5 digits and 8 decimal places")?);
            }

            // One expression for both lengths keeps masks fast.
            "minLength" if siblings.contains_key("maxLength") => {}
            "minLength" | "maxLength" => schema.string.push(self.spelling.any(self.regexes, count(keyword)?)),
            "pattern" => {
                schema.string.push(self.pattern(keyword, keyword.expect(value.as_str(), "a string")?, false)?)
            }
            "format" => schema.string.extend(self.format(keyword)?),

            "minItems" | "maxItems" => array.length = count(keyword)?,
            "prefixItems" => array.first_items = self.children(keyword)?,
            "items" if value.is_array() && !siblings.contains_key("prefixItems") => {
                array.first_items = self.children(keyword)?;
            }
            "items" => array.other_items = Some(self.child(keyword)),
            "additionalItems" if siblings.get("items").is_some_and(Value::is_array) => {
                array.other_items = Some(self.child(keyword));
            }
            "uniqueItems" if *value != false && siblings.get("maxItems").is_none_or(|most| *most != 1) => {
                return Err(keyword.error("cannot be enforced. Remove it, and drop repeated items from the reply"));
            }

            "minProperties" | "maxProperties" => object.size = count(keyword)?,
            "properties" => {
                // Any number satisfies such a schema too, but whoever wrote it wants an object.
                if self.spelling.dialect == Dialect::Plain && !siblings.contains_key("type") {
                    schema.excluded = EVERY_TYPE & !OBJECT;
                }
                let members = self.members(keyword)?;
                object.order = Some(members.iter().map(|(key, _)| key.clone()).collect());
                object.properties = members.into_iter().collect();
            }
            "patternProperties" => {
                for (source, schema) in self.members(keyword)? {
                    object.patterns.push(KeyPattern { keys: self.pattern(keyword, &source, true)?, schema });
                }
            }
            "additionalProperties" => object.additional = Some(self.child(keyword)),
            "propertyNames" => object.names = Some(self.child(keyword)),
            "required" => {
                let keys =
                    value.as_array().and_then(|keys| keys.iter().map(|key| key.as_str().map(Into::into)).collect());
                object.required = keyword.expect(keys, "an array of strings")?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn bound(&mut self, keyword: Keyword) -> Result<Option<Regex>> {
        let exclusive = keyword.name.starts_with("exclusive");
        // In draft 4 this is a flag on the other keyword.
        if exclusive && keyword.value.is_boolean() {
            return Ok(None);
        }
        let (side, flag) = if keyword.name.ends_with("inimum") {
            (Side::Above, "exclusiveMinimum")
        } else {
            (Side::Below, "exclusiveMaximum")
        };
        let exclusive = exclusive || keyword.siblings.get(flag).is_some_and(|flag| *flag == true);
        let bound = keyword.expect(keyword.value.as_number(), "a number")?;
        Ok(Some(number::bounded(self.regexes, bound, side, exclusive)))
    }

    fn pattern(&mut self, keyword: Keyword, source: &str, every_spelling: bool) -> Result<Regex> {
        let lowered = Pattern::parse(source).and_then(|it| self.spelling.pattern(self.regexes, &it, every_spelling));
        lowered.map_err(|error| Error { message: format!("{} {error}", keyword.error("is at fault")), ..error })
    }

    /// An unknown format is an annotation where a pattern or a list says what it means, or the value is not a string.
    fn format(&mut self, keyword: Keyword) -> Result<Option<Regex>> {
        let name = keyword.expect(keyword.value.as_str(), "a string")?;
        if let Some(source) = formats::pattern(name) {
            return self.pattern(keyword, &source, false).map(Some);
        }
        let siblings = keyword.siblings;
        let mut parts = siblings.get("allOf").and_then(Value::as_array).into_iter().flatten();
        let is_spelt_out = ["pattern", "enum", "const"].iter().any(|key| siblings.contains_key(*key))
            || parts.any(|part| part.get("pattern").is_some());
        let allowed = sibling(keyword, "type").map_or(Ok(EVERY_TYPE), types)?;
        if is_spelt_out || allowed & STRING == 0 {
            return Ok(None);
        }
        Err(keyword.error(&format!("names \"{name:.40}\", which cannot be enforced. Give a pattern for it")))
    }
}

fn sibling<'a, 'p>(keyword: Keyword<'a, 'p>, name: &str) -> Option<Keyword<'a, 'p>> {
    keyword.siblings.get_key_value(name).map(|(name, value)| Keyword { name, value, ..keyword })
}

fn types(keyword: Keyword) -> Result<Types> {
    let names = keyword.value.as_array().map_or(std::slice::from_ref(keyword.value), Vec::as_slice);
    // OpenAPI's way to add null.
    let nullable = sibling(keyword, "nullable").is_some_and(|nullable| *nullable.value == true);
    names.iter().try_fold(if nullable { NULL } else { 0 }, |types, name| {
        let named = match name.as_str() {
            Some("null") => NULL,
            Some("boolean") => BOOLEAN,
            Some("integer") => INTEGER,
            Some("number") => INTEGER | FRACTION,
            Some("string") => STRING,
            Some("array") => ARRAY,
            Some("object") => OBJECT,
            _ => return Err(keyword.error("must name null, boolean, integer, number, string, array or object")),
        };
        Ok(types | named)
    })
}

/// Reads a `min…` or `max…` keyword together with its twin.
fn count(keyword: Keyword) -> Result<Count> {
    let [min, max] = ["min", "max"].map(|end| {
        let twin = sibling(keyword, &format!("{end}{}", &keyword.name[3..]))?;
        let whole = twin.value.as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0);
        Some(twin.expect(whole, "a whole number, zero or more").map(|count| count as u32))
    });
    Ok(Count { min: min.transpose()?.unwrap_or(0), max: max.transpose()?.filter(|&max| max < u32::MAX) })
}
