//! How each kind of network is wired. In all of them, `x` is the residual stream.

mod decoder;
mod encoders;
mod vision;

pub use vision::{Projector, ProjectorNorm, Tower};

use super::Matrix::*;
use super::Vector::*;
use super::network::{Head, Index, Linear, Network, Norm, Op, Out, Pointwise, Value};
use super::{Attention, Matrix, ModelConfig, Vector};

/// The kinds of network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wiring {
    /// Llama and its relatives, which write text.
    Decoder,
    /// BERT, which turns whole texts into hidden states. It needs tables of positions and of token types.
    Bert,
    /// ModernBERT, which has rotations, windows and gates where BERT has none.
    ModernBert,
    /// A decoder's layers and its last norm, which give hidden states in place of logits.
    HeadlessDecoder,
    /// A vision tower, which turns the patches of an image into hidden states.
    Tower(Tower),
    /// What turns a vision tower's hidden states into embeddings for a decoder.
    Projector(Projector),
}

impl Wiring {
    /// Whether the model is an encoder: its hidden states are pooled into a vector or a score for each text.
    pub fn embeds_text(self) -> bool {
        match self {
            Self::Bert | Self::ModernBert | Self::HeadlessDecoder => true,
            Self::Decoder | Self::Tower(_) | Self::Projector(_) => false,
        }
    }
}

impl ModelConfig {
    /// The operations that run the model.
    pub fn network(&self) -> Network {
        match self.wiring {
            Wiring::Decoder => decoder::decoder(self),
            Wiring::Bert => encoders::bert(self),
            Wiring::ModernBert => encoders::modern_bert(self),
            Wiring::HeadlessDecoder => encoders::headless_decoder(self),
            Wiring::Tower(kind) => vision::tower(self, kind),
            Wiring::Projector(projector) => vision::projector(self, projector),
        }
    }
}

/// Adds a feed-forward block with biases and no gate to the residual stream.
fn plain_mlp(net: &mut Builder, n: usize, input: Value, x: Value) {
    let up = net.value(net.config.layers[n].feed_forward_size);
    net.push(project(input, Up(n), Some(UpBias(n)), Out::Store(up)));
    net.push(Op::Pointwise { kind: Pointwise::Activate(net.config.activation), value: up });
    net.push(project(up, Down(n), Some(DownBias(n)), Out::Add(x)));
}

fn gated_mlp(config: &ModelConfig, n: usize, norm: Option<Vector>, input: Value, hidden: Value, out: Out) -> Op {
    Op::GatedMlp { norm, input, gate_up_down: [Gate(n), Up(n), Down(n)], activation: config.activation, hidden, out }
}

/// Attention, up to its output projection.
fn attention(net: &mut Builder, n: usize, heads: Attention, norm: Option<Vector>, x: Value) -> Value {
    let part = |matrix, rows, bias| Linear { matrix, rows, bias: heads.qkv_bias.then_some(bias) };
    let mut parts = vec![part(Query(n), heads.query_size(), QueryBias(n))];
    if heads.shared_kv.is_none() {
        parts
            .extend([part(Key(n), heads.kv_size(), KeyBias(n)), part(Matrix::Value(n), heads.kv_size(), ValueBias(n))]);
    }
    parts.extend(heads.gate.map(|_| unbiased(AttentionGate(n), heads.gate_size())));
    let (qkv, out) = (net.linear(norm, x, parts), net.value(heads.query_size()));
    net.push(attend(net.config, n, heads, qkv, out));
    out
}

fn attend(config: &ModelConfig, n: usize, heads: Attention, qkv: Value, out: Value) -> Op {
    // Only a decoder needs a layer's keys and values after that layer. In any other network, layers with the same heads
    // write over one cache, unless some layer reads another's.
    let may_reuse = config.wiring != Wiring::Decoder && config.attentions().all(|other| other.shared_kv.is_none());
    let shape = |heads: &Attention| (heads.kv_heads, heads.head_size, heads.pool());
    let first_alike = config.layers.iter().position(|layer| layer.attention().map(shape) == Some(shape(&heads)));
    let cache_layer = heads.shared_kv.or(first_alike.filter(|_| may_reuse)).unwrap_or(n);
    Op::Attention { layer: n, cache_layer, heads, qkv, out }
}

fn unbiased(matrix: Matrix, rows: usize) -> Linear {
    Linear { matrix, rows, bias: None }
}

fn project(input: Value, matrix: Matrix, bias: Option<Vector>, out: Out) -> Op {
    Op::Linear { norm: None, input, parts: vec![Linear { matrix, rows: out.value().width, bias }], out }
}

fn layer_norm(input: Value, weights: Vector, bias: impl Into<Option<Vector>>, out: Value) -> Op {
    Op::Norm { kind: Norm::Layer { bias: bias.into() }, weights, size: input.width, input, out }
}

/// A list of operations in the making. Layers use the same values in turn, so that activations take little memory.
struct Builder<'a> {
    config: &'a ModelConfig,
    ops: Vec<Op>,
    values: Vec<Value>,
    /// The number of values that were made before the first layer, and so last to the end.
    lasting: Option<usize>,
    /// The values of earlier layers that this one has not taken.
    free: Vec<Value>,
}

impl<'a> Builder<'a> {
    fn new(config: &'a ModelConfig) -> Self {
        Self { config, ops: vec![], values: vec![], lasting: None, free: vec![] }
    }

    /// Frees the values that the last layer took.
    fn start_layer(&mut self) {
        self.free = self.values[*self.lasting.get_or_insert(self.values.len())..].to_vec();
    }

    fn value(&mut self, width: usize) -> Value {
        if let Some(free) = self.free.iter().position(|value| value.width == width) {
            return self.free.remove(free);
        }
        let value = Value { index: self.values.len(), width };
        self.values.push(value);
        value
    }

    fn push(&mut self, op: Op) {
        self.ops.push(op);
    }

    fn input(&mut self) -> Value {
        let out = self.value(self.config.input_size);
        self.push(Op::Input { first: 0, out: Out::Store(out) });
        out
    }

    fn embed_tokens(&mut self, table: Matrix, width: usize, scale: f32) -> Value {
        let (value, rows) = (self.value(width), self.config.vocab_size);
        self.push(Op::Embed { table, rows, index: Index::Token, scale, out: Out::Store(value) });
        value
    }

    fn linear(&mut self, norm: Option<Vector>, input: Value, parts: Vec<Linear>) -> Value {
        let value = self.value(parts.iter().map(|part| part.rows).sum());
        self.push(Op::Linear { norm, input, parts, out: Out::Store(value) });
        value
    }

    fn rms_norm(&mut self, input: Value, weights: Vector) -> Value {
        let out = self.value(input.width);
        self.push(Op::Norm { kind: Norm::Rms, weights, size: input.width, input, out });
        out
    }

    /// Adds the result of an operation to the residual stream, through an RMSNorm if one is given.
    fn residual_add(&mut self, x: Value, norm: Option<Vector>, op: impl FnOnce(Out) -> Op) {
        let Some(weights) = norm else { return self.push(op(Out::Add(x))) };
        let result = self.value(x.width);
        self.push(op(Out::Store(result)));
        self.push(Op::Norm { kind: Norm::Added, weights, size: x.width, input: result, out: x });
    }

    fn finish(self, output: Value, head: Option<Head>) -> Network {
        Network::new(self.config, self.ops, self.values, output, head)
    }
}
