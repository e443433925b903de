//! The families of models, each told by how it differs from Llama.

use super::Activation;
use super::faults::unsupported;
use crate::Result;

/// What all models of one architecture have in common.
pub(super) struct Family {
    /// `model_type` in config.json, and `general.architecture` in a GGUF.
    pub name: &'static str,
    pub activation: Activation,
    pub qkv_bias: bool,
    pub head_norms: bool,
    pub output_norms: bool,
    /// Whether the embedding is multiplied by the root of its width.
    pub scaled_embedding: bool,
    /// What transformers adds to a norm's stored weights. A GGUF has it added already.
    pub norm_offset: f32,
    /// Whether queries, keys and values are stored as one matrix, and gate and up as another.
    pub fused: bool,
    /// Whether a GGUF stores the two values of each rotary pair side by side.
    pub interleaved_in_gguf: bool,
    pub sliding: Sliding,
    /// What transformers assumes where config.json is silent.
    pub defaults: &'static str,
}

/// Which layers have the sliding window, if the model has one and does not list them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sliding {
    Never,
    Always,
    /// Those from `max_window_layers` on, if `use_sliding_window` is set.
    UpperLayers,
    /// All but every sixth, or as `sliding_window_pattern` says. They have a rotation of their own.
    Alternating,
}

const LLAMA: Family = Family {
    name: "llama",
    activation: Activation::Silu,
    qkv_bias: false,
    head_norms: false,
    output_norms: false,
    scaled_embedding: false,
    norm_offset: 0.0,
    fused: false,
    interleaved_in_gguf: false,
    sliding: Sliding::Never,
    defaults: "{}",
};

static FAMILIES: [Family; 6] = [
    Family { interleaved_in_gguf: true, defaults: r#"{"max_position_embeddings": 2048}"#, ..LLAMA },
    Family {
        name: "mistral",
        interleaved_in_gguf: true,
        sliding: Sliding::Always,
        defaults: r#"{"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096}"#,
        ..LLAMA
    },
    Family {
        name: "qwen2",
        qkv_bias: true,
        sliding: Sliding::UpperLayers,
        defaults: r#"{"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}"#,
        ..LLAMA
    },
    Family {
        name: "qwen3",
        head_norms: true,
        sliding: Sliding::UpperLayers,
        defaults: r#"{
            "max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28, "head_dim": 128
        }"#,
        ..LLAMA
    },
    Family {
        name: "gemma3",
        activation: Activation::GeluTanh,
        head_norms: true,
        output_norms: true,
        scaled_embedding: true,
        norm_offset: 1.0,
        sliding: Sliding::Alternating,
        defaults: r#"{
            "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
            "max_position_embeddings": 131072, "sliding_window": 4096, "rope_theta": 1e6, "tie_word_embeddings": true
        }"#,
        ..LLAMA
    },
    Family {
        name: "phi3",
        fused: true,
        sliding: Sliding::Always,
        defaults: r#"{"max_position_embeddings": 4096, "rms_norm_eps": 1e-5}"#,
        ..LLAMA
    },
];

impl Family {
    /// The family of this name.
    pub fn named(name: &str) -> Result<&'static Self> {
        FAMILIES.iter().find(|family| family.name == name).ok_or_else(|| {
            let names: Vec<_> = FAMILIES.iter().map(|family| family.name).collect();
            unsupported(format!("The architecture {name:?}"), format!("one of: {}", names.join(", ")))
        })
    }
}
