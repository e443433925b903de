//! An open device.

use futures_channel::oneshot;

use super::adapter::{self, DeviceOptions};
use super::faults::{Loss, Watch};
use super::plan::Plan;
use super::shaders::Shaders;
use super::{Counters, self_test};
use crate::Result;
use crate::model::{ModelConfig, Weights};

/// A WebGPU device, and the kernels that have been compiled for it. Dropping it destroys it.
pub struct Device {
    pub(super) raw: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) shaders: Shaders,
    pub(super) counters: Counters,
    pub(super) loss: Loss,
    name: String,
}

impl Device {
    /// Opens a device on the fastest adapter.
    pub async fn open(options: DeviceOptions) -> Result<Self> {
        let (raw, queue, name) = adapter::connect(&options).await?;
        let shaders = Shaders::new(&raw, options.edit_shader);
        Ok(Self { loss: Loss::of(&raw), raw, queue, shaders, counters: Counters::default(), name })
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
        self.shaders.subgroups
    }

    /// Refuses a model that the device's limits cannot hold, without reading a weight.
    pub fn check(&self, model: &ModelConfig, weights: &dyn Weights, slots: usize) -> Result<()> {
        Plan::new(model, weights, slots, self.buffer_limit()).map(drop)
    }

    /// Tries the kernels that a model needs. If those with subgroups are wrong, the device goes on without them.
    pub async fn self_test(&mut self, model: &ModelConfig, weights: &dyn Weights) -> Result<()> {
        let outcome = self_test::run(self, model, weights).await;
        if outcome.is_ok() || !self.uses_subgroups() {
            return outcome;
        }
        self.shaders.subgroups = false;
        self_test::run(self, model, weights).await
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
