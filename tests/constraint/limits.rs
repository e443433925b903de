//! What is within a limit works on the stack that wasm has, and what is far past it is refused by name.

use incipit::Code;
use incipit::constraint::limits::*;
use incipit::limits::Limit;
use incipit::request::Shape;
use serde_json::{Map, Value, json};

use crate::support::*;

fn nested(depth: usize, wrap: impl Fn(Value) -> Value, core: Value) -> Value {
    (0..depth).fold(core, |inner, _| wrap(inner))
}

fn members(count: usize, member: impl Fn(usize) -> Value) -> Map<String, Value> {
    (0..count).map(|index| (format!("k{index}"), member(index))).collect()
}

fn lines(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (0..count).map(|index| line(index, index + 1) + "\n").collect()
}

fn lark_chain(length: usize) -> Shape {
    Shape::Grammar(format!(
        "start: r0\n{}r{length}: \"a\"",
        lines(length, |this, next| format!("r{this}: \"a\" r{next}?"))
    ))
}

#[test]
fn each_limit_holds_at_its_value_and_refuses_ten_times_that() {
    type Make = fn(usize) -> Shape;
    let shapes: [(Limit, Make); 8] = [
        (SOURCE_BYTES, |size| Shape::Json(json!({"description": "x".repeat(size - 20)}))),
        (DEPTH, |depth| Shape::Json(nested(depth - 1, |items| json!({"items": items}), json!({})))),
        (DEPTH, |depth| Shape::Regex(format!("{}a{}", "(b".repeat(depth), ")+".repeat(depth)))),
        (DEPTH, |depth| {
            Shape::Grammar(format!("root ::= {}root?{}", "(\"b\" ".repeat(depth - 1), ")".repeat(depth - 1)))
        }),
        (DEPTH, |depth| {
            let format =
                nested(depth - 2, |it| json!({"type": "optional", "content": it}), json!({"type": "any_text"}));
            Shape::StructuralTag(json!({"format": format}))
        }),
        (PROPERTIES, |count| Shape::Json(json!({"properties": members(count, |_| json!({}))}))),
        (KEY_PATTERNS, |count| Shape::Json(json!({"patternProperties": members(count, |_| json!({}))}))),
        (LARK_DEPTH, |depth| lark_chain(depth - 1)),
    ];
    for (index, (limit, make)) in shapes.into_iter().enumerate() {
        let (within, past) = (make(limit.most), make(limit.most * 10));
        on_small_stack(|| {
            compile(&within).unwrap_or_else(|error| panic!("case {index}: {error}"));
            let error = QueryKind { shape: Some(past), ..QueryKind::default() }.matcher().err().unwrap();
            assert!(
                error.code == Code::LimitExceeded && error.message.contains(&limit.most.to_string()),
                "case {index}: {error}"
            );
        });
    }
}

#[test]
fn long_chains_need_no_stack() {
    let link = |index| json!({"items": {"$ref": format!("#/$defs/k{}", (index + 1) % 3000)}});
    let nest = lines(3000, |this, next| format!("r{this} ::= \"a\" | \"(\" r{next} \")\""));
    let chain = json!({"$ref": "#/$defs/k0", "$defs": members(3000, link)});
    on_small_stack(|| {
        assert_language(&Shape::Grammar(format!("start: %json {chain}")), &["[[[]]]"], &[]);
        assert_language(&Shape::Json(chain), &["[[[]]]"], &[]);
        assert_language(&Shape::Grammar(format!("root ::= r0\n{nest}r3000 ::= \"b\"")), &["((a))"], &["(b)"]);
        assert_language(&Shape::Regex("a?b".repeat(20_000)), &[&"b".repeat(20_000)], &["b"]);
        assert_language(&Shape::Choice((0..20_000).map(|it| it.to_string()).collect()), &["19999"], &["20000"]);
    });
}

#[test]
fn a_small_constraint_that_stands_for_a_huge_one_is_refused() {
    let unions: Vec<_> = (0..40).map(|it| json!({"anyOf": [{"minItems": it}, {"maxItems": it}]})).collect();
    let doubling = lines(60, |this, next| format!("r{this} ::= r{next} r{next}"));
    for shape in [
        Shape::Json(json!({"allOf": unions})),
        Shape::Json(json!({"type": "string", "pattern": "^(ab)*$", "minLength": 1_000_000_001})),
        Shape::Grammar(format!("root ::= r0\n{doubling}r60 ::= \"a\"")),
        Shape::Grammar(format!("start: R0\n{}R60: \"a\"", lines(60, |this, next| format!("R{this}: R{next} R{next}")))),
    ] {
        on_small_stack(|| assert_refused(&shape, &["limit"]));
    }
}
