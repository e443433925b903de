//! How long passes take on a device.

use std::time::Duration;

use web_time::Instant;

use super::Device;
use super::kernels::{Buffer, Dispatch, Runner, Step};
use crate::Result;

/// About the shortest time that [`time`] measures to a few percent. Browsers round timestamps to 0.1 ms, and a wait for
/// the device takes milliseconds.
pub(super) fn shortest_span(device: &Device) -> Duration {
    Duration::from_millis(if has_timestamps(device) { 4 } else { 40 })
}

fn has_timestamps(device: &Device) -> bool {
    device.raw.features().contains(wgpu::Features::TIMESTAMP_QUERY)
}

/// The time of each pass: by the device's own clock, or if it has none, by waiting for each.
pub(super) async fn time(
    device: &Device,
    runner: &mut Runner,
    step: &Step,
    passes: &[&[Dispatch]],
) -> Result<Vec<Duration>> {
    if let Some(times) = by_timestamps(device, runner, step, passes).await? {
        return Ok(times);
    }
    let word = Buffer::storage(device, "word", 4);
    let mut times = Vec::new();
    for pass in passes {
        let start = Instant::now();
        runner.run(device, pass, step, &[(&word, 0..1)]).await?;
        times.push(start.elapsed());
    }
    Ok(times)
}

/// The time of each pass, all in one submission. Absent if the device has no timestamps.
pub(super) async fn by_timestamps(
    device: &Device,
    runner: &mut Runner,
    step: &Step,
    passes: &[&[Dispatch]],
) -> Result<Option<Vec<Duration>>> {
    if !has_timestamps(device) {
        return Ok(None);
    }
    let count = 2 * passes.len() as u32;
    let watch = device.watch();
    let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
    let query_set = &device.raw.create_query_set(&descriptor);
    let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
    let stamps = Buffer::new(device, "timestamps", 8 * u64::from(count), usage);
    let mut encoder = device.raw.create_command_encoder(&Default::default());
    runner.write(device, step);
    for (index, pass) in (0..).step_by(2).zip(passes) {
        let writes = wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(index),
            end_of_pass_write_index: Some(index + 1),
        };
        runner.record(device, &mut encoder, pass, step, Some(writes));
    }
    encoder.resolve_query_set(query_set, 0..count, stamps.raw(), 0);
    let words = runner.finish(device, encoder, &[(&stamps, 0..2 * count as usize)]);
    watch.end("time its kernels").await?;

    let ticks: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&words.await?);
    let tick = f64::from(device.queue.get_timestamp_period()) * 1e-9;
    let time = |[start, end]: [u64; 2]| Duration::from_secs_f64(end.saturating_sub(start) as f64 * tick);
    Ok(Some(ticks.into_iter().map(time).collect()))
}
