// Joins the spans that attention cut a context into. A thread takes one quad of one head.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.y;
    let quads = attention.quads;
    let head = id.x / quads;
    if head >= attention.heads {
        return;
    }

    var top = LOWEST;
    for (var span = 0u; span < batch.splits; span++) {
        top = max(top, spans[span_start(row, span, head) + quads].x);
    }
    var sum = vec4f();
    var weight = 0.0;
    for (var span = 0u; span < batch.splits; span++) {
        let at = span_start(row, span, head);
        let softmax = spans[at + quads];
        let by = exp(softmax.x - top);
        sum += spans[at + id.x % quads] * by;
        weight += softmax.y * by;
    }
    output[row * attention.output_stride + id.x] = sum / weight;
}
