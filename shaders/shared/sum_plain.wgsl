// Sums over a team of LANES neighbouring threads, through workgroup memory.
//
// Every thread contributes a term to each of the kernel's sums, TERMS in all. After one barrier, any thread may ask
// for a total.

var<workgroup> terms: array<vec4f, TERMS>;

fn contribute(sum: u32, thread: u32, term: vec4f) {
    terms[sum * THREADS + thread] = term;
}

fn total(sum: u32, team: u32) -> vec4f {
    var result = vec4f();
    for (var lane = 0u; lane < LANES; lane++) {
        result += terms[sum * THREADS + team * LANES + lane];
    }
    return result;
}
