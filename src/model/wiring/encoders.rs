//! The networks that turn whole texts into hidden states.

use super::{Builder, attention, decoder, gated_mlp, layer_norm, plain_mlp, project};
use crate::model::Matrix::*;
use crate::model::ModelConfig;
use crate::model::Vector::*;
use crate::model::network::{Index, Network, Op, Out};

pub(super) fn bert(config: &ModelConfig) -> Network {
    let mut net = Builder::new(config);
    let embedded = net.embed_tokens(Embedding, config.hidden_size, config.embedding_scale);
    let (table, rows, out) = (PositionEmbedding, config.learned_positions, Out::Add(embedded));
    net.push(Op::Embed { table, rows, index: Index::Position, scale: 1.0, out });
    let (table, rows) = (TokenTypeEmbedding, config.token_types);
    net.push(Op::Embed { table, rows, index: Index::TokenType, scale: 1.0, out });
    let x = net.value(config.hidden_size);
    net.push(layer_norm(embedded, EmbeddingNorm, EmbeddingNormBias, x));

    for (n, &heads) in config.attentions().enumerate() {
        net.start_layer();
        let attended = attention(&mut net, n, heads, None, x);
        net.push(project(attended, AttentionOutput(n), Some(AttentionOutputBias(n)), Out::Add(x)));
        let h = net.value(x.width);
        net.push(layer_norm(x, MixerOutputNorm(n), MixerOutputNormBias(n), h));

        plain_mlp(&mut net, n, h, h);
        net.push(layer_norm(h, FeedForwardOutputNorm(n), FeedForwardOutputNormBias(n), x));
    }
    net.finish(x, None)
}

pub(super) fn modern_bert(config: &ModelConfig) -> Network {
    let mut net = Builder::new(config);
    let h = net.embed_tokens(Embedding, config.hidden_size, config.embedding_scale);
    let x = net.value(h.width);
    net.push(layer_norm(h, EmbeddingNorm, None, x));

    for (n, &heads) in config.attentions().enumerate() {
        net.start_layer();
        // The first layer has no norm of its own, since the embedding has just had one.
        if n > 0 {
            net.push(layer_norm(x, MixerNorm(n), None, h));
        }
        let attended = attention(&mut net, n, heads, None, if n > 0 { h } else { x });
        net.push(project(attended, AttentionOutput(n), None, Out::Add(x)));

        net.push(layer_norm(x, FeedForwardNorm(n), None, h));
        let hidden = net.value(config.layers[n].feed_forward_size);
        net.push(gated_mlp(config, n, None, h, hidden, Out::Add(x)));
    }
    net.push(layer_norm(x, FinalNorm, None, h));
    net.finish(h, None)
}

pub(super) fn headless_decoder(config: &ModelConfig) -> Network {
    let (mut net, x) = decoder::layers(config);
    let out = net.rms_norm(x, FinalNorm);
    net.finish(out, None)
}
