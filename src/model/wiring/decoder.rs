//! The network of Llama and its relatives, which write text.

use super::{Builder, Wiring, attention, gated_mlp, project, unbiased};
use crate::model::Matrix::*;
use crate::model::Vector::*;
use crate::model::network::{Head, Network, Norm, Op, Out, Pointwise, Value};
use crate::model::{DeltaRule, Experts, MAX_USED_EXPERTS, Mixer, Mixture, ModelConfig};

pub(super) fn decoder(config: &ModelConfig) -> Network {
    let (net, x) = layers(config);
    net.finish(x, Some(Head { norm: FinalNorm, matrix: config.logits_matrix(), soft_cap: config.soft_cap }))
}

/// All that comes before the head, and the residual stream after it.
pub(super) fn layers(config: &ModelConfig) -> (Builder<'_>, Value) {
    let mut net = Builder::new(config);
    let x = net.embed_tokens(Embedding, config.hidden_size, config.embedding_scale);
    net.push(Op::Input { first: 0, out: Out::Store(x) });
    let layer_inputs = config.layer_embedding_size.map(|size| layer_embeddings(&mut net, x, size));
    let caching_layers = config.caching_layers();

    for n in 0..config.layers.len() {
        net.start_layer();
        if n == caching_layers {
            net.push(Op::KeepQueriedRows);
        }
        layer(&mut net, n, x);
        if let Some(layer_inputs) = layer_inputs {
            add_layer_input(&mut net, n, layer_inputs, x);
        }
        if let Some(index) = config.deepstack_layers.iter().position(|&layer| layer == n) {
            net.push(Op::Input { first: (1 + index) * x.width, out: Out::Add(x) });
        }
    }
    (net, x)
}

/// Adds a layer's mixer to the residual stream, and then its feed-forward block.
pub(super) fn layer(net: &mut Builder, n: usize, x: Value) {
    let (config, layer) = (net.config, &net.config.layers[n]);
    let output_norm = |norm| config.output_norms.then_some(norm);
    let (projection, mixed) = match layer.mixer {
        Mixer::Attention(heads) => (AttentionOutput(n), attention(net, n, heads, Some(MixerNorm(n)), x)),
        Mixer::ShortConvolution { taps } => (ConvolutionOutput(n), short_convolution(net, n, taps, x)),
        Mixer::DeltaRule(rule) => (DeltaOutput(n), delta_rule(net, n, rule, x)),
    };
    net.residual_add(x, output_norm(MixerOutputNorm(n)), |out| project(mixed, projection, None, out));

    let (size, norm) = (layer.feed_forward_size, output_norm(FeedForwardOutputNorm(n)));
    if let Some(experts) = layer.experts {
        let mixture = mixture(net, n, experts, x);
        net.residual_add(x, norm, |out| Op::Experts(Mixture { out, ..mixture }));
    } else {
        let hidden = net.value(size);
        net.residual_add(x, norm, |out| gated_mlp(config, n, Some(FeedForwardNorm(n)), x, hidden, out));
    }
}

/// Runs the router and the shared expert of a mixture, and gives the operation that adds the chosen experts to `x`.
fn mixture(net: &mut Builder, n: usize, experts: Experts, x: Value) -> Mixture {
    let (config, input) = (net.config, net.rms_norm(x, FeedForwardNorm(n)));
    let shared_gate = experts.shared_size.map(|_| unbiased(SharedGate(n), 1));
    let logits = net.linear(None, input, [unbiased(Router(n), experts.count)].into_iter().chain(shared_gate).collect());
    let shared = experts.shared_size.map(|size| {
        let (hidden, shared) = (net.value(size), net.value(x.width));
        net.push(gated_mlp(config, n, None, input, hidden, Out::Store(shared)));
        shared
    });
    Mixture {
        layer: n,
        experts,
        activation: config.activation,
        input,
        logits,
        shared,
        choices: net.value(2 * MAX_USED_EXPERTS),
        hidden: net.value(experts.used * config.layers[n].feed_forward_size),
        outputs: net.value(experts.used * x.width),
        out: Out::Add(x),
    }
}

/// A gated short convolution, up to its output projection. In a tower it runs over the grid of patches.
fn short_convolution(net: &mut Builder, n: usize, taps: usize, x: Value) -> Value {
    let input = net.linear(Some(MixerNorm(n)), x, vec![unbiased(ConvolutionInput(n), 3 * x.width)]);
    let out = net.value(x.width);
    net.push(match net.config.wiring {
        Wiring::Tower(_) => Op::GridConvolution { layer: n, side: taps, input, out },
        _ => Op::ShortConvolution { layer: n, taps, input, out },
    });
    out
}

/// The gated delta rule, up to its output projection.
fn delta_rule(net: &mut Builder, n: usize, rule: DeltaRule, x: Value) -> Value {
    let parts = vec![
        unbiased(DeltaInput(n), rule.qkv_size()),
        unbiased(DeltaDecay(n), rule.value_heads),
        unbiased(DeltaBeta(n), rule.value_heads),
        unbiased(DeltaGate(n), rule.output_size()),
    ];
    let (input, out) = (net.linear(Some(MixerNorm(n)), x, parts), net.value(rule.output_size()));
    net.push(Op::DeltaRule { layer: n, rule, input, out });
    out
}

/// Every layer's own embedding of a token, side by side, as in Gemma 4.
fn layer_embeddings(net: &mut Builder, x: Value, size: usize) -> Value {
    let out = net.embed_tokens(LayerEmbedding, net.config.layers.len() * size, (size as f32).sqrt());
    let input = net.linear(None, x, vec![unbiased(LayerEmbeddingProjection, out.width)]);
    let kind = Norm::Averaged { input_scale: (x.width as f32).sqrt().recip() };
    net.push(Op::Norm { kind, weights: LayerEmbeddingNorm, size, input, out });
    out
}

/// The GPU fuses these operations by their pattern, in `backend/gpu/lower/layer_input.rs`.
fn add_layer_input(net: &mut Builder, n: usize, layer_inputs: Value, x: Value) {
    let (size, activation) = (layer_inputs.width / net.config.layers.len(), net.config.activation);
    let gates = net.linear(None, x, vec![unbiased(LayerInputGate(n), size)]);
    let kind = Pointwise::ActivatedGate { activation, factors: layer_inputs, first: n * size };
    net.push(Op::Pointwise { kind, value: gates });
    net.residual_add(x, Some(LayerInputNorm(n)), |out| project(gates, LayerInputOutput(n), None, out));
    net.push(Op::Pointwise { kind: Pointwise::Scale(LayerScale(n)), value: x });
}
