//! A prefix that cannot match is told where, and what was expected there.

use incipit::Code;
use incipit::request::Shape;
use serde_json::{Value, json};

use crate::support::*;

fn film() -> Value {
    let person = json!({
        "type": "object",
        "properties": {"name": {"type": "string", "maxLength": 5}, "born on": {"type": "string", "format": "date"}},
        "required": ["name"],
        "additionalProperties": false,
    });
    json!({
        "type": "object",
        "properties": {
            "title": {"type": "string"},
            "year": {"type": "integer"},
            "stars": {"anyOf": [{"type": "integer", "minimum": 10, "maximum": 50}, {"type": "null"}]},
            "genre": {"enum": ["horror", "comedy"]},
            "cast": {"type": "array", "items": person, "minItems": 1, "maxItems": 2},
            "tags": {"type": "array", "items": {"enum": ["a", "b", "c"]}, "uniqueItems": true},
        },
        "required": ["title", "year"],
    })
}

#[track_caller]
fn assert_explained(shape: &Shape, prefix: &str, words: &str) {
    let error = resume(shape, prefix).err().unwrap_or_else(|| panic!("{prefix} was accepted"));
    assert!(error.code == Code::PrefixMismatch && error.message.contains(words), "{prefix}: {error}");
}

#[test]
fn the_path_and_what_was_expected_are_named() {
    let stars = "The value at `stars` must be an integer (at least 10, at most 50) or null.";
    let cast = "The value at `cast` must be an array (at least 1 items, at most 2 items).";
    for (prefix, words) in [
        (r#"{"title": "Alien", "year": "x"#, "see `\"x` at offset 27. The value at `year` must be an integer."),
        (r#"{"year": 19.5"#, "`year` must be an integer."),
        (r#"{"stars": 51"#, stars),
        (r#"{"stars": 5, "#, stars),
        (r#"{"stars": nil"#, stars),
        (r#"{"genre": "drama""#, r#"`genre` must be one of "horror", "comedy"."#),
        (
            r#"{"cast": [{"name": "Ian"}, {"name": "Sigourney"#,
            "`cast[1].name` must be a string (at most 5 characters).",
        ),
        (r#"{"cast": [{"born on": "1949-13"#, r#"`cast[0]["born on"]` must be a string (in the format date)."#),
        (r#"{"cast": [ ]"#, cast),
        (r#"{"cast": [{"name": ""}, {"name": ""},"#, cast),
        (r#"{"cast": [7"#, "`cast[0]` must be an object."),
        (r#"{"tags": ["b", "b"]"#, r#"`tags` must be an array of different items out of "a", "b", "c"."#),
        (r#"{"title": "Alien" }"#, r#"The object is missing the required key "year"."#),
        (r#"{"year": 1}"#, r#"missing the required key "title"."#),
        ("{}", r#"missing the required keys "title", "year"."#),
        (r#"{"cast": [{}"#, r#"The object at `cast[0]` is missing the required key "name"."#),
        (r#"{"cast": [{"name": "", "age": 1"#, r#"may not have the key "age". The keys that are left are "born on"."#),
        (r#"{"cast": [{"born on": "1949-10-08", "name": "","#, "`cast[0]` may have no more keys."),
        (r#"{"year": 1, "year": 2"#, r#"has the key "year" twice."#),
        (r#"{"year": 1, "year""#, r#"has the key "year" twice."#),
        (r#"{"x": 1, "x":2"#, r#"has the key "x" twice."#),
        ("{\"title\": \"a\nb\\\"", "see `\nb\\\"` at offset 12. A line break or tab in a string must be escaped."),
        (r#"{"year": 1 "title""#, "A comma or } must come next."),
        (r#"{"year" 1"#, "A colon must follow"),
        ("{'year'", "A key in double quotes"),
        ("Sure! {", "The value must be an object."),
        (r#"{"year": 1, "title": ""} and"#, "The JSON has ended"),
    ] {
        assert_explained(&Shape::Json(film()), prefix, words);
    }
}

#[test]
fn json_inside_other_text_is_explained_too() {
    let tag = json!({"triggers": ["<f"], "structures": [{"begin": "<film>", "schema": film(), "end": "</film>"}]});
    let prefix = r#"A { and <film>{"year": 1, "title": ""}</film> and <film>{"genre": 1"#;
    assert_explained(&Shape::StructuralTag(tag), prefix, "`genre` must be one of");
}
