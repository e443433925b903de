// Starts the residual stream from the embeddings of those tokens that this piece holds. A thread takes one strip.

struct Embedding {
    scale: f32,
}

@group(1) @binding(2) var<uniform> embedding: Embedding;
@group(1) @binding(3) var<storage> device_tokens: array<u32>;
@group(1) @binding(4) var<storage, read_write> residual: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let strip = id.x;
    let row = batch.rows[id.y];
    var token = row.token;
    if row.device_token != NONE {
        token = device_tokens[row.device_token];
    }
    let part = piece.parts[0];
    if strip >= 2u * piece.groups || token < part.first_row || token >= part.first_row + part.rows {
        return;
    }

    let group = (token - part.first_row) * piece.groups + strip / 2u;
    var values = dequantize(read_strip(FORMAT_0, part.planes, group, strip % 2u)) * embedding.scale;
    for (var quad = 0u; quad < 4u; quad++) {
        let columns = strip * 16u + quad * 4u + vec4u(0u, 1u, 2u, 3u);
        let is_padding = columns >= vec4u(piece.columns);
        residual[(id.y * 2u * piece.groups + strip) * 4u + quad] = select(values[quad], vec4f(), is_padding);
    }
}
