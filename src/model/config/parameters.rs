//! The matrices and vectors that a model has, and their sizes.

use super::{Mixer, ModelConfig};

/// A weight matrix, with its layer. A row holds the weights of one output.
#[allow(missing_docs, reason = "the formulas define them")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Matrix {
    Embedding,
    Output,
    PositionEmbedding,
    LayerEmbedding,
    LayerEmbeddingProjection,
    Query(usize),
    Key(usize),
    Value(usize),
    AttentionGate(usize),
    AttentionOutput(usize),
    ConvolutionInput(usize),
    ConvolutionOutput(usize),
    DeltaInput(usize),
    DeltaDecay(usize),
    DeltaBeta(usize),
    DeltaGate(usize),
    DeltaOutput(usize),
    Gate(usize),
    Up(usize),
    Down(usize),
    LayerInputGate(usize),
    LayerInputOutput(usize),
}

/// A norm's weights, a bias or a filter, with its layer.
#[allow(missing_docs, reason = "the formulas define them")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vector {
    FinalNorm,
    MixerNorm(usize),
    MixerOutputNorm(usize),
    FeedForwardNorm(usize),
    FeedForwardOutputNorm(usize),
    QueryBias(usize),
    KeyBias(usize),
    ValueBias(usize),
    QueryNorm(usize),
    KeyNorm(usize),
    /// The taps of one channel after another. The last tap multiplies the token's own input.
    Filter(usize),
    /// Below zero: it is `−exp(A_log)`.
    DecayRate(usize),
    DecayBias(usize),
    DeltaNorm(usize),
    LayerEmbeddingNorm,
    LayerInputNorm(usize),
    /// One number.
    LayerScale(usize),
    /// The embedding of an encoder's first token type.
    TokenType,
    EmbeddingNorm,
    EmbeddingNormBias,
    AttentionOutputBias(usize),
    MixerOutputNormBias(usize),
    UpBias(usize),
    DownBias(usize),
    FeedForwardOutputNormBias(usize),
}

/// A matrix that a layer may have, given the layer's number.
pub type MatrixKind = fn(usize) -> Matrix;

impl ModelConfig {
    /// The rows and columns of a matrix that the model has.
    pub fn shape(&self, matrix: Matrix) -> (usize, usize) {
        use Matrix::*;
        let attention = |n: usize| self.layers[n].attention().copied().unwrap_or_default();
        let rule = |n: usize| self.layers[n].delta_rule().copied().unwrap_or_default();
        let (hidden, layer_embedding) = (self.hidden_size, self.layer_embedding_size.unwrap_or(0));
        match matrix {
            Embedding | Output => (self.vocab_size, hidden),
            PositionEmbedding => (self.encoder_positions.unwrap_or(0), hidden),
            LayerEmbedding => (self.vocab_size, self.layers.len() * layer_embedding),
            LayerEmbeddingProjection => (self.layers.len() * layer_embedding, hidden),
            Query(n) => (attention(n).query_size(), hidden),
            Key(n) | Value(n) => (attention(n).kv_size(), hidden),
            AttentionGate(n) => (attention(n).gate_size(), hidden),
            AttentionOutput(n) => (hidden, attention(n).query_size()),
            ConvolutionInput(_) => (3 * hidden, hidden),
            ConvolutionOutput(_) => (hidden, hidden),
            DeltaInput(n) => (rule(n).qkv_size(), hidden),
            DeltaDecay(n) | DeltaBeta(n) => (rule(n).value_heads, hidden),
            DeltaGate(n) => (rule(n).output_size(), hidden),
            DeltaOutput(n) => (hidden, rule(n).output_size()),
            Gate(n) | Up(n) => (self.layers[n].feed_forward_size, hidden),
            Down(n) => (hidden, self.layers[n].feed_forward_size),
            LayerInputGate(_) => (layer_embedding, hidden),
            LayerInputOutput(_) => (hidden, layer_embedding),
        }
    }

