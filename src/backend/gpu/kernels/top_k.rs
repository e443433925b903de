//! From logits to the few numbers that a query wants.

use super::{Buffer, Dispatch, Results, THREADS, stride};
use crate::backend::gpu::Device;
use crate::backend::gpu::dispatch::Binding::{Parameters, Read, Write};
use crate::backend::gpu::plan::MAX_QUERIES;
use crate::backend::gpu::shaders::Kernel;
use crate::model::ModelConfig;

const TOKENS_IN_CELL: usize = 32;

/// The size of the shaders' `PartialTopK`.
const PARTIAL_BYTES: usize = 24;

/// Answers each query from its row of logits, and leaves its device_token.
pub fn top_k(device: &Device, model: &ModelConfig, results: &Results) -> [Dispatch; 2] {
    let cells = model.vocab_size.div_ceil(TOKENS_IN_CELL);
    let vocabulary =
        Buffer::uniform(device, &[model.vocab_size, cells, stride(model.vocab_size)].map(|size| size as u32));
    let partials = Buffer::storage(device, "partials", (MAX_QUERIES * cells * PARTIAL_BYTES) as u64);
    let bindings = [
        Parameters(&vocabulary),
        Read(&results.logits),
        Write(&partials),
        Write(&results.answers),
        Write(&results.device_tokens),
    ];
    [
        Dispatch::new(device, "partial top-k", (Kernel::PartialTopK, vec![]), &bindings[..3], move |extent| {
            [cells.div_ceil(THREADS), extent.queries, 1]
        }),
        Dispatch::new(device, "top-k", (Kernel::TopK, vec![]), &bindings, |extent| [extent.queries, 1, 1]),
    ]
}
