// The batch that is running, which every kernel sees. `step.rs` writes it.

const MAX_ROWS = 256u;
const MAX_QUERIES = 32u;

// In place of a token or an offset: there is none.
const NONE = 0xffffffffu;

// Stands for minus infinity, which WGSL does not promise to have.
const LOWEST = -1e30;

// A new token.
struct Row {
    token: u32,
    // The query of the previous batch whose best candidate replaces `token`, or NONE.
    device_token: u32,
    position: u32,
    // One past the last position that it sees, which in an encoder is the length of its run.
    end: u32,
    // Multiplies its queries.
    query_factor: f32,
    // A list: the cache slot of each position in the sequence.
    slots: u32,
    // A list: a cosine and a sine for each frequency of each rope.
    cos_sin: u32,
}

// A row that needs logits, and the row of the logits buffer that takes them.
struct Output {
    row: u32,
    place: u32,
}

// A question about one row of the logits buffer.
struct Query {
    place: u32,
    // Where in the answers its own starts.
    answer: u32,
    // How many of the best tokens it wants.
    count: u32,
    // One over the temperature.
    inv_temperature: f32,
    // A list with a bit for each token, or NONE.
    mask: u32,
    // A list of token, penalty and bias, sorted by token.
    adjustments: u32,
    adjustment_count: u32,
    // A list of the tokens whose logits it wants.
    tokens: u32,
    token_count: u32,
}

struct Step {
    row_count: u32,
    output_count: u32,
    // Into how many splits attention cuts each context.
    splits: u32,
    outputs: array<Output, MAX_QUERIES>,
    queries: array<Query, MAX_QUERIES>,
    rows: array<Row, MAX_ROWS>,
    // Everything of varying length. A field that is "a list" is an offset into this.
    lists: array<u32>,
}

@group(0) @binding(0) var<storage> batch: Step;

fn listed_float(index: u32) -> f32 {
    return bitcast<f32>(batch.lists[index]);
}
