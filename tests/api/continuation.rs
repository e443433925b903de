//! What starts the assistant's turn. That all spellings agree is a property, in `properties`.

use serde_json::{Value, json};

use crate::requests::{answered, assistant, exchange, question, user, with};
use crate::{accept, chat, refuse};

/// The number of closed messages, and the prefix's text.
fn start(body: &Value) -> (usize, Option<String>) {
    let chat = chat(body);
    assert!(chat.add_generation_prompt);
    (chat.messages.len(), chat.prefix.map(|prefix| prefix.content))
}

#[test]
fn a_false_flag_or_a_generation_prompt_closes_the_last_message() {
    let plain = answered(json!({ "content": "A" }));
    assert_eq!(start(&answered(json!({ "content": "A", "prefix": false }))), (2, None));
    assert_eq!(start(&with(plain.clone(), json!({ "continue_final_message": false }))), (2, None));
    assert_eq!(start(&with(plain.clone(), json!({ "add_generation_prompt": true }))), (2, None));

    let ended = chat(&with(plain, json!({ "continue_final_message": false, "add_generation_prompt": false })));
    assert!(ended.prefix.is_none() && !ended.add_generation_prompt);
}

#[test]
fn a_true_flag_outweighs_the_false_one_that_a_client_adds() {
    let body = with(answered(json!({ "content": "A", "prefix": false })), json!({ "continue_final_message": true }));
    assert_eq!(start(&body), (1, Some("A".into())));
}

#[test]
fn an_empty_prefix_is_none_and_whitespace_is_not_empty() {
    assert_eq!(start(&with(answered(json!({ "prefix": true })), json!({ "add_generation_prompt": false }))), (1, None));
    assert_eq!(start(&question(json!({ "prefix": "" }))), (1, None));
    assert_eq!(start(&answered(json!({ "content": " " }))), (1, Some(" ".into())));
}

#[test]
fn a_flag_on_an_earlier_message_is_ignored() {
    let flagged = with(assistant("A"), json!({ "prefix": true }));
    assert_eq!(start(&json!({ "messages": [user("Hi"), flagged, user("More")] })), (3, None));
}

#[test]
fn a_response_prefix_is_echoed_and_skips_a_tool_loops_later_steps() {
    let [call, result] = exchange("a", "2.40");
    let later = json!({ "messages": [user("Hi"), call, result], "response_prefix": "A" });
    assert!(accept(&question(json!({ "response_prefix": "A" }))).echo);
    assert!(!accept(&question(json!({ "prefix": "A" }))).echo);
    assert_eq!(start(&later), (3, None));
    assert!(!accept(&later).echo);
}

#[test]
fn adjacent_messages_of_the_assistant_join() {
    assert_eq!(start(&json!({ "messages": [user("Hi"), assistant("A"), assistant("B")] })), (1, Some("AB".into())));

    let reply = with(assistant("Nine"), json!({ "reasoning": " count" }));
    let prefix = chat(&json!({ "messages": [user("Hi"), assistant("<think>\nFirst,"), reply] })).prefix.unwrap();
    assert_eq!((prefix.reasoning.as_str(), prefix.content.as_str()), ("First, count", "Nine"));
}

#[test]
fn contradictions_are_refused() {
    let flagged = answered(json!({ "content": "A", "prefix": true }));
    let [call, _] = exchange("a", "");
    refuse(&json!({ "messages": [with(user("Hi"), json!({ "prefix": true }))] }), "messages[0].prefix");
    refuse(&json!({ "messages": [with(user("Hi"), json!({ "partial": true })), user("")] }), "messages[0].partial");
    refuse(&question(json!({ "continue_final_message": true })), "continue_final_message");
    refuse(&with(answered(json!({})), json!({ "continue_final_message": "content" })), "continue_final_message");
    refuse(&with(flagged.clone(), json!({ "continue_final_message": "name" })), "continue_final_message");
    refuse(&json!({ "messages": [user("Hi"), call] }), "messages[1].tool_calls");
    let resumed =
        |name, arguments| answered(json!({ "tool_calls": [{ "function": { "name": name, "arguments": arguments } }] }));
    refuse(&resumed("price", "{"), "messages[1].tool_calls");
    for (name, arguments, param) in
        [("price", "{}", ""), ("other", "{", "[0].function.name"), ("price", "{a", "[0].function.arguments")]
    {
        let request = with(resumed(name, arguments), json!({ "tools": [crate::requests::tool("price")] }));
        refuse(&request, &format!("messages[1].tool_calls{param}"));
    }
    refuse(&with(flagged.clone(), json!({ "add_generation_prompt": true })), "add_generation_prompt");
    refuse(&with(flagged.clone(), json!({ "prefix": "B" })), "prefix");
    refuse(&with(flagged, json!({ "response_prefix": "B" })), "response_prefix");
    refuse(&question(json!({ "prefix": "A", "response_prefix": "B" })), "response_prefix");
}
