// The causal filter that the short convolution and the delta rule share, and the cache of its inputs.

// Whether the inputs are a short convolution's, which go in a row's slot, rather than the delta rule's, in its record.
override CONVOLUTION: bool;

struct Filter {
    // The half floats in an entry of `cache`, which is filled up to whole words.
    channels: u32,
    taps: u32,
    // The length of a row of `projected`.
    projected_stride: u32,
}

@group(1) @binding(0) var<uniform> causal: Filter;
// The taps of one channel after another.
@group(1) @binding(1) var<storage> taps: array<f32>;
@group(1) @binding(2) var<storage, read_write> cache: array<u32>;
@group(1) @binding(3) var<storage> projected: array<f32>;

fn pairs() -> u32 {
    return (causal.channels + 1u) / 2u;
}

fn input_of(row: u32, channel: u32) -> f32 {
    let at = row * causal.projected_stride + min(channel, causal.channels - 1u);
    var value = projected[at];
    if CONVOLUTION {
        value *= projected[at + 2u * causal.channels];
    }
    return value;
}

// Keeps a row's inputs to two neighbouring channels.
fn cache_pair(row_index: u32, pair: u32) {
    let row = batch_row(row_index);
    var entry = row.record;
    if CONVOLUTION {
        entry = batch.lists[row.window_slots + row.position];
    }
    let inputs = vec2f(input_of(row_index, 2u * pair), input_of(row_index, 2u * pair + 1u));
    cache[entry * pairs() + pair] = pack_halves(inputs);
}

fn cached(entry: u32, channel: u32) -> f32 {
    return unpack2x16float(cache[entry * pairs() + channel / 2u])[channel % 2u];
}

// Filters a channel at a position of `entries`, which is a list. Before the list's start there are zeros.
fn filtered(entries: u32, position: u32, channel: u32) -> f32 {
    var sum = 0.0;
    for (var back = 0u; back < min(causal.taps, position + 1u); back++) {
        sum += taps[(channel + 1u) * causal.taps - 1u - back] * cached(batch.lists[entries + position - back], channel);
    }
    return sum;
}
