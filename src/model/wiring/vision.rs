//! The networks that turn images into embeddings for a decoder.

use super::{Builder, attend, attention, decoder, layer_norm, plain_mlp, project, unbiased};
use crate::model::Matrix::*;
use crate::model::Vector::*;
use crate::model::network::{Index, Network, Norm, Op, Out, Pointwise, Value};
use crate::model::{Attention, Matrix, Mixer, ModelConfig, Side};

/// The kinds of vision tower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tower {
    /// A plain vision transformer, whose tiles all have one size.
    Siglip,
    /// The same for tiles of any size, whose position embeddings come with their patches.
    Siglip2,
    /// SigLIP 2 without the last norm. Its output also holds the hidden states after each of DeepStack's layers.
    Qwen,
    /// Layers like those of Gemma's decoder.
    Gemma4 {
        /// Whether what goes into each of a layer's matrices, and what comes out, is clamped.
        clips: bool,
    },
    /// Layers like those of LFM's decoder, whose convolutions run over the grid of patches.
    Lfm3,
}

/// What makes embeddings of a tower's merged hidden states: a norm, and one or two matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Projector {
    /// What the input goes through first.
    pub norm: ProjectorNorm,
    /// The width of the activation between two matrices.
    pub hidden_size: Option<usize>,
    /// Whether the matrices have biases.
    pub has_bias: bool,
    /// Whether the last matrix is stored with a column for each output.
    pub is_transposed: bool,
}

/// The norm at the start of a projector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProjectorNorm {
    /// There is none.
    None,
    /// An RMSNorm.
    Rms,
    /// A LayerNorm.
    Layer {
        /// The equal parts of a row that are normed one by one.
        parts: usize,
    },
}

pub(super) fn tower(config: &ModelConfig, kind: Tower) -> Network {
    match kind {
        Tower::Siglip | Tower::Siglip2 | Tower::Qwen => vision_transformer(config, kind),
        Tower::Gemma4 { .. } | Tower::Lfm3 => decoder_like(config, kind),
    }
}

fn vision_transformer(config: &ModelConfig, kind: Tower) -> Network {
    let mut net = Builder::new(config);
    let (patches, x) = (net.input(), net.value(config.hidden_size));
    net.push(project(patches, PatchEmbedding, Some(PatchBias), Out::Store(x)));
    let (table, rows, out) = (PositionEmbedding, config.learned_positions, Out::Add(x));
    net.push(match kind {
        Tower::Siglip => Op::Embed { table, rows, index: Index::Position, scale: 1.0, out },
        _ => Op::Input { first: patches.width, out },
    });
    let h = net.value(x.width);
    let output = if kind == Tower::Qwen { net.value((1 + config.deepstack_layers.len()) * x.width) } else { h };

    for (n, &heads) in config.attentions().enumerate() {
        net.start_layer();
        net.push(layer_norm(x, MixerNorm(n), MixerNormBias(n), h));
        let attended = attention(&mut net, n, heads, None, h);
        net.push(project(attended, AttentionOutput(n), Some(AttentionOutputBias(n)), Out::Add(x)));
        net.push(layer_norm(x, FeedForwardNorm(n), FeedForwardNormBias(n), h));
        plain_mlp(&mut net, n, h, x);
        if let Some(index) = config.deepstack_layers.iter().position(|&layer| layer == n) {
            net.push(Op::Copy { input: x, bounds: None, out: output, first: (1 + index) * x.width });
        }
    }
    net.push(match kind {
        Tower::Qwen => Op::Copy { input: x, bounds: None, out: output, first: 0 },
        _ => layer_norm(x, FinalNorm, FinalNormBias, output),
    });
    net.finish(output, None)
}

