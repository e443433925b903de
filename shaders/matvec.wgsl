// A matrix times one token, at the speed at which the weights can be read.
//
// A team takes LINES lines, and its lanes take neighbouring groups of them, so that loads coalesce. The codes are
// multiplied as they are, and a strip's scale and offset are applied to the sum.
//
// Given: THREADS, and LINES, which is 4 or 8.

// There is a sum for each four lines, and one for the squares.
const TERMS = (LINES / 4u + 1u) * THREADS;

// A lane's share of its team's sums.
struct Share {
    first_four: vec4f,
    second_four: vec4f,
    squares: f32,
}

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

fn add_side(so_far: Share, lines: array<Lines, 2>, start: u32, group: u32, side: u32) -> Share {
    let quad = group * 8u + side * 4u;
    let raw = load_inputs(start + quad);
    let x = weigh(raw, load_norm(quad));
    let sums = (x[0] + x[1]) + (x[2] + x[3]);
    let sum_of_x = (sums.x + sums.y) + (sums.z + sums.w);

    var share = so_far;
    share.first_four = add_lines(share.first_four, read_lines(lines[0], group, side), x, sum_of_x);
    if LINES > 4u {
        share.second_four = add_lines(share.second_four, read_lines(lines[1], group, side), x, sum_of_x);
    }
    if NORMED {
        share.squares = add_strip_dot(share.squares, raw, raw);
    }
    return share;
}

fn walk(format: u32, line: u32, lane: u32) -> Share {
    let lines = array<Lines, 2>(lines_at(locate(line), format), lines_at(locate(line + 4u), format));
    let start = input_start(0u);
    var share: Share;
    for (var group = lane; group < piece.groups; group += projection.lanes) {
        share = add_side(add_side(share, lines, start, group, 0u), lines, start, group, 1u);
    }
    return share;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let lanes = projection.lanes;
    let team = thread / lanes;
    let lane = thread % lanes;
    let line = (workgroup.y * (THREADS / lanes) + team) * LINES;

    // Each format has a loop of its own, so that no branch comes between the loads of a turn.
    let part = locate(line).part;
    var share: Share;
    if !GATED && FORMAT_1 != FORMAT_0 && part == 1u {
        share = walk(FORMAT_1, line, lane);
    } else if !GATED && FORMAT_2 != FORMAT_0 && part == 2u {
        share = walk(FORMAT_2, line, lane);
    } else {
        share = walk(FORMAT_0, line, lane);
    }

    contribute(0u, thread, lanes, share.first_four);
    if LINES > 4u {
        contribute(1u, thread, lanes, share.second_four);
    }
    if NORMED {
        contribute(LINES / 4u, thread, lanes, vec4f(share.squares, 0.0, 0.0, 0.0));
    }
    workgroupBarrier();

    if lane < LINES / 4u {
        var squares = 0.0;
        if NORMED {
            squares = total(LINES / 4u, team, lanes).x;
        }
        finish(0u, locate(line + lane * 4u), total(lane, team, lanes), squares);
    }
}
