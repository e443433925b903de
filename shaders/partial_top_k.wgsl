// The one pass over all logits. A thread writes the scores of one cell for one query, and reduces them.

const THREADS = 64u;
const MOST_UNCOUNTED = 16u;

// For each query, by token. Not quads, since threads adjust single scores side by side.
@group(1) @binding(2) var<storage, read_write> scores: array<f32>;
// For each query and cell.
@group(1) @binding(3) var<storage, read_write> partials: array<PartialTopK>;
@group(1) @binding(4) var<storage> device_tokens: array<u32>;

var<workgroup> uncounted: array<u32, MOST_UNCOUNTED>;

// Four tokens.
struct Quad {
    index: u32,
    logits: vec4f,
    // A bit for each that is allowed.
    allowed: u32,
}

fn mask_word(query: Query, token: u32) -> u32 {
    let masked = query.mask != NONE;
    let word = batch.lists[select(0u, query.mask + min(token, vocabulary.size - 1u) / 32u, masked)];
    return select(NONE, word, masked) >> (token % 32u);
}

fn tokens_of(quad: u32) -> vec4u {
    return 4u * quad + vec4u(0u, 1u, 2u, 3u);
}

// It has no branch, so that the loads of a whole cell are in flight together.
fn load_quad(query: Query, cell: u32, index: u32) -> Quad {
    let quad = quad_in_cell(cell, index);
    let loaded = logits[query.place * vocabulary.logit_quads + min(quad, vocabulary.logit_quads - 1u)];
    return Quad(quad, select(vec4f(LOWEST), loaded, tokens_of(quad) < vec4u(vocabulary.size)), mask_word(query, 4u * quad));
}

fn load_scores(row: u32, cell: u32, index: u32) -> vec4f {
    let at = row + 4u * quad_in_cell(cell, index);
    return vec4f(scores[at], scores[at + 1u], scores[at + 2u], scores[at + 3u]);
}

// Scores one token again, if it is in this workgroup's cells.
fn adjust(query: Query, row: u32, group: u32, token: u32, in_prompt: bool, counted: u32, bias: f32) {
    if (token / 4u) % vocabulary.cells / THREADS != group || token >= vocabulary.size {
        return;
    }
    var uses = counted;
    for (var index = 0u; index < query.uncounted_count; index++) {
        uses += u32(uncounted[index] == token);
    }
    let logit = logit_of(query, token);
    let repetition = select(1.0, query.repetition_penalty, in_prompt || uses > 0u);
    let presence = select(0.0, query.presence_penalty, uses > 0u);
    let score = select(logit * repetition, logit / repetition, logit > 0.0) +
        (bias - presence - query.frequency_penalty * f32(uses));
    let allowed = (mask_word(query, token) & 1u) == 1u;
    scores[row + token] = select(LOWEST, clamp(score, 0.5 * LOWEST, -LOWEST), allowed);
}

// An uncounted token that also has an adjustment is written twice, and the second score stands.
fn adjust_all(query: Query, row: u32, group: u32, thread: u32) {
    if thread < query.uncounted_count {
        uncounted[thread] = device_tokens[batch.lists[query.uncounted + thread]];
    }
    workgroupBarrier();
    storageBarrier();
    if thread < query.uncounted_count {
        adjust(query, row, group, uncounted[thread], false, 0u, 0.0);
    }
    storageBarrier();
    for (var index = thread; index < query.adjustment_count; index += THREADS) {
        let at = query.adjustments + 4u * index;
        adjust(query, row, group, batch.lists[at], batch.lists[at + 1u] == 1u, batch.lists[at + 2u], listed_float(at + 3u));
    }
    storageBarrier();
}

fn sum_of_weights(values: vec4f, top: f32, scale: f32) -> f32 {
    let weights = exp(max((values - top) * scale, vec4f(-200.0)));
    return dot(select(vec4f(), weights, values > vec4f(LOWEST)), vec4f(1.0));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let query = batch.queries[group.y];
    // Threads past the end repeat the last cell, since they must reach the barriers too.
    let cell = min(group.x * THREADS + thread, vocabulary.cells - 1u);
    let row = group.y * 4u * score_quads();
    var quads = array(
        load_quad(query, cell, 0u), load_quad(query, cell, 1u), load_quad(query, cell, 2u), load_quad(query, cell, 3u),
        load_quad(query, cell, 4u), load_quad(query, cell, 5u), load_quad(query, cell, 6u), load_quad(query, cell, 7u),
    );

    var partial = NO_TOKENS;
    var own: array<vec4f, QUADS_IN_CELL>;
    for (var index = 0u; index < QUADS_IN_CELL; index++) {
        let quad = quads[index];
        // By their bits: compilers assume that floats are finite.
        let exponents = bitcast<vec4u>(quad.logits) & vec4u(0x7f800000u);
        partial.not_finite |= u32(any(exponents == vec4u(0x7f800000u)));
        partial.top_logit = max(partial.top_logit, max(max(quad.logits.x, quad.logits.y), max(quad.logits.z, quad.logits.w)));

        let masked = select(vec4f(LOWEST), quad.logits, (vec4u(quad.allowed) & vec4u(1u, 2u, 4u, 8u)) != vec4u());
        let at = row + 4u * quad.index;
        scores[at] = masked.x;
        scores[at + 1u] = masked.y;
        scores[at + 2u] = masked.z;
        scores[at + 3u] = masked.w;
        own[index] = masked;
    }
    for (var index = 0u; index < QUADS_IN_CELL; index++) {
        partial.total += sum_of_weights(quads[index].logits, partial.top_logit, 1.0);
    }

    if query.adjustment_count + query.uncounted_count > 0u {
        adjust_all(query, row, group.x, thread);
        own = array(
            load_scores(row, cell, 0u), load_scores(row, cell, 1u), load_scores(row, cell, 2u), load_scores(row, cell, 3u),
            load_scores(row, cell, 4u), load_scores(row, cell, 5u), load_scores(row, cell, 6u), load_scores(row, cell, 7u),
        );
    }

    for (var index = 0u; index < QUADS_IN_CELL; index++) {
        let tokens = tokens_of(quad_in_cell(cell, index));
        for (var lane = 0u; lane < 4u; lane++) {
            let candidate = candidate_of(own[index][lane], tokens[lane]);
            if beats(candidate, partial.best) {
                partial.best = candidate;
            }
        }
    }
    for (var index = 0u; index < QUADS_IN_CELL; index++) {
        partial.mass += sum_of_weights(own[index], partial.best.score, query.inv_temperature);
    }
    partials[group.y * vocabulary.cells + cell] = partial;
}
