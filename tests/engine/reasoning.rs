//! The split between reasoning and answer.

use incipit::output::FinishReason;
use serde_json::{Value, json};

use crate::requests::with;
use crate::rig::{Outcome, Rig, Setup, ask, saying};
use crate::scripted::reciting;

/// Opens a think block in its generation prompt, and drops the reasoning of closed turns.
pub const ALWAYS_THINKS: &str = "{% for m in messages %}{{ m.role }}:{{ m.content.split('</think>')[-1] }}|{% endfor %}\
                                 {% if add_generation_prompt %}assistant:<think>\n{% endif %}";

pub fn thinker(scripts: &[&[&str]]) -> Rig {
    Setup { template: Some(ALWAYS_THINKS), ..Setup::default() }.scripted(reciting(scripts))
}

pub fn assert_parts(reply: &Outcome, reasoning: &str, content: &str) {
    assert_eq!((reply.reasoning().as_str(), reply.content().as_str()), (reasoning, content));
}

#[test]
fn tags_count_as_one_token_and_in_pieces() {
    let whole = ["<think>", "\n", "a", "\n", "</think>", "\n\n", "b"];
    let pieces = ["<", "t", "hin", "k", ">", "\n", "a", "\n", "<", "/", "t", "hin", "k", ">", "\n", "\n", "b"];
    for script in [&whole[..], &pieces] {
        let reply = saying(script).chat(&ask("Hi", "", json!({"logprobs": true})));
        assert_parts(&reply, "a\n", "b");
        assert_eq!((reply.summary().reasoning_tokens, reply.logprobs().len()), (2, 1));
    }
}

#[test]
fn what_only_looks_like_a_tag_is_text() {
    assert_parts(&saying(&["<", "t", "ab", ">"]).chat(&ask("Hi", "", json!({}))), "", "<tab>");
    assert_parts(&saying(&["a", "<think>", "b"]).chat(&ask("Hi", "", json!({}))), "", "a<think>b");
    let script = ["<think>", "<", "/", "t", "<", "</think>", "b"];
    assert_parts(&saying(&script).chat(&ask("Hi", "", json!({}))), "</t<", "b");
}

#[test]
fn an_unclosed_tag_in_an_earlier_turn_has_no_effect() {
    let messages = json!([
        {"role": "user", "content": "<think>"},
        {"role": "assistant", "content": "<think>so"},
        {"role": "user", "content": "What is <think>"},
    ]);
    assert_parts(&saying(&["a", " tag"]).chat(&json!({"messages": messages, "temperature": 0})), "", "a tag");
}

#[test]
fn a_closed_block_in_the_prefix_leaves_only_the_answer() {
    for prefix in ["<think>\n6*7=42\n</think>\n\n", "6*7=42\n</think>\n\n"] {
        let mut rig = thinker(&[&["assistant:<think>\n6*7=42\n</think>\n\n", "It", " is"]]);
        assert_parts(&rig.chat(&ask("Hi", prefix, json!({}))), "", "It is");
    }
}

#[test]
fn an_open_block_in_the_prefix_goes_on() {
    let mut rig = Setup::default().scripted(reciting(&[&["assistant\n<think>\nFirst,", " add", "</think>", "Ten"]]));
    assert_parts(&rig.chat(&ask("Hi", "<think>\nFirst,", json!({}))), " add", "Ten");
    assert_parts(&rig.chat(&resumed("First,", "")), " add", "Ten");
}

#[test]
fn a_closing_tag_may_begin_in_the_prefix() {
    let mut rig = thinker(&[&["so</th", "in", "k", ">", "Ten"]]);
    assert_parts(&rig.chat(&ask("Hi", "<think>\nso</th", json!({}))), "", "Ten");
}

#[test]
fn a_plain_prefix_holds_back_until_it_is_known_whether_it_was_reasoning() {
    let closing = thinker(&[&["Well", " hm", "</think>", "Nine"]]).chat(&ask("Hi", "Well", json!({})));
    assert_parts(&closing, " hm", "Nine");
    let answering = thinker(&[&["Well", " hm"]]).chat(&ask("Hi", "Well", json!({})));
    assert_parts(&answering, "", " hm");
    assert_eq!(answering.deltas().len(), 1);
}

#[test]
fn a_long_stop_string_does_not_blur_the_split() {
    let mut rig = thinker(&[&["<think>\n", "a", "</think>", "b"]]);
    assert_parts(&rig.chat(&ask("Hi", "", json!({"stop": "twenty characters..."}))), "a", "b");
}

#[test]
fn a_reply_cut_anywhere_and_sent_back_joins_to_the_uncut_one() {
    let script = ["<think>", "\n", "First", ",\n", "go", "\n", "</think>", "\n\n", "It", " is", "\n\n", "Oslo"];
    let mut rig = saying(&script);
    for limit in 1..=script.len() {
        let first = rig.chat(&ask("Hi", "", json!({"max_tokens": limit})));
        assert_eq!(first.finish(), FinishReason::Length);
        let second = rig.chat(&resumed(&first.reasoning(), &first.content()));
        assert_eq!(first.reasoning() + &second.reasoning(), "First,\ngo\n", "cut at {limit}");
        assert_eq!(first.content() + &second.content(), "It is\n\nOslo", "cut at {limit}");
    }
}

#[test]
fn a_stop_on_the_closing_tag_gives_the_raw_text_with_its_opener() {
    let request = ask("Hi", "", json!({"stop": ["</think>"], "include_stop_str_in_output": true}));
    let by_template = thinker(&[&["<think>\n", "a", "</think>", "b"]]).chat(&request);
    let by_model = saying(&["<think>", "\n", "a", "</think>", "b"]).chat(&request);
    for reply in [by_template, by_model] {
        assert_parts(&reply, "", "<think>\na</think>");
    }
}

#[test]
fn the_budget_closes_the_block() {
    let mut rig = thinker(&[&["</think>", "done"], &["<think>\n", "a", "b", "c", "d"]]);
    for (budget, reasoning) in [(0, ""), (2, "ab")] {
        let reply = rig.chat(&ask("Hi", "", json!({"thinking_token_budget": budget})));
        assert_parts(&reply, reasoning, "done");
        assert_eq!(reply.summary().reasoning_tokens, budget);
    }
    assert_parts(&rig.chat(&ask("Hi", "", json!({"thinking_token_budget": -1}))), "abcd", "");
}

fn resumed(reasoning: &str, content: &str) -> Value {
    let turn = json!({"role": "assistant", "reasoning_content": reasoning, "content": content, "prefix": true});
    with(ask("", "", json!({})), json!({"messages": [{"role": "user", "content": "Hi"}, turn]}))
}

#[test]
fn a_tag_in_the_middle_of_a_prefix_is_text() {
    for prefix in ["It has a <think> tag,", "It has <think> and </think>,"] {
        let mut rig = Setup::default().scripted(reciting(&[&[prefix, " too"]]));
        assert_parts(&rig.chat(&ask("Hi", prefix, json!({"echo": true}))), "", &format!("{prefix} too"));
    }
}
