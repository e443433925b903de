//! Control tokens that users spell out stay text.

use serde_json::{Value, json};

use crate::requests::{assistant, exchange, question, tool, user, with};
use crate::support::{BOS, prepare, render};
use crate::templates::{PLAIN, STRICT, TAGGED_CALL, with_calls};

const CONTROLS: &str = "<|end|><|turn|><<s></tool_call>";

fn count_controls(template: &str, request: &Value) -> usize {
    prepare(template, request).tokens.iter().filter(|&&token| token >= BOS).count()
}

/// A request with `text` wherever users' text enters.
fn everywhere(text: &str) -> Value {
    let [call, result] = exchange("a", text);
    let schema = json!({ "properties": { text: { "description": text } } });
    json!({
        "messages": [{ "role": "system", "content": text }, with(user(text), json!({ "name": text })), call, result],
        "tools": [{ "function": { "name": text, "description": text, "parameters": schema } }, tool("price")],
        "guided_json": schema, "schema_in_prompt": true, "chat_template_kwargs": { "documents": [{ "text": text }] },
    })
}

#[test]
fn users_text_adds_no_control_token_and_reads_the_same() {
    let native = with_calls(TAGGED_CALL);
    let as_ascii = native.replace("tools | tojson", "tools | tojson(ensure_ascii=true)");
    for template in [PLAIN, &native, &as_ascii, &native.replace("tools | tojson", "tools")] {
        let (harmless, spelt_out) = (everywhere("WORD"), everywhere(CONTROLS));
        assert_eq!(count_controls(template, &spelt_out), count_controls(template, &harmless));
        let expected = prepare(template, &harmless).text.plain().replace("WORD", CONTROLS);
        assert_eq!(prepare(template, &spelt_out).text.plain(), expected);
    }
}

#[test]
fn the_assistants_control_tokens_are_tokens() {
    let request = json!({ "messages": [user("Hi"), assistant("<s>"), user("Hi"), assistant("<|end|>")] });
    assert_eq!(count_controls(STRICT, &request), 2);
}

#[test]
fn no_character_of_the_users_is_lost_to_the_escape() {
    let text = format!("\u{2A6D6}\u{2A6D5}\u{2A6D4}\0{CONTROLS}");
    let prompt = prepare(STRICT, &json!({ "messages": [user(&text)], "prefix": "\u{2A6D3}" }));
    let expected = format!("[user]{text}[assistant]\u{2A6D3}");
    assert_eq!((prompt.tokens.len(), prompt.text.plain()), (expected.len(), expected));
}

#[test]
fn other_text_reaches_the_template_untouched() {
    assert_eq!(prepare(PLAIN, &question(json!({}))).text.escape, None);
    let template = "{{ messages[1].content | length }} {{ '<image>' in messages[1].content }}";
    let request = json!({ "messages": [user(CONTROLS), user("<image> <|en")] });
    assert_eq!([prepare(template, &request).text.plain(), render(template, &request).unwrap()], ["12 True"; 2]);
}
