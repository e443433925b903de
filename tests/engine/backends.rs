//! The boundary, scoring, `n` and running ahead, on the real backends with a tiny model.

use std::rc::Rc;

use futures_util::FutureExt;
use incipit::backend::cpu::Cpu;
use incipit::backend::gpu::{Device, DeviceOptions, Gpu};
use serde_json::json;

use crate::healing::assert_as_defined;
use crate::requests::with;
use crate::rig::{Rig, Setup, ask};
use crate::{fixtures, reference};

const SLOTS: usize = 1100;

fn on_cpu() -> Rig {
    Setup::default().on(|model_info, weights| {
        let pause = Rc::new(|| std::future::ready(()).boxed_local());
        Box::new(pollster::block_on(Cpu::load(&model_info.config, weights, SLOTS, pause)).unwrap())
    })
}

fn on_gpu() -> Rig {
    Setup::default().on(|model_info, weights| {
        let device =
            pollster::block_on(Device::open(DeviceOptions { allow_software: true, ..Default::default() })).unwrap();
        Box::new(pollster::block_on(Gpu::load(device, &model_info.config, weights, SLOTS)).unwrap())
    })
}

fn holds_to_the_reference(mut rig: Rig) {
    let model = fixtures::named("llama").open();
    let reference = reference::Reference::new(&model.config, &*model.weights);
    assert_as_defined(&mut rig, &|tokens| reference.logits(tokens), 0.02);

    for fields in [json!({"temperature": 1, "seed": 3}), json!({})] {
        let request =
            with(json!({"prompt": [300, 301, 302], "n": 3, "max_tokens": 12, "logprobs": 0, "temperature": 0}), fields);
        let id = rig.try_start(incipit::request::Endpoint::Text, &request).unwrap();
        let choices = rig.finish(id).choices;
        assert_eq!(choices.len(), 3);
        for deltas in choices.into_values() {
            let mut tokens = vec![300, 301, 302];
            for entry in deltas.into_iter().flat_map(|delta| delta.logprobs) {
                let logits = reference.logits(&tokens).pop().unwrap();
                let token = rig.vocab.tokens_of(&entry.chosen.bytes)[0];
                let due = logits[token as usize] - logits.iter().map(|logit| logit.exp()).sum::<f32>().ln();
                assert!((entry.chosen.logprob - due).abs() < 0.02);
                tokens.push(token);
            }
            assert!(tokens.len() > 6);
        }
    }
    assert_eq!(rig.chat(&ask("Hi", "It is unbeli", json!({"n": 2, "max_tokens": 3}))).summary().completion_tokens, 6);
}

#[test]
fn the_cpu_holds_to_the_reference() {
    holds_to_the_reference(on_cpu());
}

#[test]
fn the_gpu_holds_to_the_reference() {
    holds_to_the_reference(on_gpu());
}
