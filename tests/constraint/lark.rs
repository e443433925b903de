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
