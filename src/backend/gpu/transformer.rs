//! A loaded model, apart from its device.

use futures_util::future::ready;

use super::forward::Forward;
use super::kernels::{Dispatch, Plan, Results, Runner, Step};
use super::{Device, pipeline};
use crate::Result;
use crate::backend::{Batch, Pending};
use crate::model::{ModelConfig, Weights};

pub(super) struct Transformer {
    pub plan: Plan,
    pub dispatches: Vec<Dispatch>,
    pub runner: Runner,
    results: Results,
}

impl Transformer {
    pub async fn load(device: &Device, model: &ModelConfig, weights: &dyn Weights, slots: usize) -> Result<Self> {
        let plan = Plan::new(model, weights, slots, device.buffer_limit())?;
        let watch = device.watch();
        let (runner, results) = (Runner::new(device), Results::new(device, &plan));
        let forward = Forward::new(device, &plan, weights, &results);
        watch.end("set up the model").await?;
        pipeline::compile(device, forward.dispatches.iter().map(|dispatch| &dispatch.pipeline)).await?;
        Ok(Self { dispatches: forward.upload().await?, plan, runner, results })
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
}
