// What both matrix products do before and after they multiply: the norm, the gate and the residual sum.
//
// A product runs over lines, which are the rows of all parts. Those of gate and up alternate, so that one thread ends
// up with both; those of queries, keys and values follow one another.

// 1, or 2 for gate and up, or 3 for queries, keys and values.
override PARTS: u32;
// Whether the input is normed. A norm's divisor is the same for a whole row, so it is applied to the products.
override NORMED: bool;
// Whether the gate is GELU rather than SiLU.
override GELU: bool;
// Whether products are added to the output.
override ADDS: bool;
// Whether only the rows that need logits are multiplied.
override QUERIED: bool;

struct Projection {
    output_stride: u32,
    // Threads in a team of `matvec.wgsl`.
    lanes: u32,
    norm_epsilon: f32,
}

@group(1) @binding(2) var<uniform> projection: Projection;
// Rows are padded with zeros to whole strips, as are the norm's weights.
@group(1) @binding(3) var<storage> input: array<vec4f>;
@group(1) @binding(4) var<storage> norm: array<vec4f>;
@group(1) @binding(5) var<storage, read_write> output: array<f32>;

fn token_count() -> u32 {
    return select(batch.row_count, batch.output_count, QUERIED);
}

// Where a token's row starts in `input`.
fn input_start(token: u32) -> u32 {
    var row = token;
    if QUERIED {
        row = batch.outputs[token].row;
    }
    return row * piece.strips * 4u;
}

fn weigh(values: vec4f, quad: u32) -> vec4f {
    if NORMED {
        return values * norm[quad];
    }
    return values;
}

// A line past the end has a row past the end, which is safe to read and is never stored.
fn locate(line: u32) -> Place {
    if PARTS == 2u {
        return Place(line % 2u, line / 2u);
    }
    let keys = piece.parts[0].rows;
    let values = keys + piece.parts[1].rows;
    if PARTS == 1u || line < keys {
        return Place(0u, line);
    }
    if line < values {
        return Place(1u, line - keys);
    }
    return Place(2u, line - values);
}

// Stores a token's products with four lines. `squares` is the sum of the squares of its input.
fn finish(token: u32, line: u32, products: vec4f, squares: f32) {
    var values = products;
    if NORMED {
        values *= inverseSqrt(squares / f32(piece.columns) + projection.norm_epsilon);
    }
    if PARTS == 2u {
        store(token, line, activate(values.x) * values.y);
        store(token, line + 2u, activate(values.z) * values.w);
    } else {
        store(token, line, values.x);
        store(token, line + 1u, values.y);
        store(token, line + 2u, values.z);
        store(token, line + 3u, values.w);
    }
}

fn store(token: u32, line: u32, value: f32) {
    let place = locate(line);
    let part = piece.parts[place.part];
    if place.row >= part.rows {
        return;
    }
    var row = token;
    if QUERIED {
        row = batch.outputs[token].place;
    }
    let at = row * projection.output_stride + part.first_row + place.row;
    if ADDS {
        output[at] += value;
    } else {
        output[at] = value;
    }
}

// Both gates are x times a sigmoid, since (1 + tanh u) / 2 is the sigmoid of 2u. Some GPUs' tanh overflows to NaN.
fn activate(x: f32) -> f32 {
    var slope = clamp(x, -80.0, 80.0);
    if GELU {
        slope = max(1.5957691 * (slope + 0.044715 * slope * slope * slope), -80.0);
    }
    return x / (1.0 + exp(-slope));
}
