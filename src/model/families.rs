//! The families of models, each told by how it differs from Llama.

mod encoders;
mod mixtures;

use encoders::ENCODERS;
use mixtures::MIXTURES;

use super::faults::unsupported;
use super::{Activation, OutputGate, Scoring, Wiring};
use crate::{Error, Result};

/// What all models of one architecture have in common.
pub(super) struct Family {
    /// `general.architecture` in a GGUF, and the name that users see. A GGUF takes the first family of its name.
    pub name: &'static str,
    /// The family's `model_type`s in config.json, if those are not the name.
    pub model_types: &'static [&'static str],
    pub activation: Activation,
    pub wiring: Wiring,
    /// Whether a token sees those after it. A window then lies half on each side.
    pub bidirectional: bool,
    /// What scores a pair of texts in safetensors, if the family has cross-encoders.
    pub classifier: Option<Classifier>,
    /// The kind of the layers that have no attention, if it has any.
    pub recurrent: Option<LayerKind>,
    pub sliding: Sliding,
    /// The layers that have no window under [`Sliding::Alternating`].
    pub full_attention: FullAttention,
    pub rotation: Rotation,
    /// The row of a text's first token in transformers' table of positions. A GGUF has lost the rows before it.
    pub first_position: usize,
    /// How a token's experts are weighted, in a mixture of experts.
    pub routing: Option<Routing>,
    /// Whether each layer also has an expert that every token runs.
    pub shared_expert: bool,
    pub qkv_bias: bool,
    /// Whether each head of the queries and keys gets an RMSNorm.
    pub head_norms: bool,
    /// Whether each head of the values gets an RMSNorm with no weights.
    pub value_norm: bool,
    /// Whether each block's output gets an RMSNorm before it is added to the residual stream.
    pub output_norms: bool,
    /// The gate on attention's output, if any. Per-value gates lie in the query matrix, after their head's queries.
    pub gate: Option<OutputGate>,
    /// Whether the product of a query and a key is divided by the root of the head size.
    pub scaled_scores: bool,
    /// Whether the embedding is multiplied by the root of its width.
    pub scaled_embedding: bool,
    /// Whether the settings give numbers that scale the embedding, the scores, the blocks and the logits.
    pub multipliers: bool,
    /// Whether the settings may cap the logits.
    pub soft_cap: bool,
    /// What transformers adds to a norm's stored weights. A GGUF has it added already.
    pub norm_offset: f32,
    /// Whether queries, keys and values are stored as one matrix.
    pub fused_qkv: bool,
    /// Whether gate and up are stored as one matrix.
    pub fused_gate_up: bool,
    /// Whether a GGUF stores the two values of each rotary pair side by side.
    pub interleaved_in_gguf: bool,
    /// The tensors that have unusual names in safetensors, each after its usual name in a GGUF.
    pub safetensors_names: Renames,
    /// Parts of names that some safetensors spell in another way, each after its usual spelling.
    pub safetensors_spellings: Renames,
    /// The tensors that have unusual names in a GGUF, each after its usual name.
    pub gguf_names: Renames,
    /// An embedding model's named prompts, which a GGUF does not keep.
    pub gguf_prompts: &'static [(&'static str, &'static str)],
    /// Whether `Dense` modules follow the pooling, so that a GGUF without them would give wrong vectors.
    pub needs_dense_modules: bool,
    /// The keys of config.json that have unusual names, each after its usual name.
    pub config_keys: Renames,
    /// What transformers assumes where config.json is silent.
    pub defaults: &'static str,
}

/// Pairs of a usual name and a family's own.
pub(super) type Renames = &'static [(&'static str, &'static str)];

/// How a layer mixes tokens.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LayerKind {
    FullAttention,
    SlidingAttention,
    ShortConvolution,
    DeltaRule,
}

/// Which layers have the sliding window, if the model has one and does not list them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sliding {
    Never,
    Always,
    /// The layers from `max_window_layers` on, if `use_sliding_window` is set.
    UpperLayers,
    /// All but the family's [`FullAttention`] layers. They have a rotation of their own.
    Alternating,
}

/// Which layer of each period has no window. The period's length holds unless the model gives its own.
#[derive(Clone, Copy)]
pub(super) enum FullAttention {
    FirstOf(usize),
    LastOf(usize),
}

