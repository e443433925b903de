//! The WebGPU backend and its kernels, against plain references. These tests need an adapter; a software one will do.

#[path = "../support/conformance.rs"]
mod conformance;
#[path = "../support/reference.rs"]
mod reference;

use incipit::backend::gpu::{Device, DeviceOptions, Gpu};
use incipit::model::{Description, Weights};
use pollster::block_on;

/// A device held to WebGPU's default limits.
const DEFAULTS: DeviceOptions = DeviceOptions {
    allow_software: true,
    forbid_subgroups: false,
    buffer_limit: Some(128 << 20),
    memory_budget: None,
    edit_shader: None,
};

fn open(options: DeviceOptions) -> Device {
    block_on(Device::open(options)).unwrap_or_else(|error| {
        panic!("{error} These tests need a GPU or lavapipe; `npm test` installs lavapipe and points them at it.")
    })
}

fn load_with(options: DeviceOptions, model: &Description, weights: &dyn Weights, slots: usize) -> Gpu {
    block_on(Gpu::load(open(options), model, weights, slots)).unwrap()
}

conformance_tests!(|model, weights, slots| Box::new(load_with(DEFAULTS, model, weights, slots)));
