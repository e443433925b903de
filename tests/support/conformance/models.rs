//! Small configs that between them use every feature.

use incipit::model::*;

pub fn plain_attention() -> Attention {
    Attention { scale: 0.3, ..Attention::new(3, 1, 12) }
}

/// A Llama whose sizes are multiples of no tile.
pub fn plain_model() -> ModelConfig {
    model_with(plain_attention(), 70)
}

/// The plain model, with two layers of this attention and this feed-forward size.
pub fn model_with(attention: Attention, feed_forward_size: usize) -> ModelConfig {
    let layers = vec![Layer::attending(attention, feed_forward_size); 2];
    ModelConfig::new(77, 44, vec![rope(6, 10_000.0, 1.0)], layers)
}

/// Changes the attention of every layer.
pub fn with_attention(mut model: ModelConfig, change: impl Fn(&mut Attention)) -> ModelConfig {
    for layer in &mut model.layers {
        if let Mixer::Attention(attention) = &mut layer.mixer {
            change(attention);
        }
    }
    model
}

/// A model with the biases, norms and windows that the plain one lacks.
pub fn ornate_model() -> ModelConfig {
    let global = Attention { scale: 0.3, qkv_bias: true, head_norms: true, ..Attention::new(4, 2, 20) };
    let sliding = Attention { rope: Some(1), window: Some(5), ..global };
    ModelConfig {
        embedding_scale: 6.5,
        activation: Activation::GeluTanh,
        output_norms: true,
        tied_output: false,
        ropes: vec![rope(10, 500.0, 1.0), rope(7, 10_000.0, 1.2)],
        layers: vec![Layer::attending(sliding, 70), Layer::attending(global, 70)],
        ..plain_model()
    }
}

/// A layer that does not rotate, and queries that grow with their position.
pub fn positional_model() -> ModelConfig {
    let mut model = ModelConfig { query_scaling: Some(QueryScaling { beta: 0.8, period: 4 }), ..plain_model() };
    model.layers[1] = Layer::attending(Attention { rope: None, ..plain_attention() }, 70);
    model
}

pub fn rope(pairs: usize, base: f32, magnitude: f32) -> Rope {
    Rope { frequencies: (0..pairs).map(|i| base.powf(-(i as f32) / pairs as f32)).collect(), magnitude }
}
