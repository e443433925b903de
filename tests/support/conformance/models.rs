//! Small descriptions that between them use every feature.

use incipit::model::{Activation, Layer, ModelConfig, Rope};

/// A Llama whose sizes are multiples of no tile.
pub fn plain_model() -> ModelConfig {
    ModelConfig {
        vocab_size: 77,
        hidden_size: 44,
        feed_forward_size: 70,
        heads: 3,
        kv_heads: 1,
        head_size: 12,
        norm_epsilon: 1e-5,
        embedding_scale: 1.0,
        attention_scale: 0.3,
        activation: Activation::Silu,
        qkv_bias: false,
        head_norms: false,
        output_norms: false,
        tied_output: true,
        ropes: vec![rope(6, 10_000.0, 1.0)],
        layers: vec![Layer { rope: 0, window: None }; 2],
    }
}

/// A model with every feature that the plain one lacks.
pub fn ornate_model() -> ModelConfig {
    ModelConfig {
        heads: 4,
        kv_heads: 2,
        head_size: 20,
        embedding_scale: 6.5,
        activation: Activation::GeluTanh,
        qkv_bias: true,
        head_norms: true,
        output_norms: true,
        tied_output: false,
        ropes: vec![rope(10, 500.0, 1.0), rope(7, 10_000.0, 1.2)],
        layers: vec![Layer { rope: 1, window: Some(5) }, Layer { rope: 0, window: None }],
        ..plain_model()
    }
}

pub fn rope(pairs: usize, base: f32, magnitude: f32) -> Rope {
    Rope { frequencies: (0..pairs).map(|i| base.powf(-(i as f32) / pairs as f32)).collect(), magnitude }
}
