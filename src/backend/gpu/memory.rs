//! How much of a GPU's memory a model takes.

use super::plan::{LOGIT_ROWS, MAX_ROWS, row_bytes};
use crate::model::{ModelConfig, Weights};

/// About the bytes of all the buffers that loading allocates. It needs no device, and leaves out the small ones.
pub fn buffer_bytes(model: &ModelConfig, weights: &dyn Weights, slots: usize) -> u64 {
    let matrices = model.matrices().map(|matrix| weights.layout(matrix).bytes(model.shape(matrix)));
    let kv_cache = model.slot_bytes().saturating_mul(slots as u64);
    let logits = LOGIT_ROWS as u64 * row_bytes(model.vocab_size);

    // All layers share their activations, so the widest of each kind counts.
    let feed_forward = model.layers.iter().map(|layer| layer.feed_forward_size).fold(0, usize::max);
    let attention = model.attentions().map(|layer| layer.qkv_size() + 2 * layer.query_size()).fold(0, usize::max);
    let activations = MAX_ROWS as u64 * row_bytes(model.hidden_size + feed_forward + attention);
    matrices.chain([kv_cache, logits, activations]).fold(0, u64::saturating_add)
}
