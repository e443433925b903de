//! The families that read whole texts, for embeddings and for reranking.

use super::{Classifier, Family, FullAttention, GEMMA3, LLAMA, QWEN3, Rotation, Sliding};
use crate::model::{Activation, Wiring};

const BERT: Family = Family {
    name: "bert",
    activation: Activation::Gelu,
    wiring: Wiring::Bert,
    bidirectional: true,
    classifier: Some(Classifier { hidden: "pooler.dense", norm: None, output: "classifier" }),
    rotation: Rotation::Never,
    qkv_bias: true,
    safetensors_names: &[
        ("token_embd", "embeddings.word_embeddings"),
        ("attn_q", "attention.self.query"),
        ("attn_k", "attention.self.key"),
        ("attn_v", "attention.self.value"),
        ("attn_output", "attention.output.dense"),
        ("post_attention_norm", "attention.output.LayerNorm"),
        ("ffn_up", "intermediate.dense"),
        ("ffn_down", "output.dense"),
        ("post_ffw_norm", "output.LayerNorm"),
    ],
    safetensors_spellings: &[
        ("", "bert."),
        ("layers.", "encoder.layer."),
        ("LayerNorm.weight", "LayerNorm.gamma"),
        ("LayerNorm.bias", "LayerNorm.beta"),
    ],
    gguf_names: &[("post_attention_norm", "attn_output_norm"), ("post_ffw_norm", "layer_output_norm")],
    config_keys: &[("rms_norm_eps", "layer_norm_eps")],
    defaults: r#"{"max_position_embeddings": 512, "layer_norm_eps": 1e-12, "type_vocab_size": 2}"#,
    ..LLAMA
};

/// The GGUFs of this family are plain BERT.
const ROBERTA: Family = Family {
    name: "roberta",
    classifier: Some(Classifier { hidden: "classifier.dense", norm: None, output: "classifier.out_proj" }),
    first_position: 2,
    safetensors_spellings: &[("", "roberta."), ("layers.", "encoder.layer.")],
    ..BERT
};

pub(super) static ENCODERS: [Family; 6] = [
    BERT,
    ROBERTA,
    Family { name: "xlm-roberta", ..ROBERTA },
    Family {
        name: "modern-bert",
        model_types: &["modernbert"],
        activation: Activation::Gelu,
        wiring: Wiring::ModernBert,
        bidirectional: true,
        classifier: Some(Classifier { hidden: "head.dense", norm: Some("head.norm"), output: "classifier" }),
        sliding: Sliding::Alternating,
        full_attention: FullAttention::FirstOf(3),
        fused_qkv: true,
        fused_gate_up: true,
        safetensors_names: &[
            ("token_embd", "embeddings.tok_embeddings"),
            ("token_embd_norm", "embeddings.norm"),
            ("attn_norm", "attn_norm"),
            ("attn_qkv", "attn.Wqkv"),
            ("attn_output", "attn.Wo"),
            ("ffn_norm", "mlp_norm"),
            ("ffn_up", "mlp.Wi"),
            ("ffn_down", "mlp.Wo"),
            ("output_norm", "final_norm"),
        ],
        config_keys: &[
            ("rms_norm_eps", "norm_eps"),
            ("hidden_act", "hidden_activation"),
            ("sliding_window", "local_attention"),
            ("sliding_window_pattern", "global_attn_every_n_layers"),
            ("rope_theta", "global_rope_theta"),
            // Layers with a window take the global base if their own is null.
            ("rope_local_base_freq", "global_rope_theta"),
            ("rope_local_base_freq", "local_rope_theta"),
        ],
        defaults: r#"{
            "max_position_embeddings": 8192, "norm_eps": 1e-5, "hidden_activation": "gelu", "local_attention": 128,
            "global_rope_theta": 160000, "local_rope_theta": 10000
        }"#,
        ..LLAMA
    },
    Family {
        name: "gemma-embedding",
        model_types: &["gemma3"],
        wiring: Wiring::HeadlessDecoder,
        bidirectional: true,
        gguf_prompts: &[("query", "task: search result | query: "), ("document", "title: none | text: ")],
        needs_dense_modules: true,
        ..GEMMA3
    },
    Family {
        wiring: Wiring::HeadlessDecoder,
        gguf_prompts: &[
            ("query", "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery:"),
            ("document", ""),
        ],
        ..QWEN3
    },
];
