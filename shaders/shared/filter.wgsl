// The causal filter that the short convolution and the delta rule share.

struct Filter {
    // Pairs of half floats in an entry of `cache`.
    pairs: u32,
    taps: u32,
}

@group(1) @binding(0) var<uniform> causal: Filter;
// The taps of one channel after another.
@group(1) @binding(1) var<storage> taps: array<f32>;
@group(1) @binding(2) var<storage> cache: array<u32>;

fn cached(entry: u32, channel: u32) -> f32 {
    return unpack2x16float(cache[entry * causal.pairs + channel / 2u])[channel % 2u];
}

// Filters a channel at a position of `entries`, which is a list. Before the list's start there are zeros.
fn filtered(entries: u32, position: u32, channel: u32) -> f32 {
    var sum = 0.0;
    for (var back = 0u; back < min(causal.taps, position + 1u); back++) {
        sum += taps[(channel + 1u) * causal.taps - 1u - back] * cached(batch.lists[entries + position - back], channel);
    }
    return sum;
}
