//! The sampler's distribution, against one worked out directly from the logits.

use std::rc::Rc;

use incipit::Code;
use incipit::backend::QueryKind;
use incipit::request::Endpoint;
use serde_json::{Value, json};

use crate::requests::with;
use crate::rig::{Rig, Setup, ask};
use crate::scripted::{LIKE_A_CPU, LIKE_A_GPU, Mind, rambling};

/// The same logits at every position, falling slowly from token 256, so that much lies beyond the best 128.
fn sloping() -> Mind {
    Rc::new(|vocab, _| {
        (0..vocab.size()).map(|token| if (256..456).contains(&token) { logit(token - 256) } else { -60.0 }).collect()
    })
}

fn logit(rank: usize) -> f32 {
    4.0 - (rank as f32 + 1.0).ln()
}

/// The ranks of the tokens drawn, read back from their logprobs.
fn ranks(rig: &mut Rig, fields: Value) -> Vec<usize> {
    let total: f32 = (0..200).map(|rank| logit(rank).exp()).sum();
    let request = with(json!({"prompt": [1], "logprobs": 0}), fields);
    let id = rig.try_start(Endpoint::Text, &request).unwrap();
    let deltas = rig.finish(id).choices.into_values().flatten();
    deltas
        .flat_map(|delta| delta.logprobs)
        .map(|entry| ((4.0 - entry.chosen.logprob - total.ln()).exp() - 1.0).round() as usize)
        .collect()
}

fn expected(temperature: f64, min_p: f64, top_k: usize, top_p: f64) -> Vec<f64> {
    let weight = |rank| f64::from(logit(rank) - logit(0)).exp().powf(1.0 / temperature);
    let mut weights: Vec<f64> = (0..top_k).map(weight).filter(|&weight| weight >= min_p).collect();
    let total: f64 = weights.iter().sum();
    while weights[..weights.len() - 1].iter().sum::<f64>() >= top_p * total {
        weights.pop();
    }
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

#[test]
fn draws_follow_the_exact_distribution_with_and_without_running_ahead() {
    let settings = [
        (1.0, 0.0, 200, 1.0),
        (0.7, 0.0, 200, 0.9),
        (1.5, 0.0, 200, 0.95),
        (1.0, 0.0, 150, 0.99),
        (1.0, 0.045, 200, 1.0),
    ];
    let [mut on_gpu, mut on_cpu] =
        [LIKE_A_GPU, LIKE_A_CPU].map(|capacity| Setup { capacity, ..Setup::default() }.scripted(sloping()));
    for (temperature, min_p, top_k, top_p) in settings {
        let fields = json!({"temperature": temperature, "min_p": min_p, "top_k": top_k % 200, "top_p": top_p, "seed": 7, "n": 16, "max_tokens": 150});
        let drawn = ranks(&mut on_gpu, fields.clone());
        let from_all = ranks(&mut on_cpu, with(fields, json!({"n": 2})));
        assert_eq!(drawn[..from_all.len()], from_all, "the same seed gives the same tokens either way");

        let probabilities = expected(temperature, min_p, top_k, top_p);
        assert!(drawn.len() > 2300 && drawn.iter().all(|&rank| rank < probabilities.len()));
        // Bins that double in width: the last lies wholly beyond the best 128.
        let bin = |rank: usize| (usize::BITS - rank.leading_zeros()) as usize;
        let mut bins = [(0.0, 0.0); 9];
        probabilities.iter().enumerate().for_each(|(rank, p)| bins[bin(rank)].0 += p * drawn.len() as f64);
        drawn.iter().for_each(|&rank| bins[bin(rank)].1 += 1.0);
        let chi_square: f64 =
            bins.iter().filter(|(due, _)| *due > 0.0).map(|(due, seen)| (seen - due).powi(2) / due).sum();
        assert!(chi_square < 26.1, "{chi_square} is past the 0.1% point of 8 degrees of freedom: {bins:?}");
    }
}

#[test]
fn a_draw_beyond_the_best_tokens_takes_no_second_pass_and_reads_no_logits() {
    let mut rig = Setup { capacity: LIKE_A_GPU, ..Setup::default() }.scripted(sloping());
    for fields in [json!({"top_k": 180}), json!({"temperature": 1.5}), json!({"min_p": 0.001})] {
        let drawn = ranks(&mut rig, with(fields, json!({"max_tokens": 100, "seed": 1})));
        let batches = std::mem::take(&mut rig.log.borrow_mut().batches);
        assert!(drawn.iter().any(|&rank| rank >= 128) && batches.len() == 100);
        assert!(batches.iter().flat_map(|batch| &batch.queries).all(|query| matches!(query.kind, QueryKind::Top(_))));
    }
}

#[test]
fn penalties_and_bias_change_the_draw_and_not_the_logprobs() {
    for capacity in [LIKE_A_CPU, LIKE_A_GPU] {
        let mut rig = Setup { capacity, ..Setup::default() }.scripted(sloping());
        let mut greedy = |fields| ranks(&mut rig, with(json!({"temperature": 0, "max_tokens": 6}), fields));
        // The logits are 4, 3.31, 2.90, 2.61, 2.39, ...
        assert_eq!(greedy(json!({})), [0; 6]);
        assert_eq!(greedy(json!({"presence_penalty": 1.0})), [0, 1, 0, 0, 0, 0]);
        assert_eq!(greedy(json!({"frequency_penalty": 0.5})), [0, 0, 1, 0, 2, 1]);
        assert_eq!(greedy(json!({"repetition_penalty": 1.6})), [0, 1, 2, 3, 0, 0]);
        assert_eq!(greedy(json!({"repetition_penalty": 1.6, "prompt": [256, 258]})), [1, 3, 0, 0, 0, 0]);
        assert_eq!(greedy(json!({"logit_bias": {"256": -100, "260": 1}})), [4; 6]);
    }
}

#[test]
fn a_seed_repeats_a_reply_and_choices_differ() {
    let mut rig = Setup::default().scripted(rambling());
    let mut contents = |seed: Value| {
        let fields = json!({"temperature": 2, "seed": seed, "n": 3, "max_tokens": 8, "ignore_eos": true});
        rig.chat(&ask("Hi", "The", fields)).contents()
    };
    let first = contents(json!(5));
    assert_eq!(first, contents(json!(5)));
    assert_ne!(first, contents(json!(6)));
    assert_ne!(contents(Value::Null), contents(Value::Null));
    assert!(first[0] != first[1] && first[1] != first[2]);
}

#[test]
fn a_bias_on_a_token_that_the_model_lacks_is_refused() {
    let mut rig = Setup::default().scripted(rambling());
    let error = rig.try_start(Endpoint::Chat, &ask("Hi", "", json!({"logit_bias": {"768": 1}}))).unwrap_err();
    assert_eq!((error.code, error.param.as_deref()), (Code::InvalidRequest, Some("logit_bias")));
}

#[test]
fn a_prompt_with_a_token_that_the_model_lacks_is_refused() {
    let mut rig = Setup::default().scripted(rambling());
    let error = rig.try_start(Endpoint::Text, &json!({"prompt": [1, 768]})).unwrap_err();
    assert_eq!((error.code, error.param.as_deref()), (Code::InvalidRequest, Some("prompt")));
}