fn decoder_like(config: &ModelConfig, kind: Tower) -> Network {
    let mut net = Builder::new(config);
    let patches = net.input();
    let mut x = net.linear(None, patches, vec![unbiased(PatchEmbedding, config.hidden_size)]);
    match kind {
        Tower::Lfm3 => x = net.rms_norm(x, EmbeddingNorm),
        _ => net.push(Op::Input { first: patches.width, out: Out::Add(x) }),
    }

    for (n, layer) in config.layers.iter().enumerate() {
        net.start_layer();
        match (layer.mixer, kind) {
            (Mixer::Attention(heads), Tower::Gemma4 { clips: true }) => clipped_layer(&mut net, n, heads, x),
            _ => decoder::layer(&mut net, n, x),
        }
    }
    net.finish(x, None)
}

/// A layer of Gemma 4's tower in which each matrix has bounds of its own, so that none can be fused with another.
fn clipped_layer(net: &mut Builder, n: usize, heads: Attention, x: Value) {
    let (h, qkv, attended) =
        (net.rms_norm(x, MixerNorm(n)), net.value(heads.qkv_size()), net.value(heads.query_size()));
    let (query_size, kv_size) = (heads.query_size(), heads.kv_size());
    clipped_linear(net, h, Query(n), query_size, (qkv, 0));
    clipped_linear(net, h, Key(n), kv_size, (qkv, query_size));
    clipped_linear(net, h, Matrix::Value(n), kv_size, (qkv, query_size + kv_size));
    net.push(attend(net.config, n, heads, qkv, attended));
    clipped_linear(net, attended, AttentionOutput(n), x.width, (h, 0));
    net.push(Op::Norm { kind: Norm::Added, weights: MixerOutputNorm(n), size: x.width, input: h, out: x });

    net.push(Op::Norm { kind: Norm::Rms, weights: FeedForwardNorm(n), size: x.width, input: x, out: h });
    let [gates, ups] = [Gate(n), Up(n)].map(|matrix| {
        let out = net.value(net.config.layers[n].feed_forward_size);
        clipped_linear(net, h, matrix, out.width, (out, 0));
        out
    });
    let kind = Pointwise::ActivatedGate { activation: net.config.activation, factors: ups, first: 0 };
    net.push(Op::Pointwise { kind, value: gates });
    clipped_linear(net, gates, Down(n), x.width, (h, 0));
    net.push(Op::Norm { kind: Norm::Added, weights: FeedForwardOutputNorm(n), size: x.width, input: h, out: x });
}

/// Puts `clamp(matrix · clamp(input))` into `out`, from the column `first` on.
fn clipped_linear(net: &mut Builder, input: Value, matrix: Matrix, rows: usize, (out, first): (Value, usize)) {
    let bounds = |side| Some([Minimum(matrix, side), Maximum(matrix, side)]);
    let clamped = net.value(input.width);
    net.push(Op::Copy { input, bounds: bounds(Side::Input), out: clamped, first: 0 });
    let product = net.linear(None, clamped, vec![unbiased(matrix, rows)]);
    net.push(Op::Copy { input: product, bounds: bounds(Side::Output), out, first });
    net.free.extend([clamped, product]);
}

pub(super) fn projector(config: &ModelConfig, Projector { norm, hidden_size, has_bias, .. }: Projector) -> Network {
    let mut net = Builder::new(config);
    let input = net.input();
    let mut x = match norm {
        ProjectorNorm::None => input,
        ProjectorNorm::Rms => net.rms_norm(input, ProjectorRmsNorm),
        ProjectorNorm::Layer { parts } => {
            let (kind, out) = (Norm::Layer { bias: Some(ProjectorLayerNormBias) }, net.value(input.width));
            net.push(Op::Norm { kind, weights: ProjectorLayerNorm, size: input.width / parts, input, out });
            out
        }
    };
    if let Some(width) = hidden_size {
        let hidden = net.value(width);
        net.push(project(x, ProjectorHidden, has_bias.then_some(ProjectorHiddenBias), Out::Store(hidden)));
        net.push(Op::Pointwise { kind: Pointwise::Activate(config.activation), value: hidden });
        x = hidden;
    }
    let embeddings = net.value(config.hidden_size);
    net.push(project(x, ProjectorOutput, has_bias.then_some(ProjectorOutputBias), Out::Store(embeddings)));
    net.finish(embeddings, None)
}
