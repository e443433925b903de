// A matrix times one token, at the speed at which the weights can be read.
//
// A team takes LINES lines, and its lanes take neighbouring groups of them, so that loads coalesce. The codes are
// multiplied as they are, and a strip's scale and offset are applied to the sum.
//
// Given: THREADS, and LINES, which is 4 or 8.

// There is a sum for each four lines, and one for the squares.
const TERMS = (LINES / 4u + 1u) * THREADS;

// A lane's share of its team's sums: the products with each four lines, and the squares.
var<private> products: array<vec4f, LINES / 4u>;
var<private> squares: f32;

fn add_strip(so_far: f32, strip: Strip, x: mat4x4f, sum_of_x: f32) -> f32 {
    return fma(strip.scale, add_strip_dot(0.0, strip.codes, x), fma(strip.offset, sum_of_x, so_far));
}

fn add_lines(so_far: vec4f, strips: array<Strip, 4>, x: mat4x4f, sum_of_x: f32) -> vec4f {
    return vec4f(
        add_strip(so_far.x, strips[0], x, sum_of_x),
        add_strip(so_far.y, strips[1], x, sum_of_x),
        add_strip(so_far.z, strips[2], x, sum_of_x),
        add_strip(so_far.w, strips[3], x, sum_of_x),
    );
}

fn add_side(first: Lines, group: u32, side: u32) {
    let quad = group * 8u + side * 4u;
    let raw = load_inputs(input_start(0u) + quad);
    let x = weigh(raw, load_norm(quad));
    let sums = (x[0] + x[1]) + (x[2] + x[3]);
    let sum_of_x = (sums.x + sums.y) + (sums.z + sums.w);
    for (var four = 0u; four < LINES / 4u; four++) {
        // The next four lines lie four rows further on, or two rows each of gate and up.
        let strips = read_lines(first, group + four * select(4u, 2u, GATED) * piece.groups, side);
        products[four] = add_lines(products[four], strips, x, sum_of_x);
    }
    if NORMED {
        squares = add_strip_dot(squares, raw, raw);
    }
}

fn walk(format: u32, line: u32, lane: u32) {
    let first = lines_at(locate(line), format);
    for (var group = lane; group < piece.groups; group += projection.lanes) {
        add_side(first, group, 0u);
        add_side(first, group, 1u);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let lanes = projection.lanes;
    let team = thread / lanes;
    let lane = thread % lanes;
    let line = (workgroup.y * (THREADS / lanes) + team) * LINES;
    walk_part(line, lane);

    for (var four = 0u; four < LINES / 4u; four++) {
        contribute(four, thread, lanes, products[four]);
    }
    if NORMED {
        contribute(LINES / 4u, thread, lanes, vec4f(squares, 0.0, 0.0, 0.0));
    }
    workgroupBarrier();

    if lane < LINES / 4u {
        if NORMED {
            squares = total(LINES / 4u, team, lanes).x;
        }
        finish(0u, locate(line + lane * 4u), total(lane, team, lanes), squares);
    }
}
