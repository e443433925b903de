//! Lark is llguidance's, less what cannot be enforced on bytes.

use incipit::request::Shape;

use crate::support::*;

#[test]
fn rules_terminals_and_json() {
    let list = "start: item (\",\" item)* // a list\nitem: NUMBER | \"::=\"\n%import common.NUMBER\n%ignore \" \"\n";
    for source in [list.into(), format!("\u{FEFF}{}", list.replace('\n', "\r\n"))] {
        assert_language(&Shape::Grammar(source), &["1, 2.5,::="], &["1,", "x"]);
    }
    let json = format!("start: \"Answer: \" %json {}", city());
    assert_language(&Shape::Grammar(json), &[r#"Answer: {"city":"Oslo"}"#], &["Answer: {}"]);
}

#[test]
fn json_has_the_same_rules_as_everywhere() {
    let schema =
        r#"{"properties": {"a": {"const": 100000000000000000000001}, "b": {"format": "date"}}, "required": ["a"]}"#;
    let shape = Shape::Grammar(format!("start: \"<\" item+ \">\"\nitem[capture]: %json {schema}"));
    assert_language(&shape, &[r#"<{"a": 100000000000000000000001}>"#], &[r#"<{"a": 1e23}>"#, "<x>"]);
    assert!(matches(&resume(&shape, r#"< {"b" : "2024-02-29", "a": 1000000"#).unwrap(), "00000000000000001}>"));

    let options = r#""x-guidance": {"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": "}"#;
    let fixed = Shape::Grammar(format!(r#"start: %json {{"type": "object", {options}}}"#));
    assert_language(&fixed, &[r#"{"a": [1, 2], "b": 3}"#], &[r#"{"a":1}"#, r#"{ "a": 1}"#, r#"{"a": [1,2]}"#]);
}

#[test]
fn ignored_text_and_lazy_terminals_follow_llguidance() {
    let grammar =
        |options: &str| Shape::Grammar(format!("%llguidance {{{options}}}\nstart: \"a\" \"b\"\n%ignore \" \""));
    assert_language(&grammar(""), &["ab", "a  b"], &[" ab", "ab "]);
    assert_language(&grammar(r#""allow_initial_skip": true, "ignore_once": true"#), &[" a b"], &["a  b"]);
    assert_language(&Shape::Grammar("start: text \"!\"\ntext[lazy]: /.*;/".into()), &["a;!"], &["a;b;!"]);
}

#[test]
fn what_cannot_be_enforced_is_refused() {
    let long = "é".repeat(60);
    for (source, word) in [
        ("start: missing", "missing"),
        ("start: (", "grammar"),
        ("", "start"),
        ("start: \"a\" | loop\nloop: \"(\" loop \")\"", "`loop`"),
        ("start: /[^\\s\\S]/", "no token"),
        ("start: \"a\"+ %json {}\n%ignore \" \"", "%ignore"),
        ("start: <think>", "quotes"),
        ("start[stop=\"x\"]: /.*/", "stop"),
        ("start[max_tokens=3]: /.*/", "max_tokens"),
        ("start: /a(?P<stop>b)/", "stop"),
        (&format!("start: %json {{\"minLength\": \"{long}\"}}"), "minLength"),
        ("start: %json {\"uniqueItems\": true}", "uniqueItems"),
    ] {
        assert_refused(&Shape::Grammar(source.into()), &[word]);
    }
}
