//! A loaded model, apart from its device.

use futures_util::future::{LocalBoxFuture, ready};

use super::Device;
use super::caches::Caches;
use super::compile::compile;
use super::forward::forward;
use super::kernels::{Buffer, Dispatch, Plan, Results, Runner, Step, stride};
use super::pass::Pass;
use crate::Result;
use crate::backend::{Batch, Pending, Run};
use crate::model::{ModelConfig, Weights};

pub(super) struct Transformer {
    pub plan: Plan,
    pub dispatches: Vec<Dispatch>,
    pub runner: Runner,
    pub caches: Caches,
    results: Results,
    residual: Buffer,
}

impl Transformer {
    pub async fn load(device: &Device, model: &ModelConfig, weights: &dyn Weights, slots: usize) -> Result<Self> {
        Self::upload(device, model, weights, slots).await?.compile(device).await
    }

    /// All of loading but the compiling.
    pub async fn upload(device: &Device, model: &ModelConfig, weights: &dyn Weights, slots: usize) -> Result<Self> {
        let plan = Plan::new(model, weights, slots, device.buffer_limit())?;
        let watch = device.watch();
        let (runner, results) = (Runner::new(device), Results::new(device, &plan));
        let mut pass = Pass::new(device, &plan, weights);
        let residual = forward(&mut pass, &results);
        watch.end("set up the model").await?;
        let caches = std::mem::take(&mut pass.caches);
        Ok(Self { dispatches: pass.upload().await?, caches, plan, runner, results, residual })
    }

    pub async fn compile(self, device: &Device) -> Result<Self> {
        compile(device, self.dispatches.iter().map(|dispatch| &dispatch.pipeline)).await?;
        Ok(self)
    }

    pub fn submit(&mut self, device: &Device, batch: Batch) -> Pending {
        let step = match device.loss.check().and_then(|()| Step::new(&self.plan, &batch)) {
            Ok(step) => step,
            Err(error) => return Box::pin(ready(Err(error))),
        };
        let (reads, decode) = self.results.request(&step, batch.queries);
        let words = self.runner.run(device, &self.dispatches, &step, &reads);
        Box::pin(async move { decode(&words.await?) })
    }

    pub fn encode(&mut self, device: &Device, runs: Vec<Run>) -> LocalBoxFuture<'static, Result<Vec<f32>>> {
        let step = match device.loss.check().and_then(|()| Step::new(&self.plan, &Batch { runs, queries: Vec::new() }))
        {
            Ok(step) if step.extent.rows > 0 => step,
            outcome => return Box::pin(ready(outcome.map(|_| Vec::new()))),
        };
        let width = self.plan.model.hidden_size;
        let reads = [(&self.residual, 0..step.extent.rows * stride(width))];
        let words = self.runner.run(device, &self.dispatches, &step, &reads);
        Box::pin(async move {
            Ok(words.await?.chunks(stride(width)).flat_map(|row| &row[..width]).copied().map(f32::from_bits).collect())
        })
    }
}
