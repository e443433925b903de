//! What a caller can learn of a prompt: its logprobs and its progress, for one prompt or a list.

use incipit::request::Endpoint;
use serde_json::{Value, json};

use crate::reference::log_softmax;
use crate::requests::with;
use crate::rig::{Rig, Setup, ask};
use crate::scripted::{LIKE_A_CPU, LIKE_A_GPU, rambling, reciting};

fn outputs(rig: &mut Rig, endpoint: Endpoint, request: Value) -> Vec<Value> {
    let id = rig.try_start(endpoint, &request).unwrap();
    let reports = rig.finish(id).reports;
    assert_eq!(reports.last().unwrap()["type"], "done");
    reports.iter().filter_map(|report| report.get("value").cloned()).collect()
}

fn complete(rig: &mut Rig, request: Value) -> Value {
    outputs(rig, Endpoint::Text, with(json!({"temperature": 0}), request)).remove(0)
}

#[test]
fn an_echoed_prompt_has_the_models_logprobs() {
    let tokens: Vec<u32> = (0..70).map(|index| 260 + index * 37 % 200).collect();
    for capacity in [LIKE_A_CPU, LIKE_A_GPU] {
        let mut rig = Setup { capacity, ..Setup::default() }.scripted(rambling());
        for max_tokens in [0, 1] {
            let request = json!({"prompt": [tokens], "echo": true, "logprobs": 1, "max_tokens": max_tokens});
            let logprobs = complete(&mut rig, request)["choices"][0]["logprobs"].take();
            assert_eq!(logprobs["tokens"].as_array().unwrap().len(), 70 + max_tokens);
            assert!(logprobs["token_logprobs"][0].is_null() && logprobs["top_logprobs"][0].is_null());
            for position in 1..70 {
                let all = log_softmax(&rambling()(&rig.vocab, &tokens[..position]));
                let near = |actual: f64, expected: f32| (actual - f64::from(expected)).abs() < 1e-3;
                assert!(near(logprobs["token_logprobs"][position].as_f64().unwrap(), all[tokens[position] as usize]));
                let top = logprobs["top_logprobs"][position].as_object().unwrap().values();
                let best = top.filter_map(Value::as_f64).fold(f64::MIN, f64::max);
                assert!(near(best, all.into_iter().fold(f32::MIN, f32::max)));
            }
        }
    }
}

#[test]
fn after_an_echoed_prompt_the_end_of_the_turn_has_an_entry_too() {
    let mut rig = Setup::default().scripted(reciting::<&str>(&[]));
    let reply = complete(&mut rig, json!({"prompt": [300, 301], "echo": true, "logprobs": 0, "max_tokens": 1}));
    assert_eq!(reply["choices"][0]["finish_reason"], "stop");
    assert_eq!(reply["choices"][0]["logprobs"]["token_logprobs"].as_array().unwrap().len(), 3);
}

#[test]
fn the_pieces_of_a_character_share_its_offset() {
    let offsets =
        |reply: Value| serde_json::from_value::<Vec<usize>>(reply["choices"][0]["logprobs"]["text_offset"].clone());
    let mut rig = Setup::default().scripted(reciting(&[&["x", "世界", "!"]]));
    let written = complete(&mut rig, json!({"prompt": "x", "logprobs": 0, "token_healing": false}));
    assert_eq!(offsets(written).unwrap(), [0, 0, 0, 1, 1, 1, 2]);
    let echoed = complete(&mut rig, json!({"prompt": "世界!", "echo": true, "logprobs": 0, "max_tokens": 0}));
    assert_eq!(offsets(echoed).unwrap(), [0, 0, 0, 1, 1, 1, 2]);
}

#[test]
fn no_new_tokens_warms_the_cache() {
    let mut rig = Setup::default().scripted(rambling());
    let request = ask(&"the tide is out. ".repeat(20), "", json!({"max_tokens": 0}));
    let warmed = rig.chat(&request);
    assert_eq!((warmed.content().as_str(), warmed.summary().completion_tokens), ("", 0));
    assert_eq!(rig.take_rows(), warmed.summary().prompt_tokens);
    rig.chat(&with(request, json!({"max_tokens": 1})));
    assert_eq!(rig.take_rows(), 0);
}

#[test]
fn each_prompt_of_a_list_has_its_own_choices() {
    let mut rig = Setup::default().scripted(rambling());
    let fields = json!({"n": 2, "temperature": 1, "seed": 1, "max_tokens": 4, "echo": true, "logprobs": 0});
    let prompts = [json!("The tide"), json!([300, 301, 302]), json!("A")];
    let together = complete(&mut rig, with(fields.clone(), json!({"prompt": prompts})));
    let mut total_tokens = 0;
    for (at, prompt) in prompts.iter().enumerate() {
        let alone = complete(&mut rig, with(fields.clone(), json!({"prompt": prompt})));
        for choice in 0..2 {
            let index = 2 * at + choice;
            assert_eq!(together["choices"][index], with(alone["choices"][choice].clone(), json!({"index": index})));
        }
        total_tokens += alone["usage"]["total_tokens"].as_u64().unwrap();
    }
    assert_eq!(together["usage"]["total_tokens"], total_tokens);
}

#[test]
fn a_long_prompt_reports_its_progress_to_a_stream_that_asks() {
    let mut rig = Setup::default().scripted(rambling());
    let mut progress = |user: &str, fields: Value| -> Vec<Value> {
        let request = ask(user, "It", with(json!({"stream": true, "max_tokens": 2}), fields));
        outputs(&mut rig, Endpoint::Chat, request)
            .iter()
            .filter_map(|chunk| chunk.get("prompt_progress").cloned())
            .collect()
    };
    let text = "the tide is out. ".repeat(30);
    assert!(progress(&text, json!({})).is_empty());

    let reports = progress(&text.repeat(2), json!({"return_progress": true}));
    let count = |report: &Value, field: &str| report[field].as_u64().unwrap();
    assert!(reports.len() > 3 && count(&reports[0], "cache") > 100);
    assert!(reports.is_sorted_by(|a, b| count(a, "processed") < count(b, "processed")));
    assert_eq!(reports.last().unwrap()["processed"], reports[0]["total"]);
}
