//! Stop strings, characters and counts.

use incipit::output::{FinishReason, StopCause};
use incipit::request::Endpoint;
use serde_json::json;

use crate::requests::with;
use crate::rig::{PLAIN, Setup, ask, saying};
use crate::scripted::{LIKE_A_CPU, LIKE_A_GPU, rambling, reciting};

#[test]
fn a_stop_string_over_three_tokens_never_shows() {
    let reply = saying(&["xE", "N", "Dy"]).chat(&ask("Hi", "", json!({"stop": "END"})));
    assert_eq!((reply.content().as_str(), reply.finish()), ("x", FinishReason::Stop));
    assert_eq!(reply.summary().details.stop_cause, StopCause::Stop);
    assert_eq!(reply.summary().details.stop_string.as_deref(), Some("END"));
    assert!(reply.deltas().iter().all(|delta| !delta.content.contains('E')));
}

#[test]
fn the_start_of_a_stop_string_is_let_through_at_the_end() {
    let mut rig = saying(&["THE ", "EN"]);
    let ended = rig.chat(&ask("Hi", "", json!({"stop": "END"})));
    assert_eq!((ended.content().as_str(), ended.summary().details.stop_cause), ("THE EN", StopCause::Eos));

    let limit = ended.summary().completion_tokens - 1;
    let cut = rig.chat(&ask("Hi", "", json!({"stop": "END", "max_tokens": limit})));
    assert_eq!((cut.content().as_str(), cut.finish()), ("THE EN", FinishReason::Length));
}

#[test]
fn a_token_split_by_a_stop_string_shows_only_its_share() {
    let mut rig = saying(&["The", " capital"]);
    for (include, share) in [(false, " ca"), (true, " capit")] {
        let reply =
            rig.chat(&ask("Hi", "", json!({"stop": "pit", "logprobs": true, "include_stop_str_in_output": include})));
        let bytes: Vec<_> = reply.logprobs().into_iter().map(|entry| entry.chosen.bytes).collect();
        assert_eq!(bytes, [b"The", share.as_bytes()]);
    }
}

#[test]
fn stop_strings_are_looked_for_in_new_text_only() {
    let mut rig = Setup::default().scripted(reciting(&[&["``` EN", "D", " more", "```"]]));
    assert_eq!(rig.chat(&ask("Hi", "``` EN", json!({"stop": ["END", "```"]}))).content(), "D more");
}

#[test]
fn a_stop_string_may_name_a_special_token() {
    let mut rig = saying(&["a"]);
    let (_, id) = rig.vocab.control_tokens().iter().find(|(name, _)| name == "<|im_start|>").unwrap().clone();
    let reply = rig.chat(&ask("Hi", "", json!({"stop": "<|im_start|>user", "logit_bias": {id.to_string(): 100}})));
    assert_eq!((reply.content().as_str(), reply.summary().details.stop_cause), ("", StopCause::Stop));
}

#[test]
fn the_first_new_word_keeps_its_space() {
    for model in ["llama", "mistral"] {
        let setup = Setup { model, template: Some(PLAIN), context: 128, ..Setup::default() };
        let mut rig = setup.scripted(reciting(&[&["I own a", " kayak", "\r"]]));
        assert_eq!(rig.chat(&ask("Hi", "I own a", json!({}))).content(), " kayak\r", "{model}");
    }
}

#[test]
fn a_character_over_four_tokens_comes_whole_and_its_entries_hold_raw_bytes() {
    let pieces: [&[u8]; 6] = [b"assistant\n", b"A", b" ", b"\xF0\x9F", b"\xA6", b"\xA9"];
    let mut rig = Setup::default().scripted(reciting(&[&pieces]));
    let reply = rig.chat(&ask("Hi", "", json!({"logprobs": true})));
    let texts: Vec<_> = reply.deltas().iter().map(|delta| delta.content.as_str()).collect();
    assert_eq!(texts, ["A", " ", "🦩", ""]);
    assert_eq!(reply.logprobs().iter().map(|entry| &entry.chosen.bytes[..]).collect::<Vec<_>>(), pieces[1..]);

    let cut = rig.chat(&ask("Hi", "", json!({"logprobs": true, "max_tokens": 4})));
    assert_eq!((cut.content().as_str(), cut.logprobs().len(), cut.summary().completion_tokens), ("A ", 2, 4));
}

#[test]
fn invalid_bytes_become_the_replacement_character() {
    let pieces: [&[u8]; 5] = [b"assistant\n", b"\xF0\x9F", b"a", b"\xA9", b"b"];
    let reply = Setup::default().scripted(reciting(&[&pieces])).chat(&ask("Hi", "", json!({})));
    assert_eq!(reply.content(), "\u{FFFD}a\u{FFFD}b");
}

#[test]
fn echo_puts_the_prefix_first() {
    let mut rig = Setup::default().scripted(reciting(&[&[" It is", " late"]]));
    assert_eq!(rig.chat(&ask("Hi", " It is", json!({"echo": true}))).content(), " It is late");
    let id = rig.try_start(Endpoint::Text, &json!({"prompt": "So. It is", "echo": true, "temperature": 0})).unwrap();
    assert_eq!(rig.finish(id).content(), "So. It is late");
}

#[test]
fn a_full_context_ends_the_reply() {
    for capacity in [LIKE_A_CPU, LIKE_A_GPU] {
        let mut rig = Setup { context: 40, capacity, ..Setup::default() }.scripted(rambling());
        let reply = rig.chat(&ask("Hi", "", json!({"ignore_eos": true, "max_tokens": 1000})));
        let summary = reply.summary();
        assert_eq!((reply.finish(), summary.details.stop_cause), (FinishReason::Length, StopCause::Context));
        assert_eq!(summary.prompt_tokens + summary.completion_tokens, 40);
        assert!(rig.log.borrow().batches.iter().flat_map(|batch| &batch.runs).all(|run| run.slots.len() <= 40));
    }
}

/// The text is cut at the stop string that a plain search of the unstopped text completes first.
#[test]
fn stops_limits_and_logprobs_agree_with_the_unstopped_text() {
    let mut rig = Setup { capacity: LIKE_A_GPU, ..Setup::default() }.scripted(rambling());
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..120 {
        let limit = random.usize(1..24);
        let fields = json!({"temperature": seed % 2, "seed": seed, "max_tokens": limit, "logprobs": true, "reasoning_effort": "none"});
        let request = ask(&format!("Case {seed}"), ["", "The", "It is unbeli"][seed % 3], fields);
        let whole = rig.chat(&request);
        let text = whole.content();

        let characters: Vec<char> = text.chars().filter(|&c| c != '\u{FFFD}').chain(['?']).collect();
        let piece = |_| characters.iter().skip(random.usize(..characters.len())).take(random.usize(1..6)).collect();
        let stops: Vec<String> = (0..3).map(piece).collect();
        let first = stops.iter().filter_map(|stop| text.find(stop).map(|at| (at + stop.len(), at))).min();
        let stopped = rig.chat(&with(request, json!({"stop": stops})));
        assert_eq!(stopped.content(), text[..first.map_or(text.len(), |(_, at)| at)], "seed {seed}");

        for reply in [whole, stopped] {
            let bytes: Vec<u8> = reply.logprobs().into_iter().flat_map(|entry| entry.chosen.bytes).collect();
            assert_eq!(String::from_utf8_lossy(&bytes), reply.content(), "seed {seed}");
            assert!(reply.summary().completion_tokens <= limit && reply.logprobs().len() <= limit);
        }
    }
}
