//! Templates behave as in transformers' Jinja2, within limits.

use incipit::limits::{TEMPLATE_FUEL, TEMPLATE_OUTPUT, TEMPLATE_SOURCE};
use incipit::{Code, Result};
use serde_json::json;

use crate::requests::question;
use crate::support::render;

fn run(template: &str) -> Result<String> {
    let data = json!({ "text": "é<'\"\n🦀", "list": [1, true, null, [], {}], "floats": [1e-7, 1e16, 0.1, 2.5e-5] });
    render(template, &question(json!({ "chat_template_kwargs": { "data": data } })))
}

/// Each line is a template, and what `render_jinja_template` of transformers 5.27 makes of it.
#[test]
fn expressions_give_what_python_gives() {
    for line in include_str!("jinja.jsonl").lines() {
        let (template, expected): (String, String) = serde_json::from_str(line).unwrap();
        assert_eq!(run(&template), Ok(expected), "{template}");
    }
}

#[test]
fn a_byte_order_mark_and_carriage_returns_change_nothing() {
    let template = "{% if true %}\n  a\n  {% endif %}\n{{ 'b\nc' }}\n";
    for source in [template.into(), format!("\u{FEFF}{}", template.replace('\n', "\r\n"))] {
        assert_eq!(run(&source).unwrap(), "  a\nb\nc");
    }
}

#[test]
fn a_broken_template_is_an_error() {
    let holds_itself = "{% set n = namespace() %}{% set n.a = n %}{{ n | tojson }}";
    let recurses = "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}";
    for template in ["{% if %}", "{{ strftime_now('%!') }}", "{{ nothing | tojson }}", holds_itself, recurses] {
        assert_eq!(run(template).unwrap_err().code, Code::TemplateError, "{template}");
    }
}

#[test]
fn a_template_that_does_too_much_is_stopped() {
    for (template, limit) in [
        ("a".repeat(TEMPLATE_SOURCE.most + 1), TEMPLATE_SOURCE),
        ("{% for i in range(9999) %}{% set a = 'a' * 999999 %}{% endfor %}".into(), TEMPLATE_FUEL),
        ("{% for i in range(99) %}{{ 'a' * 999999 }}{% endfor %}".into(), TEMPLATE_OUTPUT),
        ("{{ range(9999) | tojson(indent='a' * 999999) }}".into(), TEMPLATE_OUTPUT),
    ] {
        let error = run(&template).unwrap_err();
        assert!(error.code == Code::LimitExceeded && error.message.contains(limit.unit), "{error}");
    }
}
