//! The CPU backend and its kernels, against plain references.

#[path = "../support/conformance.rs"]
mod conformance;
#[path = "../support/reference.rs"]
mod reference;

use std::rc::Rc;

use incipit::backend::Backend;
use incipit::backend::cpu::{Cpu, Pause};
use incipit::model::{Description, Weights};

fn no_pause() -> Pause {
    Rc::new(|| Box::pin(async {}))
}

fn load(model: &Description, weights: &dyn Weights, slots: usize) -> Box<dyn Backend> {
    Box::new(pollster::block_on(Cpu::load(model, weights, slots, no_pause())).unwrap())
}

conformance_tests!(load);
