// Norms and rotates the projected heads, a vec4 at a time.
//
// Sines and cosines come with the batch: a GPU's own are accurate only for small angles.

// Whether each head of the queries and keys is normed, with weights.
override HEAD_NORMS: bool;
// Whether each head of the values is normed, with none.
override VALUE_NORM: bool;

// Where each kind of head has its weights in `norms`.
const QUERY_NORM = 0u;
const KEY_NORM = VEC4S;

@group(1) @binding(2) var<storage, read_write> keys: array<vec2u>;
@group(1) @binding(3) var<storage, read_write> values: array<vec2u>;
@group(1) @binding(4) var<storage> norms: array<vec4f>;

// What happens to one vec4 of every head of a row: each number becomes itself × cosine + its partner × sine.
struct Rotation {
    vec4_index: u32,
    partners: vec4u,
    cosines: vec4f,
    sines: vec4f,
}

fn listed_floats(at: vec4u) -> vec4f {
    return vec4f(listed_float(at.x), listed_float(at.y), listed_float(at.z), listed_float(at.w));
}

fn rotation_of(row: Row, vec4_index: u32) -> Rotation {
    // A number in the front half of what rotates is paired with the one `frequencies` after it.
    let half_way = attention.frequencies;
    let indices = vec4_index * 4u + vec4u(0u, 1u, 2u, 3u);
    let is_front = indices < vec4u(half_way);
    let rotates = indices < vec4u(2u * half_way);
    let partners = select(indices, select(indices - half_way, indices + half_way, is_front), rotates);
    let angles = row.cos_sin + select(vec4u(), 2u * (attention.first_frequency + min(indices, partners)), rotates);
    let cosines = select(vec4f(1.0), listed_floats(angles), rotates);
    let sines = select(vec4f(), listed_floats(angles + 1u), rotates);
    return Rotation(vec4_index, partners, cosines, select(sines, -sines, is_front));
}

// A vec4 of the head that starts at `head` in `projected`, weighed and rotated. It has yet to be divided by its norm.
fn rotated(rotation: Rotation, head: u32, norm: u32) -> vec4f {
    let at = rotation.partners / 4u;
    let lane = rotation.partners % 4u;
    var own = projected[head + rotation.vec4_index];
    var others = vec4f(
        projected[head + at.x][lane.x],
        projected[head + at.y][lane.y],
        projected[head + at.z][lane.z],
        projected[head + at.w][lane.w],
    );
    if HEAD_NORMS {
        own *= norms[norm + rotation.vec4_index];
        others *= vec4f(
            norms[norm + at.x][lane.x],
            norms[norm + at.y][lane.y],
            norms[norm + at.z][lane.z],
            norms[norm + at.w][lane.w],
        );
    }
    return fma(others, rotation.sines, own * rotation.cosines);
}

fn squares_at(vec4_index: u32) -> f32 {
    return dot(projected[vec4_index], projected[vec4_index]);
}

// What multiplies each of four heads, whose squares have these sums.
fn norm_scales(squares: vec4f) -> vec4f {
    return inverseSqrt(squares / f32(4u * VEC4S) + attention.norm_epsilon);
}

fn to_halves(numbers: vec4f) -> vec2u {
    return vec2u(pack_halves(numbers.xy), pack_halves(numbers.zw));
}
