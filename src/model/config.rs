//! A model, described once for both backends. A part in brackets is there if the model has its weights.
//!
//! ```text
//! x = Embedding[token] × embedding_scale
//! each layer:
//!     x += [MixerOutputNorm] of mixer(MixerNorm of x)
//!     h  = FeedForwardNorm of x
//!     x += [FeedForwardOutputNorm] of Down · (activation(Gate · h) × (Up · h))
//! logits = soft_cap(Output · FinalNorm of x)
//!
//! RMSNorm with weights w:   x / sqrt(mean(x²) + norm_epsilon) × w
//! ```
//!
//! [`Mixer`] defines the mixers. Per-layer embeddings and encoders are defined at their fields of [`ModelConfig`].

mod layer;
mod parameters;

pub use layer::*;
pub use parameters::*;

/// The shape of a model. Loading has checked that the sizes are above zero and agree with the weights.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelConfig {
    /// Rows of the embedding, and so the number of logits.
    pub vocab_size: usize,
    /// The width of the residual stream.
    pub hidden_size: usize,
    /// Added under the root of every norm.
    pub norm_epsilon: f32,
    /// Multiplies the embedding of an input token.
    pub embedding_scale: f32,
    /// The function in the feed-forward blocks.
    pub activation: Activation,
    /// Whether each block's output is normed before it joins the residual stream.
    pub output_norms: bool,
    /// Whether the embedding is also the output matrix, so that [`Matrix::Output`] does not exist.
    pub tied_output: bool,
    /// Logits become `cap × tanh(logit / cap)`.
    pub soft_cap: Option<f32>,
    /// How queries grow with their position.
    pub query_scaling: Option<QueryScaling>,
    /// The width of each layer's own embedding of a token, in a model that has those. With `p` for it:
    ///
    /// ```text
    /// e = (LayerEmbeddingNorm of (LayerEmbeddingProjection · x / √hidden_size) + LayerEmbedding[token] × √p) / √2
    /// each layer, at its end:
    ///     x += LayerInputNorm of LayerInputOutput · (activation(LayerInputGate · x) × the layer's p values of e)
    ///     x *= LayerScale
    /// ```
    pub layer_embedding_size: Option<usize>,
    /// The number of positions, in a BERT encoder. It has no logits, and its layers are not those above:
    ///
    /// ```text
    /// x = EmbeddingNorm of (Embedding[token] × embedding_scale + PositionEmbedding[position] + TokenType)
    /// each layer:
    ///     x = MixerOutputNorm of (x + attention(x) + AttentionOutputBias)
    ///     x = FeedForwardOutputNorm of (x + Down · activation(Up · x + UpBias) + DownBias)
    ///
    /// LayerNorm with weights w and bias b:   (x − mean(x)) / sqrt(variance(x) + norm_epsilon) × w + b
    /// ```
    pub encoder_positions: Option<usize>,
    /// The rotations that layers use.
    pub ropes: Vec<Rope>,
    /// The layers, in order.
    pub layers: Vec<Layer>,
}

/// The function in a feed-forward block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// x · sigmoid(x)
    Silu,
    /// GELU in its tanh form.
    GeluTanh,
    /// GELU in its exact form, which only encoders have.
    Gelu,
}

/// A rotary embedding over the first `2 × frequencies.len()` values of a head; the rest pass unchanged.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    /// Values `i` and `i + frequencies.len()` turn by `position × frequencies[i]`. Some may be zero.
    pub frequencies: Vec<f32>,
    /// Multiplies the sine and the cosine.
    pub magnitude: f32,
}

impl Rope {
    /// The cosine and sine of each frequency at a position, times the magnitude. The angle is rounded to 32 bits, as it
    /// was when the model was trained.
    pub fn cos_sin(&self, position: usize) -> impl Iterator<Item = [f32; 2]> {
        let angles = self.frequencies.iter().map(move |frequency| (position as f32 * frequency).sin_cos());
        angles.map(|(sin, cos)| [cos * self.magnitude, sin * self.magnitude])
    }
}

/// Queries are multiplied by `1 + beta × ln(1 + ⌊position / period⌋)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueryScaling {
    /// How much they grow.
    pub beta: f32,
    /// The positions between one step up and the next. Above zero.
    pub period: usize,
}

impl ModelConfig {
    /// A decoder with these layers, a tied output and nothing that Llama lacks.
    pub fn new(vocab_size: usize, hidden_size: usize, ropes: Vec<Rope>, layers: Vec<Layer>) -> Self {
        Self {
            vocab_size,
            hidden_size,
            norm_epsilon: 1e-5,
            embedding_scale: 1.0,
            activation: Activation::Silu,
            output_norms: false,
            tied_output: true,
            soft_cap: None,
            query_scaling: None,
            layer_embedding_size: None,
            encoder_positions: None,
            ropes,
            layers,
        }
    }

    /// Whether the model turns whole texts into vectors, and has no logits.
    pub fn is_encoder(&self) -> bool {
        self.encoder_positions.is_some()
    }

    /// What multiplies the queries at a position.
    pub fn query_factor(&self, position: usize) -> f32 {
        self.query_scaling
            .map_or(1.0, |QueryScaling { beta, period }| 1.0 + beta * ((position / period) as f32).ln_1p())
    }

    /// The attention of each layer that has one.
    pub fn attentions(&self) -> impl Iterator<Item = &Attention> {
        self.layers.iter().filter_map(Layer::attention)
    }

    /// The delta rule of each layer that has one.
    pub fn delta_rules(&self) -> impl Iterator<Item = &DeltaRule> {
        self.layers.iter().filter_map(Layer::delta_rule)
    }

    /// Whether the model has recurrent states, which batches must scan.
    pub fn has_delta_rule(&self) -> bool {
        self.delta_rules().next().is_some()
    }

    /// The layers up to the last that keeps anything of a token. Only tokens whose logits are wanted need the rest.
    pub fn caching_layers(&self) -> usize {
        let caches = |layer: &Layer| layer.attention().is_none_or(|attention| attention.shared_kv.is_none());
        self.layers.iter().rposition(caches).map_or(0, |last| last + 1)
    }

    /// The matrix that gives the logits.
    pub fn logits_matrix(&self) -> Matrix {
        if self.tied_output { Matrix::Embedding } else { Matrix::Output }
    }

    /// The weights in all matrices but the per-layer embeddings, and so about the multiplications that a token takes.
    pub fn weight_count(&self) -> u64 {
        let multiplied = self.matrices().filter(|&matrix| matrix != Matrix::LayerEmbedding);
        multiplied.map(|matrix| self.shape(matrix)).map(|(rows, columns)| rows as u64 * columns as u64).sum()
    }

    /// The cache's bytes for one token, in f16: keys, values and the inputs of short convolutions.
    pub fn slot_bytes(&self) -> u64 {
        let values = |layer: &Layer| match layer.mixer {
            Mixer::Attention(attention) if attention.shared_kv.is_none() => 2 * attention.kv_size() as u64,
            Mixer::ShortConvolution { .. } => self.hidden_size as u64,
            _ => 0,
        };
        2 * self.layers.iter().map(values).sum::<u64>()
    }
}
