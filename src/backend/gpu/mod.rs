//! The transformer as WGSL compute shaders, with its weights and cache resident on the GPU.
//!
//! Loading turns the description into a fixed list of dispatches. A step writes its batch into one buffer, which every
//! kernel sees, and replays the list in one pass.

mod adapter;
mod buffer;
mod caches;
mod compile;
mod counters;
mod device;
mod dispatch;
mod faults;
mod forward;
pub mod kernels;
#[cfg(not(target_arch = "wasm32"))]
mod measure;
mod memory;
mod miniature;
mod mixers;
mod pass;
mod pipeline;
mod plan;
mod results;
mod row_tiles;
mod runner;
mod scans;
mod self_test;
mod shaders;
mod stack;
mod step;
mod timer;
mod transformer;
mod trial;
mod tuning;
mod variants;

pub use adapter::DeviceOptions;
pub use counters::{Counters, Counts};
pub use device::Device;
use futures_util::future::LocalBoxFuture;
pub use memory::buffer_bytes;
pub use pipeline::PipelineSource;
use transformer::Transformer;
pub use trial::time_variants;
pub use tuning::{KernelChoice, Tuning, VariantTime};
pub use variants::{AttentionShape, BatchShape, MatmulShape, MatvecShape, Variant, Variants};

use super::{Backend, Batch, CachePart, Capacity, Pending, Run};
use crate::Result;
use crate::model::{ModelConfig, Weights};

/// A model on a WebGPU device. Dropping it destroys its buffers and the device.
pub struct Gpu {
    transformer: Transformer,
    device: Device,
}

/// A model on a device whose kernels need not have been compiled. It keeps the variants that the device had.
pub struct Upload(Transformer);

impl Upload {
    /// Claims all the memory that the model and a cache of `slots` tokens need, then streams the weights in.
    pub async fn new(device: &Device, model: &ModelConfig, weights: &dyn Weights, slots: usize) -> Result<Self> {
        Transformer::upload(device, model, weights, slots).await.map(Self)
    }
}

impl Gpu {
    /// Uploads a model and compiles its kernels.
    pub async fn load(device: Device, model: &ModelConfig, weights: &dyn Weights, slots: usize) -> Result<Self> {
        let upload = Upload::new(&device, model, weights, slots).await?;
        Self::new(device, upload).await
    }

    /// Compiles the kernels that an upload to this device still needs.
    pub async fn new(device: Device, Upload(transformer): Upload) -> Result<Self> {
        Ok(Self { transformer: transformer.compile(&device).await?, device })
    }

    /// The device that the model is on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The device's counters.
    pub fn counters(&self) -> Counters {
        self.device.counters()
    }
}

impl Backend for Gpu {
    fn capacity(&self) -> Capacity {
        self.transformer.plan.capacity()
    }

    fn submit(&mut self, batch: Batch) -> Pending {
        self.transformer.submit(&self.device, batch)
    }

    fn read_cache(&mut self, part: &CachePart) -> LocalBoxFuture<'static, Result<Vec<u8>>> {
        Box::pin(self.transformer.caches.read(&self.device, &self.transformer.runner, part))
    }

    fn write_cache(&mut self, part: &CachePart, bytes: &[u8]) -> Result<()> {
        self.transformer.caches.write(&self.device, part, bytes)
    }

    fn encode(&mut self, runs: Vec<Run>) -> LocalBoxFuture<'static, Result<Vec<f32>>> {
        self.transformer.encode(&self.device, runs)
    }
}
