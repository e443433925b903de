//! How much of a GPU's memory a model takes.

use super::Device;
use super::plan::{LOGIT_ROWS, MAX_QUERIES, Plan, cache_bytes, most_rows, row_bytes, state_bytes};
use crate::Result;
use crate::backend::RECORDS;
use crate::model::{Layer, Matrix, Mixer, ModelConfig, Weights};

impl Device {
    /// Refuses a model that the device's limits cannot hold, without reading a weight.
    pub fn check(&self, model: &ModelConfig, weights: &dyn Weights, slots: usize) -> Result<()> {
        Plan::new(model, weights, slots, self.buffer_limit()).map(drop)
    }
}

/// About the bytes of all the buffers that loading allocates. It needs no device, and leaves out the small ones.
pub fn buffer_bytes(model: &ModelConfig, weights: &dyn Weights, slots: usize) -> u64 {
    let matrices = model.matrices().map(|matrix| weights.layout(matrix).bytes(model.shape(matrix)));
    let kv_cache = model.slot_bytes().saturating_mul(slots as u64);
    // Each query has a row of scores too.
    let logits = (LOGIT_ROWS + MAX_QUERIES) as u64 * row_bytes(model.vocab_size);
    let recurrent = model.delta_rules().map(|rule| state_bytes(rule) + cache_bytes(rule.record_size(), RECORDS));

    // Layers of one shape share their activations.
    let mut widths: Vec<usize> =
        model.layers.iter().flat_map(|layer| [layer.feed_forward_size, mixer_width(model, layer)]).collect();
    widths.sort_unstable();
    widths.dedup();
    let width = widths.iter().sum::<usize>() + model.hidden_size + 2 * model.shape(Matrix::LayerEmbedding).1;
    let activations = most_rows(model) as u64 * row_bytes(width);
    matrices.chain(recurrent).chain([kv_cache, logits, activations]).fold(0, u64::saturating_add)
}

/// The values that a mixer has for a row, in all its buffers.
fn mixer_width(model: &ModelConfig, layer: &Layer) -> usize {
    match layer.mixer {
        Mixer::Attention(attention) => attention.qkv_size() + 2 * attention.query_size() + attention.gate_size(),
        Mixer::ShortConvolution { .. } => 4 * model.hidden_size,
        Mixer::DeltaRule(rule) => rule.record_size() + 2 * rule.output_size(),
    }
}
