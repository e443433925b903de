//! An open device.

use std::cell::Cell;

use futures_channel::oneshot;

use super::Counters;
use super::adapter::{self, DeviceOptions};
use super::faults::{Loss, Watch};
use super::pipeline::Pipelines;
use super::variants::{Variant, Variants};
use crate::Result;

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
        let counters = Counters::default();
        Ok(Self {
            loss: Loss::of(&raw),
            pipelines: Pipelines::new(&raw, counters.clone(), options.edit_shader),
            counters,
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
        Watch::new(&self.raw, self.loss.clone(), self.counters())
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
