//! What each format calls the tensors of a config.

use super::{Matrix, ModelConfig, Vector};

/// The ways of storing a model.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Transformers,
    Gguf,
}

/// Where a matrix is stored: some or all of the rows of a tensor.
pub(super) struct Place {
    pub name: String,
    pub first_row: usize,
    pub tensor_rows: usize,
}

impl Format {
    /// What the names of all layers' tensors start with.
    pub fn layer_prefix(self) -> &'static str {
        self.pick(["layers.", "blk."])
    }

    /// Where a matrix is. A `fused` family stacks queries, keys and values in one tensor, and gate and up in another.
    pub fn matrix(self, matrix: Matrix, config: &ModelConfig, fused: bool) -> Place {
        let [query, kv, gate] = [Matrix::Query, Matrix::Key, Matrix::Gate].map(|kind| config.shape(kind(0)).0);
        let place = |layer, names, first_row, tensor_rows| Place {
            name: self.name(layer, names, "weight"),
            first_row,
            tensor_rows,
        };
        let whole = |layer, names| place(layer, names, 0, config.shape(matrix).0);
        let qkv = |layer, first_row| place(Some(layer), ["self_attn.qkv_proj", "attn_qkv"], first_row, query + 2 * kv);
        let gate_up = |layer, first_row| place(Some(layer), ["mlp.gate_up_proj", "ffn_up"], first_row, 2 * gate);
        match matrix {
            Matrix::Query(layer) if fused => qkv(layer, 0),
            Matrix::Key(layer) if fused => qkv(layer, query),
            Matrix::Value(layer) if fused => qkv(layer, query + kv),
            Matrix::Gate(layer) if fused => gate_up(layer, 0),
            Matrix::Up(layer) if fused => gate_up(layer, gate),
            Matrix::Embedding => whole(None, ["embed_tokens", "token_embd"]),
            Matrix::Output => whole(None, ["lm_head", "output"]),
            Matrix::Query(layer) => whole(Some(layer), QUERY),
            Matrix::Key(layer) => whole(Some(layer), KEY),
            Matrix::Value(layer) => whole(Some(layer), VALUE),
            Matrix::AttentionOutput(layer) => whole(Some(layer), ["self_attn.o_proj", "attn_output"]),
            Matrix::Gate(layer) => whole(Some(layer), ["mlp.gate_proj", "ffn_gate"]),
            Matrix::Up(layer) => whole(Some(layer), ["mlp.up_proj", "ffn_up"]),
            Matrix::Down(layer) => whole(Some(layer), ["mlp.down_proj", "ffn_down"]),
            _ => whole(None, UNNAMED),
        }
    }

    /// The name of a vector.
    pub fn vector(self, vector: Vector, config: &ModelConfig) -> String {
        let norm = |layer, names| self.name(Some(layer), names, "weight");
        match vector {
            Vector::FinalNorm => self.name(None, ["norm", "output_norm"], "weight"),
            Vector::QueryBias(layer) => self.name(Some(layer), QUERY, "bias"),
            Vector::KeyBias(layer) => self.name(Some(layer), KEY, "bias"),
            Vector::ValueBias(layer) => self.name(Some(layer), VALUE, "bias"),
            Vector::QueryNorm(layer) => norm(layer, ["self_attn.q_norm", "attn_q_norm"]),
            Vector::KeyNorm(layer) => norm(layer, ["self_attn.k_norm", "attn_k_norm"]),
            Vector::MixerNorm(layer) => norm(layer, ["input_layernorm", "attn_norm"]),
            Vector::MixerOutputNorm(layer) => norm(layer, ["post_attention_layernorm", "post_attention_norm"]),
            Vector::FeedForwardNorm(layer) if config.output_norms => {
                norm(layer, ["pre_feedforward_layernorm", "ffn_norm"])
            }
            Vector::FeedForwardNorm(layer) => norm(layer, ["post_attention_layernorm", "ffn_norm"]),
            Vector::FeedForwardOutputNorm(layer) => norm(layer, ["post_feedforward_layernorm", "post_ffw_norm"]),
            _ => self.name(None, UNNAMED, "weight"),
        }
    }

    fn name(self, layer: Option<usize>, names: Names, part: &str) -> String {
        match layer {
            Some(layer) => format!("{}{layer}.{}.{part}", self.layer_prefix(), self.pick(names)),
            None => format!("{}.{part}", self.pick(names)),
        }
    }

    fn pick(self, names: Names) -> &'static str {
        names[self as usize]
    }
}

/// A name in each [`Format`].
type Names = [&'static str; 2];

/// For the parts that no family has.
const UNNAMED: Names = ["unnamed"; 2];
const QUERY: Names = ["self_attn.q_proj", "attn_q"];
const KEY: Names = ["self_attn.k_proj", "attn_k"];
const VALUE: Names = ["self_attn.v_proj", "attn_v"];
