//! A small model that needs the same pipelines as a large one, for the self-test.

use std::collections::HashMap;

use crate::model::{Attention, DeltaRule, Layer, Layout, Matrix, Mixer, ModelConfig, RandomWeights, Weights};

pub(super) const VOCAB_SIZE: usize = 80;

const POSITIONS: usize = 32;

/// Every layout can hold rows of a multiple of this many weights.
const WIDTH: usize = 256;

/// It has one layer for each mix of a mixer and layouts.
pub(super) fn miniature(model: &ModelConfig, weights: &dyn Weights) -> (ModelConfig, RandomWeights) {
    // A layer's own matrices replace those that these give it.
    let mut layouts: HashMap<Matrix, Layout> =
        model.matrices().map(|matrix| (matrix, weights.layout(matrix))).collect();
    let (mut kinds, mut stand_ins) = (Vec::new(), Vec::new());
    for (n, layer) in model.layers.iter().enumerate() {
        let matrices = model.layer_matrices(n);
        let own_layouts: Vec<_> = matrices.iter().map(|matrix| weights.layout(matrix(n))).collect();
        let kind = (shrink(layer.mixer, &stand_ins), own_layouts);
        let stand_in = kinds.iter().position(|other| *other == kind).unwrap_or(kinds.len());
        layouts.extend(matrices.iter().map(|matrix| (matrix(stand_in), weights.layout(matrix(n)))));
        stand_ins.push(stand_in);
        if stand_in == kinds.len() {
            kinds.push(kind);
        }
    }

    let feed_forward_size = model.layers.iter().map(|layer| layer.feed_forward_size).fold(WIDTH, usize::min);
    let small = ModelConfig {
        vocab_size: VOCAB_SIZE,
        hidden_size: model.hidden_size.min(WIDTH),
        embedding_scale: 16.0,
        encoder_positions: model.encoder_positions.map(|_| POSITIONS),
        layers: kinds.into_iter().map(|(mixer, _)| Layer { mixer, feed_forward_size }).collect(),
        ..model.clone()
    };
    let weights = RandomWeights::mixed(&small, move |matrix| layouts[&matrix], 0);
    (small, weights)
}

/// `stand_ins` has the layer of the miniature for each earlier layer of the model.
fn shrink(mixer: Mixer, stand_ins: &[usize]) -> Mixer {
    let heads = |size: usize, most| (1..=64).find(|heads| (heads * size).is_multiple_of(WIDTH)).unwrap_or(1).min(most);
    match mixer {
        Mixer::Attention(attention) => Mixer::Attention(Attention {
            heads: heads(attention.head_size, attention.heads),
            kv_heads: 1,
            scale: (attention.head_size as f32).sqrt().recip(),
            shared_kv: attention.shared_kv.map(|layer| stand_ins[layer]),
            ..attention
        }),
        Mixer::DeltaRule(rule) => {
            Mixer::DeltaRule(DeltaRule { key_heads: 1, value_heads: heads(rule.value_size, rule.value_heads), ..rule })
        }
        Mixer::ShortConvolution { .. } => mixer,
    }
}
