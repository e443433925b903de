//! An open device.

use std::cell::Cell;

use futures_channel::oneshot;

use super::adapter::{self, DeviceOptions};
use super::faults::{Loss, Watch};
use super::pipeline::Pipelines;
use super::plan::Plan;
use super::variants::{Variant, Variants};
use super::{Counters, self_test};
use crate::Result;
use crate::model::{ModelConfig, Weights};

/// A WebGPU device, and the kernels that have been compiled for it. Dropping it destroys it.
pub struct Device {
    pub(super) raw: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) pipelines: Pipelines,
    pub(super) counters: Counters,
    pub(super) loss: Loss,
    name: String,
    is_software: bool,
    variants: Cell<Variants>,
}

impl Device {
    /// Opens a device on the fastest adapter.
    pub async fn open(options: DeviceOptions) -> Result<Self> {
        let (raw, queue, name, is_software) = adapter::connect(&options).await?;
        Ok(Self {
            loss: Loss::of(&raw),
            pipelines: Pipelines::new(&raw, options.edit_shader),
            counters: Counters::default(),
            variants: Cell::new(if is_software { Variants::SMALLEST } else { Variants::USUAL }),
            raw,
            queue,
            name,
            is_software,
        })
    }

    /// What the adapter calls itself.
    pub fn adapter_name(&self) -> String {
        self.name.clone()
    }

    /// What has been asked of the device. The handle stays current, and outlives it.
    pub fn counters(&self) -> Counters {
        self.counters.clone()
    }

    /// Whether kernels sum with subgroup operations.
    pub fn uses_subgroups(&self) -> bool {
        self.pipelines.subgroups
    }

    /// Whether the adapter runs on the CPU.
    pub fn is_software(&self) -> bool {
        self.is_software
    }

    /// Whether it has the features that a variant needs.
    pub fn offers(&self, variant: Variant) -> bool {
        !variant.needs_f16() || self.raw.features().contains(wgpu::Features::SHADER_F16)
    }

    /// The variants that a model gets if it is loaded now.
    pub fn variants(&self) -> Variants {
        self.variants.get()
    }

    /// Changes them, for models that are loaded later.
    pub fn set_variants(&self, variants: Variants) {
        self.variants.set(variants);
    }

    /// Refuses a model that the device's limits cannot hold, without reading a weight.
    pub fn check(&self, model: &ModelConfig, weights: &dyn Weights, slots: usize) -> Result<()> {
        Plan::new(model, weights, slots, self.buffer_limit()).map(drop)
    }

    /// Compiles and tries the kernels that a model needs. If they are wrong, the device goes on with plainer ones: first
    /// without subgroups, and then with the smallest variants too.
    pub async fn self_test(&mut self, model: &ModelConfig, weights: &dyn Weights) -> Result<()> {
        let mut outcome = self_test::run(self, model, weights).await;
        if outcome.is_err() && self.uses_subgroups() {
            self.pipelines.subgroups = false;
            outcome = self_test::run(self, model, weights).await;
        }
        if outcome.is_err() && self.variants() != Variants::SMALLEST {
            self.set_variants(Variants::SMALLEST);
            outcome = self_test::run(self, model, weights).await;
        }
        outcome
    }

    /// Loses the device, as a driver's reset would.
    pub fn destroy(&self) {
        self.raw.destroy();
    }

    /// The most bytes in one buffer.
    pub(super) fn buffer_limit(&self) -> u64 {
        self.raw.limits().max_storage_buffer_binding_size
    }

    /// Starts catching errors.
    pub(super) fn watch(&self) -> Watch {
        Watch::new(self)
    }

    /// Submits the queued writes and the commands. The future resolves once it is worth awaiting their callbacks.
    pub(super) fn submit(&self, commands: Option<wgpu::CommandBuffer>) -> impl Future<Output = ()> + use<> {
        self.counters.count(|counts| counts.submits += 1);
        let (device, submission_index) = (self.raw.clone(), self.queue.submit(commands));
        // Natively this blocks and runs the callbacks. On the web the event loop runs them, and it declines at once.
        async move { drop(device.poll(wgpu::PollType::Wait { submission_index, timeout: None })) }
    }

    /// Waits until the queued writes have happened, which frees their staging memory.
    pub(super) async fn flush(&self) {
        let submitted = self.submit(None);
        let (done, is_done) = oneshot::channel();
        self.queue.on_submitted_work_done(move || _ = done.send(()));
        submitted.await;
        _ = is_done.await;
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.destroy();
    }
}
