// How a query ranks tokens, and what is known of a set of them.
//
// The vocabulary is dealt out to cells like cards, token t to cell t % cells. So loads coalesce, and the likely
// tokens, whose ids lie close together, end up in different cells.

struct Vocabulary {
    size: u32,
    cells: u32,
    // The length of a row of `logits`.
    stride: u32,
}

struct Candidate {
    score: f32,
    token: u32,
}

// Every candidate beats this one.
const NOBODY = Candidate(LOWEST, NONE);

struct PartialTopK {
    // The best allowed token, and the sum of exp((score - best score) / temperature) over the allowed ones.
    best: Candidate,
    mass: f32,
    // The largest logit, and the sum of exp(logit - largest) over all tokens.
    top_logit: f32,
    total: f32,
    // The bits of any logits that are NaN or infinite, which together make such a number too. Else 0.
    broken: u32,
}

const NO_TOKENS = PartialTopK(NOBODY, 0.0, LOWEST, 0.0, 0u);

@group(1) @binding(0) var<uniform> vocabulary: Vocabulary;
@group(1) @binding(1) var<storage> logits: array<f32>;
// For each query and cell.
@group(1) @binding(2) var<storage, read_write> partials: array<PartialTopK>;

fn beats(a: Candidate, b: Candidate) -> bool {
    return a.score > b.score || (a.score == b.score && a.token < b.token);
}

fn logit_of(query: Query, token: u32) -> f32 {
    return logits[query.place * vocabulary.stride + token];
}

// NOBODY, if the token is not allowed.
fn candidate_of(query: Query, token: u32) -> Candidate {
    if query.mask != NONE && ((batch.lists[query.mask + token / 32u] >> (token % 32u)) & 1u) == 0u {
        return NOBODY;
    }
    return Candidate(clamp(adjust(query, token, logit_of(query, token)), LOWEST, -LOWEST), token);
}

fn adjust(query: Query, token: u32, logit: f32) -> f32 {
    var low = 0u;
    var high = query.adjustment_count;
    while low < high {
        let middle = (low + high) / 2u;
        let at = query.adjustments + middle * 3u;
        let adjusted = batch.lists[at];
        if adjusted == token {
            let penalty = listed_float(at + 1u);
            return select(logit * penalty, logit / penalty, logit > 0.0) + listed_float(at + 2u);
        }
        if adjusted < token {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return logit;
}

fn decay(exponent: f32) -> f32 {
    return exp(max(exponent, -200.0));
}

fn merge(query: Query, a: PartialTopK, b: PartialTopK) -> PartialTopK {
    var best = a.best;
    if beats(b.best, best) {
        best = b.best;
    }
    let mass = a.mass * decay((a.best.score - best.score) * query.inv_temperature) +
        b.mass * decay((b.best.score - best.score) * query.inv_temperature);
    let top_logit = max(a.top_logit, b.top_logit);
    let total = a.total * decay(a.top_logit - top_logit) + b.total * decay(b.top_logit - top_logit);
    return PartialTopK(best, mass, top_logit, total, a.broken | b.broken);
}
