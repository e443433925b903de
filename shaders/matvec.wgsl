// A matrix times a few tokens, at the speed at which the weights can be read.
//
// A team takes four lines, and its lanes take neighbouring strips of them, so that loads coalesce. Each strip is
// unpacked once for up to four tokens. More tokens go to neighbouring workgroups, which find the weights in the cache.

const THREADS = 64u;
// Tokens in a workgroup: 1 or 4.
override TOKENS: u32;
// There is a sum for each token's products, and one for their squares.
override TERMS = (TOKENS + 1u) * THREADS;

// The same strip of four lines.
struct Strips {
    a: mat4x4f,
    b: mat4x4f,
    c: mat4x4f,
    d: mat4x4f,
}

// A token's share so far.
struct Sums {
    products: vec4f,
    squares: f32,
}

fn dot_strip(a: mat4x4f, b: mat4x4f) -> f32 {
    return dot(a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3], vec4f(1.0));
}

fn accumulate(sums: Sums, lines: Strips, token: u32, strip: u32) -> Sums {
    let quad = strip * 4u;
    let at = input_start(token) + quad;
    let raw = mat4x4f(input[at], input[at + 1u], input[at + 2u], input[at + 3u]);
    let x = mat4x4f(weigh(raw[0], quad), weigh(raw[1], quad + 1u), weigh(raw[2], quad + 2u), weigh(raw[3], quad + 3u));
    let products = vec4f(dot_strip(lines.a, x), dot_strip(lines.b, x), dot_strip(lines.c, x), dot_strip(lines.d, x));
    return Sums(sums.products + products, sums.squares + dot_strip(raw, raw));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let lanes = projection.lanes;
    let team = thread / lanes;
    let lane = thread % lanes;
    let line = (group.y * (THREADS / lanes) + team) * 4u;
    let places = array(locate(line), locate(line + 1u), locate(line + 2u), locate(line + 3u));
    let token = group.x * TOKENS;
    let tokens = min(TOKENS, token_count() - token);

    // Indexed by constants only, which keeps it in registers.
    var sums: array<Sums, 4>;
    for (var strip = lane; strip < piece.strips; strip += lanes) {
        let lines = Strips(
            read_strip(places[0], strip),
            read_strip(places[1], strip),
            read_strip(places[2], strip),
            read_strip(places[3], strip),
        );
        sums[0] = accumulate(sums[0], lines, token, strip);
        if TOKENS > 1u {
            if tokens > 1u { sums[1] = accumulate(sums[1], lines, token + 1u, strip); }
            if tokens > 2u { sums[2] = accumulate(sums[2], lines, token + 2u, strip); }
            if tokens > 3u { sums[3] = accumulate(sums[3], lines, token + 3u, strip); }
        }
    }

    contribute(0u, thread, lanes, sums[0].products);
    if TOKENS > 1u {
        contribute(1u, thread, lanes, sums[1].products);
        contribute(2u, thread, lanes, sums[2].products);
        contribute(3u, thread, lanes, sums[3].products);
    }
    if NORMED {
        contribute(TOKENS, thread, lanes, vec4f(sums[0].squares, sums[1].squares, sums[2].squares, sums[3].squares));
    }
    workgroupBarrier();

    if lane < tokens {
        var squares = vec4f();
        if NORMED {
            squares = total(TOKENS, team, lanes);
        }
        finish(token + lane, line, total(lane, team, lanes), squares[lane]);
    }
}
