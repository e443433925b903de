//! The short convolution and the delta rule, with what they keep from step to step.

use super::{Buffer, Dispatch, Plan, THREADS, stride};
use crate::backend::gpu::Device;
use crate::backend::gpu::dispatch::Binding::{Parameters, Read, Write};
use crate::backend::gpu::shaders::Kernel;
use crate::model::DeltaRule;

/// The columns of a head's matrix that one workgroup of `delta_rule.wgsl` takes.
const COLUMNS: usize = 32;

/// Keeps each row's input to the filter in its slot, and then filters and gates it.
pub fn convolution(
    device: &Device,
    plan: &Plan,
    (filter, taps): (&Buffer, usize),
    cache: &Buffer,
    projected: &Buffer,
    output: &Buffer,
) -> [Dispatch; 2] {
    let channels = plan.model.hidden_size;
    let bindings = [
        Parameters(&sizes(device, &[channels.div_ceil(2), taps])),
        Read(filter),
        Read(cache),
        Parameters(&sizes(device, &[channels, stride(3 * channels), stride(channels)])),
        Read(projected),
        Write(output),
    ];
    [
        cache_inputs(device, true, channels, projected, cache),
        Dispatch::new(device, "convolution", (Kernel::Convolution, vec![]), &bindings, move |extent| {
            [channels.div_ceil(THREADS), extent.rows, 1]
        }),
    ]
}

/// Keeps each projected row as a record, and then does the batch's scans. `decays` holds the rates and the biases.
pub fn delta_rule(
    device: &Device,
    rule: &DeltaRule,
    [filter, decays]: [&Buffer; 2],
    [states, records]: [&Buffer; 2],
    projected: &Buffer,
    output: &Buffer,
) -> [Dispatch; 2] {
    let DeltaRule { key_heads, value_heads, key_size, value_size, taps, .. } = *rule;
    let sharing = rule.sharing();
    let bindings = [
        Parameters(&sizes(device, &[rule.record_size() / 2, taps])),
        Read(filter),
        Read(records),
        Parameters(&sizes(
            device,
            &[key_heads, value_heads, key_size, value_size, sharing, stride(rule.output_size())],
        )),
        Read(decays),
        Write(states),
        Write(output),
    ];
    [
        cache_inputs(device, false, rule.record_size(), projected, records),
        Dispatch::new(device, "delta rule", (Kernel::DeltaRule, vec![]), &bindings, move |extent| {
            [value_size.div_ceil(COLUMNS), value_heads, extent.rows.min(1)]
        }),
    ]
}

fn cache_inputs(
    device: &Device,
    is_convolution: bool,
    channels: usize,
    projected: &Buffer,
    cache: &Buffer,
) -> Dispatch {
    let width = if is_convolution { 3 * channels } else { channels };
    let bindings = [Parameters(&sizes(device, &[channels, stride(width)])), Read(projected), Write(cache)];
    let kernel = (Kernel::CacheInputs, vec![("CONVOLUTION", is_convolution.into())]);
    Dispatch::new(device, "cache inputs", kernel, &bindings, move |extent| {
        [channels.div_ceil(2 * THREADS), extent.rows, 1]
    })
}

fn sizes(device: &Device, sizes: &[usize]) -> Buffer {
    Buffer::uniform(device, &sizes.iter().map(|&size| size as u32).collect::<Vec<_>>())
}
