// A matrix times many tokens, in tiles.
//
// A workgroup takes 64 lines and 32 tokens, and walks along them 32 columns at a time. The threads first unpack those
// columns into workgroup memory together; then each multiplies its own four lines by its own four tokens.

const LINES = 64u;
const TOKENS = 32u;
const QUADS = 8u;
const THREADS = LINES / 4u * TOKENS / 4u;

// By quad of columns, then line % 4, then line / 4: neighbouring threads read neighbouring entries.
var<workgroup> line_tile: array<vec4f, QUADS * LINES>;
// By quad of columns, then token.
var<workgroup> token_tile: array<vec4f, QUADS * TOKENS>;
// Each token's squares, in the four shares of the threads that loaded it.
var<workgroup> square_shares: array<f32, THREADS>;

fn load_strip(first_line: u32, first_strip: u32, thread: u32) {
    let line = thread / 2u;
    let strip = read_strip(locate(first_line + line), first_strip + thread % 2u);
    let at = thread % 2u * 4u * LINES + line % 4u * (LINES / 4u) + line / 4u;
    line_tile[at] = strip[0];
    line_tile[at + LINES] = strip[1];
    line_tile[at + 2u * LINES] = strip[2];
    line_tile[at + 3u * LINES] = strip[3];
}

// Returns the sum of the squares of what it loaded.
fn load_quad(start: u32, first_strip: u32, token: u32, quad: u32) -> f32 {
    let column_quad = first_strip * 4u + quad;
    let values = input[start + column_quad];
    token_tile[quad * TOKENS + token] = weigh(values, column_quad);
    return dot(values, values);
}

// A column for each of four tokens, holding its products with four lines.
fn multiply(quad: u32, line: u32, token: u32) -> mat4x4f {
    let l = quad * LINES + line / 4u;
    let t = quad * TOKENS + token;
    let lines = mat4x4f(line_tile[l], line_tile[l + 16u], line_tile[l + 32u], line_tile[l + 48u]);
    return transpose(lines) * mat4x4f(token_tile[t], token_tile[t + 1u], token_tile[t + 2u], token_tile[t + 3u]);
}

fn finish_token(first_token: u32, token: u32, line: u32, products: vec4f) {
    if first_token + token < token_count() {
        let at = token * 4u;
        let squares = square_shares[at] + square_shares[at + 1u] + square_shares[at + 2u] + square_shares[at + 3u];
        finish(first_token + token, line, products, squares);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first_token = group.x * TOKENS;
    let first_line = group.y * LINES;
    let line = thread % (LINES / 4u) * 4u;
    let token = thread / (LINES / 4u) * 4u;
    let loaded_token = thread / 4u;
    let start = input_start(min(first_token + loaded_token, token_count() - 1u));
    let has_tokens = first_token + token < token_count();

    var products = mat4x4f();
    var squares = 0.0;
    for (var strip = 0u; strip < piece.strips; strip += 2u) {
        workgroupBarrier();
        load_strip(first_line, strip, thread);
        squares += load_quad(start, strip, loaded_token, thread % 4u);
        squares += load_quad(start, strip, loaded_token, thread % 4u + 4u);
        square_shares[thread] = squares;
        workgroupBarrier();
        if has_tokens {
            for (var quad = 0u; quad < QUADS; quad++) {
                products += multiply(quad, line, token);
            }
        }
    }

    finish_token(first_token, token, first_line + line, products[0]);
    finish_token(first_token, token + 1u, first_line + line, products[1]);
    finish_token(first_token, token + 2u, first_line + line, products[2]);
    finish_token(first_token, token + 3u, first_line + line, products[3]);
}
