//! Steps that start before the result before them has been read, on a device whose readback takes 100 ms.

use std::time::Duration;

use incipit::backend::Capacity;
use serde_json::{Value, json};

use crate::requests::with;
use crate::rig::{Rig, Setup, ask};
use crate::scripted::{LIKE_A_CPU, LIKE_A_GPU, rambling};

const READBACK: Duration = Duration::from_millis(100);

fn device(row_time: Duration, readback: Duration) -> Rig {
    let capacity = Capacity { in_flight: 16, row_cost: 1.0, ..LIKE_A_GPU };
    let rig = Setup { capacity, ..Setup::default() }.scripted(rambling());
    (rig.log.borrow_mut().row_time, rig.log.borrow_mut().readback) = (row_time, readback);
    rig
}

fn sampled(fields: Value) -> Value {
    let plain = json!({"temperature": 1, "seed": 3, "max_tokens": 120, "ignore_eos": true, "reasoning_effort": "none"});
    ask("Hi", "", with(plain, fields))
}

fn penalized() -> Value {
    sampled(json!({"repetition_penalty": 1.3, "presence_penalty": 0.4, "frequency_penalty": 0.2}))
}

/// The bias is on the tokens that would close it.
fn in_a_string() -> Value {
    sampled(json!({"guided_json": {"type": "string"}, "logit_bias": {"1": -100, "261": -100}}))
}

#[test]
fn sampled_penalized_and_constrained_replies_get_several_tokens_a_wait() {
    let never_ahead = sampled(json!({"guided_regex": "([0-9][a-z]){250}", "max_tokens": 500}));
    for (request, least) in [(sampled(json!({})), 3.0), (penalized(), 3.0), (in_a_string(), 1.5)] {
        for neighbour in [None, Some(&never_ahead), Some(&sampled(json!({"seed": 4, "max_tokens": 500})))] {
            let mut rig = device(Duration::from_micros(200), READBACK);
            neighbour.map(|request| rig.start(request));
            let id = rig.start(&request);
            while !rig.outcomes[&id].is_settled() {
                assert!(rig.step());
            }
            let tokens = rig.outcomes[&id].summary().completion_tokens as f32;
            let waits = rig.log.borrow().clock.div_duration_f32(READBACK);
            assert!(tokens > 30.0 && tokens / waits >= least, "{tokens} tokens in {waits} waits: {request}");
        }
    }
}

#[test]
fn a_seed_gives_the_same_reply_with_and_without_running_ahead() {
    let schema = json!({"type": "array", "items": {"type": "string", "maxLength": 20}, "minItems": 3});
    let requests = [
        sampled(json!({"top_p": 0.9, "logprobs": true, "top_logprobs": 2})),
        sampled(json!({"n": 3, "stop": ["e t"], "ignore_eos": false})),
        sampled(json!({"guided_json": schema, "frequency_penalty": 1})),
        with(penalized(), json!({"temperature": 0})),
        penalized(),
        in_a_string(),
    ];
    let mut ahead = device(Duration::from_micros(200), READBACK);
    let mut waiting = Setup { capacity: LIKE_A_CPU, ..Setup::default() }.scripted(rambling());
    for (seed, request) in (0..).zip(requests) {
        let request = with(request, json!({"seed": seed, "max_tokens": 60}));
        let (first, second) = (ahead.chat(&request), waiting.chat(&request));
        assert_eq!((first.contents(), first.logprobs()), (second.contents(), second.logprobs()), "{request}");
    }
}

#[test]
fn guesses_cost_little_where_they_keep_failing_or_the_readback_is_quick() {
    let alternating = sampled(json!({"guided_regex": "([0-9][a-z]){250}"}));
    let strings = sampled(json!({"guided_regex": "(\"[^\"]{1,12}\",[0-9])+"}));
    for (request, readback, most) in [(alternating, READBACK, 1.05), (strings, Duration::from_millis(1), 1.3)] {
        let mut rig = device(Duration::from_millis(20), readback);
        let summary = rig.chat(&request).summary().clone();
        let passes = rig.log.borrow().batches.len() as f32;
        assert!(passes <= most * summary.completion_tokens as f32, "{passes} passes for {summary:?}");
    }
}

#[test]
fn a_request_that_waits_for_each_result_is_not_queued_behind_steps_that_run_ahead() {
    let step = Duration::from_millis(10);
    let mut rig = device(step, Duration::from_millis(1));
    rig.start(&sampled(json!({"max_tokens": 900})));
    (0..40).for_each(|_| assert!(rig.step()));
    let start = rig.log.borrow().clock;
    let id = rig.start(&sampled(json!({"guided_regex": "([0-9][a-z]){250}", "max_tokens": 100})));
    while !rig.outcomes[&id].is_settled() {
        rig.step();
    }
    // A batch of both takes two rows.
    let time = rig.log.borrow().clock - start;
    assert!(time < 100 * 4 * step, "{time:?}");
}