impl FullAttention {
    pub fn includes(self, layer: usize, own_period: Option<usize>) -> bool {
        match self {
            Self::FirstOf(period) => layer.is_multiple_of(own_period.unwrap_or(period)),
            Self::LastOf(period) => ends_period(layer, own_period.unwrap_or(period)),
        }
    }
}

/// The two layers that make a cross-encoder's logit, by the names of their modules. The first takes the first token's
/// state and ends in a tanh, unless a norm follows it. Then the model's settings give its pooling and its activation.
#[derive(Clone, Copy)]
pub(super) struct Classifier {
    pub hidden: &'static str,
    pub norm: Option<&'static str>,
    pub output: &'static str,
}

/// Which layers with attention apply RoPE.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rotation {
    Always,
    /// None. Positions are looked up in a learned table.
    Never,
    /// All, unless the settings turn it off.
    Optional,
    /// All but every fourth, or as `no_rope_layers` says.
    Periodic,
}

/// How a mixture weights the experts that it has chosen.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Routing {
    /// By a softmax over them alone.
    SoftmaxOfChosen,
    /// By a softmax over all experts, or over the chosen ones if `norm_topk_prob` is set.
    Softmax,
    /// By sigmoids, which the settings may normalize and scale. The choice may have a bias.
    Sigmoid,
}

impl Routing {
    pub fn scoring(self) -> Scoring {
        if self == Self::Sigmoid { Scoring::Sigmoid } else { Scoring::Softmax }
    }
}

/// Whether a layer is the last of a run of `period`. With a period of zero, none is.
pub(super) fn ends_period(layer: usize, period: usize) -> bool {
    (layer + 1).is_multiple_of(period)
}

/// The periods of [`Rotation::Periodic`] and of attention among layers with the delta rule, in a model that does not
/// give them.
pub(super) const ROTATION_PERIOD: usize = 4;
pub(super) const ATTENTION_PERIOD: usize = 4;

impl Family {
    pub fn has_gate_in_query(&self) -> bool {
        self.gate == Some(OutputGate::PerValue)
    }
}

const LLAMA: Family = Family {
    name: "llama",
    model_types: &[],
    activation: Activation::Silu,
    wiring: Wiring::Decoder,
    bidirectional: false,
    classifier: None,
    recurrent: None,
    sliding: Sliding::Never,
    full_attention: FullAttention::LastOf(6),
    rotation: Rotation::Always,
    first_position: 0,
    routing: None,
    shared_expert: false,
    qkv_bias: false,
    head_norms: false,
    value_norm: false,
    output_norms: false,
    gate: None,
    scaled_scores: true,
    scaled_embedding: false,
    multipliers: false,
    soft_cap: false,
    norm_offset: 0.0,
    fused_qkv: false,
    fused_gate_up: false,
    interleaved_in_gguf: false,
    safetensors_names: &[],
    safetensors_spellings: &[],
    gguf_names: &[],
    gguf_prompts: &[],
    needs_dense_modules: false,
    config_keys: &[],
    defaults: "{}",
};

const GEMMA: Family = Family {
    activation: Activation::GeluTanh,
    sliding: Sliding::Alternating,
    head_norms: true,
    output_norms: true,
    scaled_embedding: true,
    soft_cap: true,
    safetensors_names: &[("ffn_norm", "pre_feedforward_layernorm")],
    ..LLAMA
};

const GEMMA3: Family = Family {
    name: "gemma3",
    norm_offset: 1.0,
    defaults: r#"{
        "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
        "max_position_embeddings": 131072, "sliding_window": 4096, "rope_theta": 1e6, "tie_word_embeddings": true
    }"#,
    ..GEMMA
};

const QWEN3: Family = Family {
    name: "qwen3",
    head_norms: true,
    sliding: Sliding::UpperLayers,
    defaults: r#"{
        "max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28, "head_dim": 128
    }"#,
    ..LLAMA
};

const GRANITE: Family = Family {
    name: "granite",
    rotation: Rotation::Optional,
    multipliers: true,
    interleaved_in_gguf: true,
    defaults: r#"{"max_position_embeddings": 2048, "position_embedding_type": "rope"}"#,
    ..LLAMA
};

