//! Every spelling of a constraint gives the same shape, and none is ignored.

use incipit::Code;
use incipit::request::{Endpoint, Scope, Shape};
use serde_json::{Value, json};

use crate::requests::{question, with};
use crate::{accept, refuse_at};

fn assert_shape(shape: &Shape, spellings: impl IntoIterator<Item = Value>) {
    for fields in spellings {
        let constraint = accept(&question(fields.clone())).constraint.unwrap();
        assert_eq!(&constraint.shape, shape, "{fields}");
        assert!(fields.pointer(&format!("/{}", constraint.param.replace('.', "/"))).is_some(), "{}", constraint.param);
    }
}

#[test]
fn a_schema_is_an_object_or_its_text() {
    let schema = json!({ "type": "object", "required": ["city"] });
    for given in [schema.clone(), schema.to_string().into(), format!("\u{FEFF}{schema}\r\n").into()] {
        let named = json!({ "type": "json_schema", "json_schema": { "name": "a", "strict": true, "schema": given } });
        let spellings = [
            json!({ "response_format": named }),
            json!({ "vllm_response_format": named }),
            json!({ "response_format": { "type": "json_object", "schema": given } }),
            json!({ "structured_outputs": { "json": given, "json_object": false, "disable_any_whitespace": false } }),
            json!({ "guided_json": given, "response_format": { "type": "text" } }),
        ];
        assert_shape(&Shape::Json(schema.clone()), spellings);
    }
    let any = [
        json!({ "response_format": { "type": "json_object" } }),
        json!({ "structured_outputs": { "json_object": true } }),
    ];
    assert_shape(&Shape::Json(json!({ "type": "object" })), any);
}

#[test]
fn regex_choice_and_grammar_have_four_spellings() {
    for (kind, given, shape) in [
        ("regex", json!("a+"), Shape::Regex("a+".into())),
        ("choice", json!(["a", "b"]), Shape::Choice(vec!["a".into(), "b".into()])),
        ("grammar", json!("root ::= \"a\""), Shape::Grammar("root ::= \"a\"".into())),
    ] {
        let spellings = [
            json!({ "response_format": { "type": kind, kind: given } }),
            json!({ "response_format": { "type": format!("vllm_{kind}"), kind: given } }),
            json!({ "structured_outputs": { kind: given } }),
            json!({ format!("guided_{kind}"): given }),
        ];
        assert_shape(&shape, spellings);
    }
}

#[test]
fn a_structural_tag_is_inline_or_whole() {
    let structures = json!({ "structures": [{ "begin": "<a>", "schema": {}, "end": "</a>" }], "triggers": ["<a"] });
    for tag in [structures, json!({ "format": { "type": "any_text" } })] {
        let spellings = [
            json!({ "response_format": with(json!({ "type": "structural_tag" }), tag.clone()) }),
            json!({ "response_format": with(json!({ "type": "vllm_structural_tag" }), tag.clone()) }),
            json!({ "response_format": { "type": "structural_tag", "structural_tag": tag } }),
            json!({ "structured_outputs": { "structural_tag": tag.to_string() } }),
            json!({ "structural_tag": tag }),
        ];
        assert_shape(&Shape::StructuralTag(tag), spellings);
    }
}

#[test]
fn the_scope_is_kept() {
    let request = accept(&question(json!({ "guided_regex": "a", "constraint_scope": "continuation" })));
    assert_eq!(request.constraint.unwrap().scope, Some(Scope::Continuation));
}

#[test]
fn what_would_not_be_enforced_is_refused() {
    let format = |format| json!({ "response_format": format });
    let options = |options| json!({ "structured_outputs": with(json!({ "json": {} }), options) });
    for (fields, param) in [
        (json!({ "guided_regex": "a", "guided_choice": ["a"] }), "guided_choice"),
        (with(format(json!({ "type": "json_object" })), json!({ "guided_json": {} })), "guided_json"),
        (json!({ "guided_json": "{" }), "guided_json"),
        (format(json!({ "type": "text", "regex": "a" })), "response_format.type"),
        (format(json!({ "type": "vllm_regex" })), "response_format.regex"),
        (format(json!({ "type": "json_schema" })), "response_format.json_schema"),
        (
            format(json!({ "type": "json_schema", "json_schema": { "name": "a" } })),
            "response_format.json_schema.schema",
        ),
        (json!({ "structured_outputs": {} }), "structured_outputs"),
        (options(json!({ "regex": "a" })), "structured_outputs.regex"),
        (options(json!({ "whitespace_pattern": "" })), "structured_outputs.whitespace_pattern"),
        (options(json!({ "disable_any_whitespace": true })), "structured_outputs.disable_any_whitespace"),
        (options(json!({ "disable_additional_properties": true })), "structured_outputs.disable_additional_properties"),
    ] {
        refuse_at(Endpoint::Chat, &question(fields), Code::InvalidConstraint, param);
    }
}
