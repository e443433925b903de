//! Timings for the native benchmark.

use std::time::{Duration, Instant};

use super::dispatch::Binding;
use super::kernels::{Buffer, Dispatch, Step};
use super::shaders::Kernel;
use super::{Device, Gpu};
use crate::Result;
use crate::backend::Batch;

impl Gpu {
    /// The time of each dispatch of a batch, each in a pass of its own. Absent if the device has no timestamps.
    pub async fn profile(&mut self, batch: &Batch) -> Result<Option<Vec<(&'static str, Duration)>>> {
        let (device, transformer) = (&self.device, &mut self.transformer);
        if !device.raw.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Ok(None);
        }
        let step = Step::new(&transformer.plan, batch)?;
        let dispatches: Vec<_> = transformer.dispatches.iter().filter(|it| it.has_work(step.extent)).collect();
        let count = 2 * dispatches.len() as u32;

        let watch = device.watch();
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        let query_set = &device.raw.create_query_set(&descriptor);
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        let stamps = Buffer::new(device, "timestamps", 8 * u64::from(count), usage);
        let mut encoder = device.raw.create_command_encoder(&Default::default());
        transformer.runner.write(device, &step);
        for (index, &dispatch) in (0..).step_by(2).zip(&dispatches) {
            let writes = wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(index),
                end_of_pass_write_index: Some(index + 1),
            };
            transformer.runner.record(device, &mut encoder, std::slice::from_ref(dispatch), &step, Some(writes));
        }
        encoder.resolve_query_set(query_set, 0..count, stamps.raw(), 0);
        let words = transformer.runner.finish(device, encoder, &[(&stamps, 0..2 * count as usize)]);
        watch.end("time its kernels").await?;

        let ticks: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&words.await?);
        let tick = f64::from(device.queue.get_timestamp_period()) * 1e-9;
        let time = |[start, end]: [u64; 2]| Duration::from_secs_f64(end.saturating_sub(start) as f64 * tick);
        Ok(Some(dispatches.iter().map(|dispatch| dispatch.name).zip(ticks.into_iter().map(time)).collect()))
    }

    /// The time of a step whose dispatches, as many as given, each wait for the last and do next to nothing.
    pub async fn dispatch_floor(&mut self, dispatches: usize) -> Result<Duration> {
        const STEPS: u32 = 32;
        let (device, transformer) = (&self.device, &mut self.transformer);
        let counter = Buffer::storage(device, "counter", 4);
        let idle = |_| Dispatch::new(device, "idle", (Kernel::Idle, vec![]), &[Binding::Write(&counter)], |_| [1; 3]);
        let dispatches: Vec<_> = (0..dispatches).map(idle).collect();
        let step = Step::new(&transformer.plan, &Batch::default())?;
        let mut run = || transformer.runner.run(device, &dispatches, &step, &[(&counter, 0..1)]);

        run().await?;
        let start = Instant::now();
        for pending in (0..STEPS).map(|_| run()).collect::<Vec<_>>() {
            pending.await?;
        }
        Ok(start.elapsed() / STEPS)
    }
}

impl Device {
    /// The bytes a second that a copy between large buffers moves, counting both those read and those written.
    pub async fn copy_bandwidth(&self) -> Result<f64> {
        const COPIES: usize = 16;
        let bytes = self.buffer_limit().min(512 << 20);
        let watch = self.watch();
        let buffers = [(); 2].map(|()| Buffer::storage(self, "copied", bytes));
        watch.end("measure its bandwidth").await?;
        let copy = |copies| {
            let mut encoder = self.raw.create_command_encoder(&Default::default());
            for turn in 0..copies {
                encoder.copy_buffer_to_buffer(buffers[turn % 2].raw(), 0, buffers[1 - turn % 2].raw(), 0, bytes);
            }
            self.submit(Some(encoder.finish()))
        };

        copy(2).await;
        let start = Instant::now();
        copy(COPIES).await;
        Ok(2.0 * COPIES as f64 * bytes as f64 / start.elapsed().as_secs_f64())
    }
}
