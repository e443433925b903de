// Every weight layout of `model/layout.rs`, read a strip at a time. A strip is 16 neighbouring weights: half a group.

// A format's bytes are, from the lowest: low bits, high bits, the zero code, and one of these kinds.
const F32 = 0u;
const F16 = 1u;
const BF16 = 2u;
const SCALE = 3u;
const SCALE_OFFSET = 4u;
const GROUP_SUBSCALES = 5u;
const HALF_SUBSCALES = 6u;
const HALF_NIBBLES = 7u;

// The formats of the matrices in the binding. They are constants, so only their branches are compiled.
override FORMAT_0: u32;
override FORMAT_1: u32;
override FORMAT_2: u32;

// Where each plane starts in `weights`.
struct Planes {
    codes: u32,
    high: u32,
    scales: u32,
    subscales: u32,
}

// Some rows of one matrix.
struct Part {
    planes: Planes,
    // The first one's index among the rows of all the stack's matrices.
    @size(8) first_row: u32,
    @size(8) rows: u32,
}

struct Piece {
    parts: array<Part, 3>,
    columns: u32,
    // Strips in a row, padding included.
    strips: u32,
}

@group(1) @binding(0) var<uniform> piece: Piece;
@group(1) @binding(1) var<storage> weights: array<vec4u>;

// A row of a part.
struct Place {
    part: u32,
    row: u32,
}

// Four weights in each column of the result.
fn read_strip(place: Place, strip: u32) -> mat4x4f {
    let planes = piece.parts[place.part].planes;
    let index = place.row * piece.strips + strip;
    if FORMAT_1 != FORMAT_0 && place.part == 1u {
        return unpack_strip(FORMAT_1, planes, index);
    }
    if FORMAT_2 != FORMAT_0 && place.part == 2u {
        return unpack_strip(FORMAT_2, planes, index);
    }
    return unpack_strip(FORMAT_0, planes, index);
}

fn unpack_strip(format: u32, planes: Planes, strip: u32) -> mat4x4f {
    let kind = format >> 24u;
    if kind == F32 {
        let at = planes.codes + strip * 4u;
        return mat4x4f(
            bitcast<vec4f>(weights[at]),
            bitcast<vec4f>(weights[at + 1u]),
            bitcast<vec4f>(weights[at + 2u]),
            bitcast<vec4f>(weights[at + 3u]),
        );
    }
    if kind == F16 || kind == BF16 {
        let front = weights[planes.codes + strip * 2u];
        let back = weights[planes.codes + strip * 2u + 1u];
        return mat4x4f(widen(kind, front.xy), widen(kind, front.zw), widen(kind, back.xy), widen(kind, back.zw));
    }

    let low_bits = format & 255u;
    let high_bits = (format >> 8u) & 255u;
    var codes = read_codes(planes.codes, low_bits, strip);
    if high_bits != 0u {
        codes |= read_codes(planes.high, high_bits, strip) << vec4u(low_bits);
    }
    let scaling = read_scaling(kind, planes, strip);
    let scale = scaling.x;
    let offset = scaling.y - scale * f32((format >> 16u) & 255u);
    return mat4x4f(
        bytes_of(codes.x) * scale + offset,
        bytes_of(codes.y) * scale + offset,
        bytes_of(codes.z) * scale + offset,
        bytes_of(codes.w) * scale + offset,
    );
}

// A strip's codes, one in each byte.
fn read_codes(plane: u32, bits: u32, strip: u32) -> vec4u {
    let group = strip / 2u;
    let shift = strip % 2u * 4u;
    if bits == 8u {
        return weights[plane + strip];
    }
    if bits == 4u {
        return (weights[plane + group] >> vec4u(shift)) & vec4u(0x0f0f0f0fu);
    }
    if bits == 2u {
        let words = vec2u(read_word(plane, group * 2u), read_word(plane, group * 2u + 1u));
        return (words.xyxy >> (vec4u(0u, 0u, 2u, 2u) + shift)) & vec4u(0x03030303u);
    }
    return (vec4u(read_word(plane, group)) >> (vec4u(0u, 1u, 2u, 3u) + shift)) & vec4u(0x01010101u);
}

// A strip's scale and offset.
fn read_scaling(kind: u32, planes: Planes, strip: u32) -> vec2f {
    let group = strip / 2u;
    let block = group / 8u;
    if kind == SCALE {
        return vec2f(read_half(planes.scales, group), 0.0);
    }
    if kind == SCALE_OFFSET {
        return unpack2x16float(read_word(planes.scales, group));
    }

    let both = read_word(planes.subscales, group / 2u) >> (group % 2u * 16u);
    let own = (both >> (strip % 2u * 8u)) & 255u;
    if kind == HALF_SUBSCALES {
        return vec2f(read_half(planes.scales, block) * f32(bitcast<i32>(own << 24u) >> 24u), 0.0);
    }
    let factors = unpack2x16float(read_word(planes.scales, block)) * vec2f(1.0, -1.0);
    if kind == HALF_NIBBLES {
        return factors * vec2f(vec2u(own & 15u, own >> 4u));
    }
    return factors * bytes_of(both).xy;
}

fn read_word(plane: u32, index: u32) -> u32 {
    return weights[plane + index / 4u][index % 4u];
}

fn read_half(plane: u32, index: u32) -> f32 {
    return unpack2x16float(read_word(plane, index / 2u) >> (index % 2u * 16u)).x;
}

fn bytes_of(word: u32) -> vec4f {
    return vec4f((vec4u(word) >> vec4u(0u, 8u, 16u, 24u)) & vec4u(255u));
}

// Four 16-bit floats.
fn widen(kind: u32, words: vec2u) -> vec4f {
    if kind == F16 {
        return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
    }
    return bitcast<vec4f>((words.xxyy << vec4u(16u, 0u, 16u, 0u)) & vec4u(0xffff0000u));
}
