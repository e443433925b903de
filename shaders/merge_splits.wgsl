// Joins the splits that attention cut a context into. A thread takes one quad of one head.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.y;
    let quads = attention.quads;
    let head = id.x / quads;
    if head >= attention.heads {
        return;
    }

    var top = LOWEST;
    for (var split = 0u; split < batch.splits; split++) {
        top = max(top, splits[split_start(row, split, head) + quads].x);
    }
    var sum = vec4f();
    var weight = 0.0;
    for (var split = 0u; split < batch.splits; split++) {
        let at = split_start(row, split, head);
        let softmax = splits[at + quads];
        let by = exp(softmax.x - top);
        sum += splits[at + id.x % quads] * by;
        weight += softmax.y * by;
    }
    output[row * attention.output_stride + id.x] = sum / weight;
}
