// Answers a query from its partials. A workgroup takes one query.
//
// The k-th best of any tokens is a bar that the k best of all must reach. The threads' own best tokens set a first
// bar, which few others reach, and only the cells whose best does are read again. Should too many reach it, those that
// fitted in the pool set a higher one.

const THREADS = 256u;
const POOL = 512u;
const MAX_TOP = 128u;

// For each query: broken, top logit, total and mass; token, score and logit of each candidate; the listed logits.
@group(1) @binding(3) var<storage, read_write> answers: array<u32>;
@group(1) @binding(4) var<storage, read_write> device_tokens: array<u32>;

var<workgroup> shares: array<PartialTopK, THREADS>;
var<workgroup> broken: u32;
var<workgroup> pool: array<Candidate, POOL>;
var<workgroup> arrivals: atomic<u32>;
var<workgroup> arrived: u32;
var<workgroup> ranking: array<Candidate, MAX_TOP>;

// Sixteen shares, less those of threads that had no cell.
fn merge_sixteen(query: Query, first: u32, stride: u32) -> PartialTopK {
    var partial = NO_TOKENS;
    for (var index = first; index < min(16u * stride, vocabulary.cells); index += stride) {
        partial = merge(query, partial, shares[index]);
    }
    return partial;
}

// Puts the best of the pool in order, by counting those that beat each.
fn rank_pool(query: Query, size: u32, thread: u32) {
    for (var index = thread; index < size; index += THREADS) {
        let candidate = pool[index];
        var rank = select(0u, query.count, candidate.token == NONE);
        for (var other = 0u; other < size && rank < query.count; other++) {
            rank += u32(beats(pool[other], candidate));
        }
        if rank < query.count {
            ranking[rank] = candidate;
        }
    }
    workgroupBarrier();
}

fn reaches(candidate: Candidate, bar: Candidate) -> bool {
    return candidate.token != NONE && !beats(bar, candidate);
}

// The thread's next cell that reaches the bar. Searching apart from reading lets threads read at the same time.
fn next_cell(query_index: u32, first: u32, bar: Candidate) -> u32 {
    var cell = first;
    while cell < vocabulary.cells && !reaches(partials[query_index * vocabulary.cells + cell].best, bar) {
        cell += THREADS;
    }
    return cell;
}

// Fills the pool with the tokens that reach the bar. Returns how many do.
fn fill_pool(query_index: u32, thread: u32) -> u32 {
    let query = batch.queries[query_index];
    let bar = ranking[query.count - 1u];
    var cell = next_cell(query_index, thread, bar);
    while cell < vocabulary.cells {
        for (var token = cell; token < vocabulary.size; token += vocabulary.cells) {
            let candidate = candidate_of(query, token);
            if reaches(candidate, bar) {
                let index = atomicAdd(&arrivals, 1u);
                if index < POOL {
                    pool[index] = candidate;
                }
            }
        }
        cell = next_cell(query_index, cell + THREADS, bar);
    }
    workgroupBarrier();
    if thread == 0u {
        arrived = atomicExchange(&arrivals, 0u);
    }
    return workgroupUniformLoad(&arrived);
}

fn write_three(at: u32, first: u32, second: f32, third: f32) {
    answers[at] = first;
    answers[at + 1u] = bitcast<u32>(second);
    answers[at + 2u] = bitcast<u32>(third);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let query = batch.queries[group.x];
    var partial = NO_TOKENS;
    for (var cell = thread; cell < vocabulary.cells; cell += THREADS) {
        partial = merge(query, partial, partials[group.x * vocabulary.cells + cell]);
    }
    shares[thread] = partial;
    pool[thread] = partial.best;
    if thread < MAX_TOP {
        ranking[thread] = NOBODY;
    }
    workgroupBarrier();
    if thread < 16u {
        shares[thread] = merge_sixteen(query, thread, 16u);
    }
    workgroupBarrier();
    if thread == 0u {
        partial = merge_sixteen(query, 0u, 1u);
        write_three(query.answer, partial.broken, partial.top_logit, partial.total);
        answers[query.answer + 3u] = bitcast<u32>(partial.mass);
        device_tokens[group.x] = select(partial.best.token, 0u, partial.best.token == NONE);
        ranking[0] = partial.best;
        atomicStore(&arrivals, 0u);
        broken = partial.broken;
    }

    // With NaN among the scores, the bar might never rise.
    if workgroupUniformLoad(&broken) == 0u && query.count > 1u {
        rank_pool(query, THREADS, thread);
        loop {
            let reached = fill_pool(group.x, thread);
            rank_pool(query, min(reached, POOL), thread);
            if reached <= POOL {
                break;
            }
        }
    }

    if thread < query.count {
        let candidate = ranking[thread];
        let logit = logit_of(query, min(candidate.token, vocabulary.size - 1u));
        write_three(query.answer + 4u + thread * 3u, candidate.token, candidate.score, logit);
    }
    for (var index = thread; index < query.token_count; index += THREADS) {
        answers[query.answer + 4u + index] = bitcast<u32>(logit_of(query, batch.lists[query.tokens + index]));
    }
}