const LFM: Family = Family { recurrent: Some(LayerKind::ShortConvolution), head_norms: true, ..LLAMA };

const QWEN35: Family = Family {
    name: "qwen35",
    model_types: &["qwen3_5"],
    recurrent: Some(LayerKind::DeltaRule),
    head_norms: true,
    gate: Some(OutputGate::PerValue),
    norm_offset: 1.0,
    gguf_names: &[("ffn_norm", "post_attention_norm")],
    defaults: r#"{
        "max_position_embeddings": 32768, "num_key_value_heads": 4, "head_dim": 256, "partial_rotary_factor": 0.25,
        "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
        "linear_num_key_heads": 16, "linear_num_value_heads": 32
    }"#,
    ..LLAMA
};

const LFM2: Family = Family {
    name: "lfm2",
    safetensors_names: &[
        ("output_norm", "embedding_norm"),
        ("attn_norm", "operator_norm"),
        ("attn_q_norm", "self_attn.q_layernorm"),
        ("attn_k_norm", "self_attn.k_layernorm"),
        ("attn_output", "self_attn.out_proj"),
        ("ffn_norm", "ffn_norm"),
        ("ffn_gate", "feed_forward.w1"),
        ("ffn_down", "feed_forward.w2"),
        ("ffn_up", "feed_forward.w3"),
        ("ffn_gate_inp", "feed_forward.gate"),
        ("ffn_gate_exps", "feed_forward.experts.*.w1"),
        ("ffn_down_exps", "feed_forward.experts.*.w2"),
        ("ffn_up_exps", "feed_forward.experts.*.w3"),
    ],
    gguf_names: &[("output_norm", "token_embd_norm")],
    config_keys: &[
        ("rms_norm_eps", "norm_eps"),
        ("intermediate_size", "block_ff_dim"),
        ("tie_word_embeddings", "tie_embedding"),
    ],
    defaults: r#"{
        "max_position_embeddings": 128000, "num_key_value_heads": 8, "norm_eps": 1e-5, "rope_theta": 1e6,
        "tie_word_embeddings": true, "conv_L_cache": 3,
        "block_auto_adjust_ff_dim": true, "block_ffn_dim_multiplier": 1, "block_multiple_of": 256
    }"#,
    ..LFM
};

/// A vision tower or a projector, whose tensors have been given their usual names. Gemma 3's projector has the one norm
/// among them that transformers stores less one.
pub(super) static VISION: Family = Family { name: "vision", norm_offset: 1.0, ..LLAMA };

