//! Structural tags, in the older form and as XGrammar's nodes.

use incipit::request::Shape;
use serde_json::{Value, json};

use crate::support::*;

fn format(format: Value) -> Shape {
    Shape::StructuralTag(json!({"type": "structural_tag", "format": format}))
}

fn text(value: &str) -> Value {
    json!({"type": "const_string", "value": value})
}

fn tag(begin: &str, content: Value, end: &str) -> Value {
    json!({"type": "tag", "begin": begin, "content": content, "end": end})
}

fn schema(schema: Value) -> Value {
    json!({"type": "json_schema", "json_schema": schema})
}

fn sequence(elements: &[Value]) -> Value {
    json!({"type": "sequence", "elements": elements})
}

#[test]
fn the_schema_holds_inside_a_tag_and_text_outside_is_free() {
    let structures = json!([
        {"begin": "<f=a>", "schema": city(), "end": "</f>"},
        {"begin": "<f=b>", "schema": r#"{"type": "string", "maxLength": 100000}"#, "end": "</f>"},
    ]);
    let shape = Shape::StructuralTag(json!({"structures": structures, "triggers": ["<f="]}));
    let accepted = ["", "a <f {", r#"x<<f=a>{"city": "<f="}</f> y <f=b>"é"</f><f"#];
    assert_language(&shape, &accepted, &["<f=c>", "<f=a>{}</f>", r#"<f=a>{"city": "x"}"#, "<f=b>\"\"</f><f="]);
    let resumed = resume(&shape, "so <f=a>{ \"city\" : \"\\u00").unwrap();
    assert!(matches(&resumed, "e9\"}</f>."));
}

#[test]
fn the_flags_of_triggered_tags() {
    let texts = ["", "x", "<a>1;", "x<a>1;", "<a>1;x", "<a>1;<a>1;", "<a>1;no"];
    for (at_least_one, stop_after_first, expected) in [
        (false, false, [true, true, true, true, true, true, false]),
        (true, false, [false, false, true, false, true, true, false]),
        (false, true, [true, true, true, true, false, false, false]),
        (true, true, [false, false, true, false, false, false, false]),
    ] {
        let tags = json!({
            "type": "triggered_tags", "triggers": ["<"], "tags": [tag("<a>", schema(json!({"type": "integer"})), ";")],
            "at_least_one": at_least_one, "stop_after_first": stop_after_first, "excludes": ["no"],
        });
        let matcher = compile(&format(tags)).unwrap();
        assert_eq!(texts.map(|text| matches(&matcher, text)), expected, "{at_least_one} {stop_after_first}");
    }
}

#[test]
fn tags_with_a_separator() {
    let texts = ["", "(x)", "(x),[y]", "(x)[y]", "(x),"];
    for (at_least_one, stop_after_first, expected) in [
        (false, false, [true, true, true, false, false]),
        (true, false, [false, true, true, false, false]),
        (false, true, [true, true, false, false, false]),
    ] {
        let tags = json!({
            "type": "tags_with_separator", "tags": [tag("(", text("x"), ")"), tag("[", text("y"), "]")], "separator": ",",
            "at_least_one": at_least_one, "stop_after_first": stop_after_first,
        });
        let matcher = compile(&format(tags)).unwrap();
        assert_eq!(texts.map(|text| matches(&matcher, text)), expected);
    }
}

#[test]
fn free_text_in_a_tag_stops_at_its_first_end() {
    let thought = json!({"type": "tag", "begin": "<t>", "content": {"type": "any_text"}, "end": ["</t>", "``"]});
    let shape = format(sequence(&[thought, schema(city())]));
    let accepted = [r#"<t>a </ {"</t>{"city": ""}"#, r#"<t>``{"city": "</t>"}"#];
    assert_language(&shape, &accepted, &[r#"<t></t></t>{"city": ""}"#, r#"<t>```{"city": ""}"#]);
    assert_language(&format(tag("<", json!({"type": "any_text"}), "")), &["<", "<a>"], &["a"]);
}

#[test]
fn the_combinators() {
    let wrap = |kind: &str, value: &str| json!({"type": kind, "content": text(value)});
    let shape = format(sequence(&[
        wrap("optional", "a"),
        wrap("plus", "b"),
        wrap("star", "c"),
        json!({"type": "repeat", "min": 2, "max": 3, "content": text("d")}),
        json!({"type": "repeat", "min": 0, "max": -1, "content": text("e")}),
        json!({"type": "or", "elements": [
            {"type": "regex", "pattern": r"\d"},
            {"type": "grammar", "grammar": r#"root ::= "(" root? ")""#},
        ]}),
    ]));
    assert_language(&shape, &["bdd1", "abbccdddee(())"], &["dd1", "aabdd1", "bd1", "bdddd1", "bdd(()"]);
}

#[test]
fn parts_that_could_run_into_each_other_do_not() {
    let number = schema(json!({"type": "number"}));
    assert_language(&format(tag("n=", number, "END")), &["n=1END", "n=1E2END"], &["n=1E2"]);
    let loose = format(sequence(&[json!({"type": "any_text", "excludes": ["no"]}), schema(city())]));
    assert_language(&loose, &[r#"{"ci {"city": "x"} {"city": "no"}"#], &[r#"no {"city": "x"}"#, "text"]);
}

#[test]
fn a_mistake_is_named_with_its_path() {
    let unknown = json!({"type": "qwen_xml_parameter", "json_schema": {}});
    let untriggered = json!({"type": "triggered_tags", "triggers": ["<a"], "tags": [tag("<b>", text(""), ";")]});
    for (element, words) in [
        (unknown, &["qwen_xml_parameter"][..]),
        (json!({"type": "json_schema", "json_schema": {}, "style": "qwen_xml"}), &["qwen_xml"]),
        (json!({"type": "any_text", "exclude": ["a"]}), &["exclude"]),
        (json!({"type": "const_string"}), &["value"]),
        (json!({"type": "regex", "pattern": "("}), &["offset 1"]),
        (schema(json!({"items": {"if": {}}})), &["\"if\"", "#/items"]),
        (untriggered, &["tags[0]", "triggers"]),
    ] {
        assert_refused(&format(sequence(&[text("a"), element])), &[words, &["format.elements[1]"]].concat());
    }
    assert_refused(&Shape::StructuralTag(json!({"structures": []})), &["triggers"]);
}
