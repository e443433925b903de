//! From logits to the few numbers that a query wants.

use super::{Buffer, Dispatch, Results, THREADS, stride};
use crate::backend::gpu::Device;
use crate::backend::gpu::dispatch::Binding::{Parameters, Read, Write};
use crate::backend::gpu::plan::MAX_QUERIES;
use crate::backend::gpu::shaders::Kernel;
use crate::model::Description;

const TOKENS_IN_CELL: usize = 32;

/// The size of the shaders' `Tally`.
const TALLY_BYTES: usize = 24;

/// Answers each query from its row of logits, and leaves its pick.
pub fn answer(device: &Device, model: &Description, results: &Results) -> [Dispatch; 2] {
    let cells = model.vocab_size.div_ceil(TOKENS_IN_CELL);
    let vocabulary =
        Buffer::uniform(device, &[model.vocab_size, cells, stride(model.vocab_size)].map(|size| size as u32));
    let tallies = Buffer::storage(device, "tallies", (MAX_QUERIES * cells * TALLY_BYTES) as u64);
    let bindings = [
        Parameters(&vocabulary),
        Read(&results.logits),
        Write(&tallies),
        Write(&results.answers),
        Write(&results.picks),
    ];
    [
        Dispatch::new(device, "tally", (Kernel::Tally, vec![]), &bindings[..3], move |extent| {
            [cells.div_ceil(THREADS), extent.queries, 1]
        }),
        Dispatch::new(device, "answer", (Kernel::Answer, vec![]), &bindings, |extent| [extent.queries, 1, 1]),
    ]
}
