// Attention with an online softmax. A workgroup takes one row, one split of its context, and up to four query heads
// that share their keys and values. The heads lie side by side in each vector below.
//
// The split goes by in tiles. First each thread scores one position. Then the threads regroup into teams that take
// turns at the positions, each thread summing one quad of the values. The teams meet only at the end.

const THREADS = 64u;

@group(1) @binding(3) var<storage> queries: array<vec4f>;
@group(1) @binding(4) var<storage> keys: array<vec2u>;
@group(1) @binding(5) var<storage> values: array<vec2u>;

// A softmax under way. A position's weight is exp(score - top).
struct Softmax {
    top: vec4f,
    weight: vec4f,
    // A column for each head.
    sums: mat4x4f,
}

var<workgroup> scores: array<vec4f, THREADS>;
// Where each position's head starts in the cache.
var<workgroup> entries: array<u32, THREADS>;
var<workgroup> shares: array<Softmax, THREADS>;

fn from_halves(words: vec2u) -> vec4f {
    return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn score(first_query: u32, entry: u32) -> vec4f {
    let quads = attention.quads;
    var products = vec4f();
    for (var quad = 0u; quad < quads; quad++) {
        let at = first_query + quad;
        let heads = mat4x4f(queries[at], queries[at + quads], queries[at + 2u * quads], queries[at + 3u * quads]);
        products += from_halves(keys[entry + quad]) * heads;
    }
    return products * attention.scale;
}

// The same softmax, measured from a higher top.
fn raise(softmax: Softmax, top: vec4f) -> Softmax {
    let by = exp(softmax.top - top);
    let sums = softmax.sums;
    return Softmax(top, softmax.weight * by, mat4x4f(sums[0] * by.x, sums[1] * by.y, sums[2] * by.z, sums[3] * by.w));
}

fn add_tile(before: Softmax, positions: u32, team: u32, quad: u32) -> Softmax {
    let teams = THREADS / attention.quads;
    var top = before.top;
    for (var position = team; position < positions; position += teams) {
        top = max(top, scores[position]);
    }
    var softmax = raise(before, top);
    for (var position = team; position < positions; position += teams) {
        let weight = exp(scores[position] - top);
        let value = from_halves(values[entries[position] + quad]);
        softmax.weight += weight;
        softmax.sums += mat4x4f(value * weight.x, value * weight.y, value * weight.z, value * weight.w);
    }
    return softmax;
}

fn merge(one: Softmax, other: Softmax) -> Softmax {
    let top = max(one.top, other.top);
    let a = raise(one, top);
    let b = raise(other, top);
    return Softmax(top, a.weight + b.weight, a.sums + b.sums);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let sharing = attention.heads / attention.kv_heads;
    let bundles = (sharing + 3u) / 4u;
    let kv_head = group.y / bundles;
    let first_head = kv_head * sharing + group.y % bundles * 4u;
    let heads = min(4u, (kv_head + 1u) * sharing - first_head);

    let row = batch.rows[group.z];
    let seen = min(row.position + 1u, attention.window);
    let span_length = (seen + batch.splits - 1u) / batch.splits;
    let start = row.position + 1u - seen + group.x * span_length;
    let end = min(start + span_length, row.position + 1u);

    let quads = attention.quads;
    let teams = THREADS / quads;
    let team = thread / quads;
    let quad = thread % quads;
    var softmax = Softmax(vec4f(LOWEST), vec4f(), mat4x4f());
    for (var tile = start; tile < end; tile += THREADS) {
        let positions = min(THREADS, end - tile);
        if thread < positions {
            let entry = (batch.lists[row.slots + tile + thread] * attention.kv_heads + kv_head) * quads;
            entries[thread] = entry;
            scores[thread] = score((group.z * attention.heads + first_head) * quads, entry);
        }
        workgroupBarrier();
        if team < teams {
            softmax = add_tile(softmax, positions, team, quad);
            shares[thread] = softmax;
        }
        workgroupBarrier();
    }
    if team > 0u {
        return;
    }

    // An empty split has left no shares.
    for (var other = 1u; other < teams && start < end; other++) {
        softmax = merge(softmax, shares[other * quads + quad]);
    }
    // A copy, since indexing by a variable could move the running sums out of registers.
    var whole = softmax;
    for (var head = 0u; head < heads; head++) {
        if batch.splits == 1u {
            let at = group.z * attention.output_stride + (first_head + head) * quads;
            output[at + quad] = whole.sums[head] / whole.weight[head];
        } else {
            let at = split_start(group.z, group.x, first_head + head);
            splits[at + quad] = whole.sums[head];
            if quad == 0u {
                splits[at + quads] = vec4f(whole.top[head], whole.weight[head], 0.0, 0.0);
            }
        }
    }
}