static FAMILIES: [Family; 16] = [
    Family { interleaved_in_gguf: true, defaults: r#"{"max_position_embeddings": 2048}"#, ..LLAMA },
    Family {
        name: "mistral",
        interleaved_in_gguf: true,
        sliding: Sliding::Always,
        defaults: r#"{"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096}"#,
        ..LLAMA
    },
    Family {
        name: "mistral3",
        model_types: &["ministral3"],
        interleaved_in_gguf: true,
        sliding: Sliding::Always,
        defaults: r#"{
            "max_position_embeddings": 262144, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
            "rope_parameters": {
                "rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "original_max_position_embeddings": 16384,
                "mscale": 1, "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1
            }
        }"#,
        ..LLAMA
    },
    Family {
        name: "qwen2",
        qkv_bias: true,
        sliding: Sliding::UpperLayers,
        defaults: r#"{"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28}"#,
        ..LLAMA
    },
    QWEN3,
    Family {
        name: "qwen3vl",
        model_types: &["qwen3_vl"],
        head_norms: true,
        defaults: r#"{"max_position_embeddings": 128000, "head_dim": 128, "rope_theta": 5e5}"#,
        ..LLAMA
    },
    QWEN35,
    GEMMA3,
    Family {
        name: "gemma4",
        value_norm: true,
        scaled_scores: false,
        defaults: r#"{
            "vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
            "max_position_embeddings": 131072, "sliding_window": 512, "tie_word_embeddings": true,
            "hidden_size_per_layer_input": 256,
            "rope_parameters": {
                "full_attention": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25}
            }
        }"#,
        ..GEMMA
    },
    Family {
        name: "phi3",
        fused_qkv: true,
        fused_gate_up: true,
        sliding: Sliding::Always,
        safetensors_names: &[("ffn_up", "mlp.gate_up_proj")],
        defaults: r#"{"max_position_embeddings": 4096, "rms_norm_eps": 1e-5}"#,
        ..LLAMA
    },
    Family {
        name: "smollm3",
        rotation: Rotation::Periodic,
        interleaved_in_gguf: true,
        defaults: r#"{
            "max_position_embeddings": 32768, "num_key_value_heads": 4, "rope_theta": 2e6, "tie_word_embeddings": true
        }"#,
        ..LLAMA
    },
    GRANITE,
    // Dense Granite 4 is published as a hybrid with no experts and no Mamba layers. Its GGUFs are plain Granite.
    Family {
        model_types: &["granitemoehybrid"],
        fused_gate_up: true,
        safetensors_names: &[("ffn_up", "shared_mlp.input_linear"), ("ffn_down", "shared_mlp.output_linear")],
        config_keys: &[("intermediate_size", "shared_intermediate_size")],
        defaults: r#"{"max_position_embeddings": 2048, "shared_intermediate_size": 1024}"#,
        ..GRANITE
    },
    LFM2,
    Family {
        name: "lfm3",
        sliding: Sliding::Alternating,
        output_norms: true,
        gate: Some(OutputGate::PerHead),
        safetensors_names: &[
            ("output_norm", "embedding_norm"),
            ("attn_norm", "operator_norm"),
            ("post_attention_norm", "post_operator_norm"),
            ("ffn_norm", "ffn_norm"),
            ("ffn_gate", "feed_forward.w1"),
            ("ffn_down", "feed_forward.w2"),
            ("ffn_up", "feed_forward.w3"),
            ("post_ffw_norm", "post_ffn_norm"),
        ],
        safetensors_spellings: &[("self_attn.gate_proj", "self_attn.g_proj")],
        config_keys: &[("rms_norm_eps", "norm_eps")],
        defaults: r#"{
            "max_position_embeddings": 128000, "num_key_value_heads": 4, "head_dim": 128, "rms_norm_eps": 1e-5,
            "tie_word_embeddings": true, "conv_L_cache": 7, "sliding_window": 256,
            "rope_parameters": {
                "full_attention": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.5}
            }
        }"#,
        ..LFM
    },
    Family {
        name: "smolvlm",
        model_types: &["idefics3", "smolvlm"],
        defaults: r#"{
            "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "num_attention_heads": 32,
            "max_position_embeddings": 2048
        }"#,
        ..LLAMA
    },
];

impl Family {
    /// The family of a GGUF's architecture.
    pub fn of_gguf(name: &str) -> Result<&'static Self> {
        all().find(|family| family.name == name).ok_or_else(|| refuse(name))
    }

    /// The family of a config's `model_type`.
    pub fn of_model_type(model_type: &str) -> Result<&'static Self> {
        let name = model_type.strip_suffix("_text").unwrap_or(model_type);
        all().find(|family| family.has_model_type(name)).ok_or_else(|| refuse(name))
    }

    /// The family of this one's checkpoints that were trained to embed text, if Incipit runs those. A GGUF shows that it
    /// is one by `pooling_type`. A folder shows it by attention in both directions, or by modules.json and no head.
    pub fn as_encoder(&self) -> Option<&'static Self> {
        ENCODERS.iter().find(|encoder| encoder.name == self.name || encoder.has_model_type(self.name))
    }

    fn has_model_type(&self, name: &str) -> bool {
        if self.model_types.is_empty() { self.name == name } else { self.model_types.contains(&name) }
    }
}

/// A decoder comes before the encoder that shares its name or its `model_type`.
fn all() -> impl Iterator<Item = &'static Family> {
    FAMILIES.iter().chain(&MIXTURES).chain(&ENCODERS)
}

fn refuse(name: &str) -> Error {
    let mut names = Vec::new();
    for family in all() {
        if !names.contains(&family.name) {
            names.push(family.name);
        }
    }
    unsupported(format!("The architecture {name:?}"), format!("one of: {}", names.join(", ")))
}
