// The one pass over all logits. A thread reduces one cell for one query.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let cell = id.x;
    if cell >= vocabulary.cells {
        return;
    }
    let query = batch.queries[id.y];
    var partial = NO_TOKENS;
    for (var token = cell; token < vocabulary.size; token += vocabulary.cells) {
        let logit = logit_of(query, token);
        let candidate = candidate_of(query, token);
        // By its bits: compilers assume that floats are finite.
        let bits = bitcast<u32>(logit);
        let broken = select(0u, bits, (bits & 0x7f800000u) == 0x7f800000u);
        partial = merge(query, partial, PartialTopK(candidate, f32(candidate.token != NONE), logit, 1.0, broken));
    }
    partials[id.y * vocabulary.cells + cell] = partial;
}
