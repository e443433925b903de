//! Histories that strict templates refuse are reshaped, with nothing lost.

use serde_json::{Value, json};

use crate::requests::{assistant, tool, user};
use crate::support::{prepare, prepare_within};
use crate::templates::{PLAIN, STRICT, TAGGED_CALL, with_calls};

fn system(content: &str) -> Value {
    json!({ "role": "system", "content": content })
}

fn calling(calls: &[(&str, &str)]) -> Value {
    let call =
        |(id, arguments): &(&str, &str)| json!({ "id": id, "function": { "name": "price", "arguments": arguments } });
    json!({ "role": "assistant", "tool_calls": Vec::from_iter(calls.iter().map(call)) })
}

fn result(id: &str, content: &str) -> Value {
    json!({ "role": "tool", "tool_call_id": id, "content": content })
}

fn two_calls() -> Value {
    let calls = calling(&[("call_a", r#"{"drink": "Part2"}"#), ("call_b", r#"{"drink": "Part3"}"#)]);
    json!({ "messages": [user("Part1"), calls, result("call_b", "Part5"), result("call_a", "Part4")], "tools": [tool("price")] })
}

/// Requests whose texts are `Part1`, `Part2` and so on.
pub fn awkward_histories() -> Vec<Value> {
    let plain = [
        json!([system("Part1"), assistant("Part2"), user("Part3")]),
        json!([system("Part1"), system("Part2"), user("Part3"), user("Part4")]),
        json!([user("Part1"), assistant("Part2"), system("Part3"), user("Part4")]),
        json!([system("Part1"), user("Part2"), system("Part3")]),
        json!([user("Part1"), assistant(""), user("Part2")]),
        json!([system("Part1")]),
        json!([system("Part1"), assistant("Part2")]),
    ];
    let with_tools = [
        json!([user("Part1"), calling(&[("a", r#"{"drink": "Part2"}"#)]), result("a", "Part3"), user("Part4")]),
        json!([user("Part1"), calling(&[("a", r#"{"drink": "Part2"#)]), result("a", "Part3")]),
    ];
    let plain = plain.into_iter().map(|messages| json!({ "messages": messages }));
    let with_tools = with_tools.into_iter().map(|messages| json!({ "messages": messages, "tools": [tool("price")] }));
    plain.chain(with_tools).chain([two_calls()]).collect()
}

pub fn assert_shown(name: &str, template: &str, request: &Value) {
    let prompt = prepare_within(template, request, 8192).unwrap_or_else(|error| panic!("{name} {request}: {error}"));
    let text = prompt.text.plain();
    for part in (1..=request.to_string().matches("Part").count()).map(|number| format!("Part{number}")) {
        assert_eq!(text.matches(&part).count(), 1, "{part} of {request} in {name}: {text}");
    }
}

/// A template that writes calls, and raises an error at a message `m` for which this holds.
fn refusing(condition: &str) -> String {
    let check = format!("{{% for m in messages %}}{{{{ raise_exception('No') if {condition} }}}}{{% endfor %}}");
    check + &with_calls(TAGGED_CALL).replace("m.name", "m.tool_call_id")
}

#[test]
fn every_text_reaches_the_prompt() {
    for template in [
        STRICT.into(),
        refusing("m.role == 'system' and not loop.first"),
        refusing("messages | selectattr('role', 'eq', 'user') | list | length == 0"),
        refusing("m.role == 'assistant' and not m.content and not m.tool_calls"),
        refusing("m.role == 'user' and not loop.first and loop.previtem.role == 'tool'"),
        refusing("m.tool_calls and m.tool_calls[0].function.arguments is string"),
        PLAIN.replace("in messages", "in messages if m.role != 'system'"),
    ] {
        awkward_histories().iter().for_each(|request| assert_shown(&template, &template, request));
    }
}

#[test]
fn a_greeting_follows_the_instructions_as_if_the_user_had_given_them() {
    let text = prepare(STRICT, &awkward_histories()[0]).text.plain();
    assert_eq!(text, "[user]Part1[assistant]Part2[user]Part3[assistant]");
}

#[test]
fn a_template_that_takes_a_history_gets_it_unchanged() {
    let text = prepare(PLAIN, &awkward_histories()[1]).text.plain();
    let turns =
        ["system Part1", "system Part2", "user Part3", "user Part4"].map(|turn| format!("<|turn|>{turn}<|end|>"));
    assert_eq!(text, format!("<s>{}<|turn|>assistant ", turns.concat()));
}

#[test]
fn each_result_stays_with_its_call() {
    let strict = refusing("m.tool_calls | length > 1 or (m.role == 'tool' and m.tool_call_id | length != 9)");
    let text = prepare(&strict, &two_calls()).text.plain();
    let places = ["Part2", "c00000001Part4", "Part3", "c00000002Part5"].map(|part| text.find(part).expect(&text));
    assert!(places.is_sorted(), "{text}");
}

#[test]
fn text_that_a_template_would_write_after_the_results_goes_before_the_call() {
    let template = "{{ tools | tojson }}{% for m in messages if m.role != 'tool' %}[{{ m.reasoning }}\
        {% for c in m.tool_calls | map(attribute='function') %}<tool_call>{{ c | tojson }}</tool_call>\
        {{ messages[-1].content }}{% endfor %}{{ m.content ~ ']' if m.content }}{% endfor %}";
    let mut call = calling(&[("a", "{}")]);
    call["content"] = "I will look.".into();
    let text =
        prepare(template, &json!({ "messages": [user("Hi"), call, result("a", "9")], "tools": [tool("price")] }))
            .text
            .plain();
    assert!(text.contains("[I will look.<tool_call>") && text.ends_with("</tool_call>9"), "{text}");
}
