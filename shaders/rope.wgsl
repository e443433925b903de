// Makes queries, keys and values ready for attention: adds their biases, norms and rotates the heads, and writes keys
// and values to the cache. A thread takes four neighbouring numbers.
//
// Sines and cosines come with the batch: a GPU's own are accurate only for small angles.

override BIASED: bool;
override HEAD_NORMS: bool;

const LARGEST_HALF = 65504.0;

struct Rope {
    query_size: u32,
    kv_size: u32,
    head_size: u32,
    // The length of a row of `projected`.
    stride: u32,
    // Where this layer's rope starts among a row's turns.
    first_frequency: u32,
    frequencies: u32,
    norm_epsilon: f32,
}

@group(1) @binding(0) var<uniform> rope: Rope;
// A row holds queries, then keys, then values. So do the biases.
@group(1) @binding(1) var<storage> projected: array<f32>;
@group(1) @binding(2) var<storage> biases: array<f32>;
// The weights for query heads, then those for key heads.
@group(1) @binding(3) var<storage> norms: array<f32>;
@group(1) @binding(4) var<storage, read_write> queries: array<vec4f>;
@group(1) @binding(5) var<storage, read_write> keys: array<vec2u>;
@group(1) @binding(6) var<storage, read_write> values: array<vec2u>;

// A head of queries or keys.
struct Head {
    row: u32,
    first_column: u32,
}

fn biased(row: u32, column: u32) -> f32 {
    var value = projected[row * rope.stride + column];
    if BIASED {
        value += biases[column];
    }
    return value;
}

fn biased_quad(row: u32, column: u32) -> vec4f {
    return vec4f(biased(row, column), biased(row, column + 1u), biased(row, column + 2u), biased(row, column + 3u));
}

fn weighed(head: Head, index: u32) -> f32 {
    var value = biased(head.row, head.first_column + index);
    if HEAD_NORMS {
        value *= norms[select(0u, rope.head_size, head.first_column >= rope.query_size) + index];
    }
    return value;
}

fn rotated(head: Head, index: u32) -> f32 {
    if index >= 2u * rope.frequencies {
        return weighed(head, index);
    }
    let turn = batch.rows[head.row].cos_sin + 2u * (rope.first_frequency + index % rope.frequencies);
    let cosine = listed_float(turn);
    let sine = listed_float(turn + 1u);
    if index < rope.frequencies {
        return weighed(head, index) * cosine - weighed(head, index + rope.frequencies) * sine;
    }
    return weighed(head, index) * cosine + weighed(head, index - rope.frequencies) * sine;
}

fn rotated_quad(head: Head, index: u32) -> vec4f {
    return vec4f(rotated(head, index), rotated(head, index + 1u), rotated(head, index + 2u), rotated(head, index + 3u));
}

fn norm_scale(head: Head) -> f32 {
    if !HEAD_NORMS {
        return 1.0;
    }
    var squares = 0.0;
    for (var index = 0u; index < rope.head_size; index++) {
        let value = biased(head.row, head.first_column + index);
        squares += value * value;
    }
    return inverseSqrt(squares / f32(rope.head_size) + rope.norm_epsilon);
}

// Clamping may turn NaN into a number, which would hide broken weights.
fn to_halves(quad: vec4f) -> vec2u {
    let is_nan = (bitcast<vec4u>(quad) & vec4u(0x7fffffffu)) > vec4u(0x7f800000u);
    let held = select(clamp(quad, vec4f(-LARGEST_HALF), vec4f(LARGEST_HALF)), quad, is_nan);
    return vec2u(pack2x16float(held.xy), pack2x16float(held.zw));
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.y;
    let column = id.x * 4u;
    let first_value = rope.query_size + rope.kv_size;
    let slot = batch.lists[batch.rows[row].slots + batch.rows[row].position];

    if column < first_value {
        let index = column % rope.head_size;
        let head = Head(row, column - index);
        let quad = rotated_quad(head, index) * norm_scale(head);
        if column < rope.query_size {
            queries[(row * rope.query_size + column) / 4u] = quad * batch.rows[row].query_factor;
        } else {
            keys[(slot * rope.kv_size + column - rope.query_size) / 4u] = to_halves(quad);
        }
    } else if column < first_value + rope.kv_size {
        values[(slot * rope.kv_size + column - first_value) / 4u] = to_halves(biased_quad(row, column));
    }
}