    /// The length of a vector that the model has.
    pub fn length(&self, vector: Vector) -> usize {
        use Vector::*;
        match vector {
            QueryBias(n) => self.shape(Matrix::Query(n)).0,
            KeyBias(n) | ValueBias(n) => self.shape(Matrix::Key(n)).0,
            QueryNorm(n) | KeyNorm(n) => self.layers[n].attention().map_or(0, |attention| attention.head_size),
            Filter(n) => match self.layers[n].mixer {
                Mixer::Attention(_) => 0,
                Mixer::ShortConvolution { taps } => self.hidden_size * taps,
                Mixer::DeltaRule(rule) => rule.qkv_size() * rule.taps,
            },
            DecayRate(n) | DecayBias(n) => self.shape(Matrix::DeltaDecay(n)).0,
            DeltaNorm(n) => self.layers[n].delta_rule().map_or(0, |rule| rule.value_size),
            LayerEmbeddingNorm => self.layer_embedding_size.unwrap_or(0),
            LayerScale(_) => 1,
            UpBias(n) => self.layers[n].feed_forward_size,
            _ => self.hidden_size,
        }
    }

    /// Every matrix that the model has.
    pub fn matrices(&self) -> impl Iterator<Item = Matrix> + use<> {
        use Matrix::*;
        let mut all = vec![Embedding];
        add(&mut all, self.is_encoder(), &[PositionEmbedding]);
        add(&mut all, self.layer_embedding_size.is_some(), &[LayerEmbedding, LayerEmbeddingProjection]);
        for n in 0..self.layers.len() {
            all.extend(self.layer_matrices(n).into_iter().map(|kind| kind(n)));
        }
        add(&mut all, !self.tied_output && !self.is_encoder(), &[Output]);
        all.into_iter()
    }

    /// The matrices that a layer has.
    pub fn layer_matrices(&self, n: usize) -> Vec<MatrixKind> {
        use Matrix::*;
        let mut all: Vec<MatrixKind> = Vec::new();
        match self.layers[n].mixer {
            Mixer::Attention(attention) => {
                all.push(Query);
                add(&mut all, attention.shared_kv.is_none(), &[Key, Value]);
                add(&mut all, attention.gate.is_some(), &[AttentionGate]);
                all.push(AttentionOutput);
            }
            Mixer::ShortConvolution { .. } => all.extend([ConvolutionInput, ConvolutionOutput]),
            Mixer::DeltaRule(_) => all.extend([DeltaInput, DeltaDecay, DeltaBeta, DeltaGate, DeltaOutput]),
        }
        add(&mut all, !self.is_encoder(), &[Gate]);
        all.extend([Up, Down]);
        add(&mut all, self.layer_embedding_size.is_some(), &[LayerInputGate, LayerInputOutput]);
        all
    }

    /// Every vector that the model has.
    pub fn vectors(&self) -> impl Iterator<Item = Vector> + use<> {
        use Vector::*;
        let (is_encoder, has_layer_embedding) = (self.is_encoder(), self.layer_embedding_size.is_some());
        let mut all = if is_encoder { vec![TokenType, EmbeddingNorm, EmbeddingNormBias] } else { vec![FinalNorm] };
        add(&mut all, has_layer_embedding, &[LayerEmbeddingNorm]);
        for (n, layer) in self.layers.iter().enumerate() {
            match layer.mixer {
                Mixer::Attention(attention) => {
                    let has_kv = attention.shared_kv.is_none();
                    add(&mut all, attention.qkv_bias, &[QueryBias(n)]);
                    add(&mut all, attention.qkv_bias && has_kv, &[KeyBias(n), ValueBias(n)]);
                    add(&mut all, attention.head_norms, &[QueryNorm(n)]);
                    add(&mut all, attention.head_norms && has_kv, &[KeyNorm(n)]);
                }
                Mixer::ShortConvolution { .. } => all.push(Filter(n)),
                Mixer::DeltaRule(_) => all.extend([Filter(n), DecayRate(n), DecayBias(n), DeltaNorm(n)]),
            }
            add(&mut all, !is_encoder, &[MixerNorm(n), FeedForwardNorm(n)]);
            add(&mut all, is_encoder || self.output_norms, &[MixerOutputNorm(n), FeedForwardOutputNorm(n)]);
            add(&mut all, is_encoder, &[MixerOutputNormBias(n), FeedForwardOutputNormBias(n)]);
            add(&mut all, is_encoder, &[AttentionOutputBias(n), UpBias(n), DownBias(n)]);
            add(&mut all, has_layer_embedding, &[LayerInputNorm(n), LayerScale(n)]);
        }
        all.into_iter()
    }
}

fn add<T: Copy>(list: &mut Vec<T>, condition: bool, items: &[T]) {
    if condition {
        list.extend(items);
    }
}
