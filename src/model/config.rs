//! A decoder-only transformer, described once for both backends.
//!
//! ```text
//! x = embedding[token] × embedding_scale
//! each layer:
//!     q, k, v = Query, Key, Value · rms_norm(x, AttentionNorm)         + biases, if qkv_bias
//!     q, k    = rope(q), rope(k)                                   each head normed first, if head_norms
//!     x      += AttentionOutput · attention(q, k, v)               normed first, if output_norms
//!     h       = rms_norm(x, FeedForwardNorm)
//!     x      += Down · (activation(Gate · h) × (Up · h))           normed first, if output_norms
//! logits = Output · rms_norm(x, FinalNorm)
//!
//! rms_norm(x, w) = x / sqrt(mean(x²) + norm_epsilon) × w
//! ```

/// The shape of a model. Loading has checked that the sizes are above zero and agree with the weights.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelConfig {
    /// Rows of the embedding, and so the number of logits.
    pub vocab_size: usize,
    /// The width of the residual stream.
    pub hidden_size: usize,
    /// The width of the feed-forward block.
    pub feed_forward_size: usize,
    /// Query heads, a multiple of `kv_heads`.
    pub heads: usize,
    /// Key and value heads. Query head `h` reads number `h / (heads / kv_heads)`.
    pub kv_heads: usize,
    /// The width of a head: a multiple of 4, at most 256.
    pub head_size: usize,
    /// Added under the root of every norm.
    pub norm_epsilon: f32,
    /// Multiplies the embedding of an input token.
    pub embedding_scale: f32,
    /// Multiplies the product of a query and a key.
    pub attention_scale: f32,
    /// The gate's function.
    pub activation: Activation,
    /// Whether queries, keys and values have a bias.
    pub qkv_bias: bool,
    /// Whether each head of the queries and keys is normed.
    pub head_norms: bool,
    /// Whether each block's output is normed before it joins the residual stream.
    pub output_norms: bool,
    /// Whether the embedding is also the output matrix, so that [`Matrix::Output`] does not exist.
    pub tied_output: bool,
    /// The rotations that layers use.
    pub ropes: Vec<Rope>,
    /// The layers, in order.
    pub layers: Vec<Layer>,
}

/// The function on a feed-forward gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// x · sigmoid(x)
    Silu,
    /// GELU in its tanh form.
    GeluTanh,
}

/// A rotary embedding over the first `2 × frequencies.len()` values of a head; the rest pass unchanged.
#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    /// Values `i` and `i + frequencies.len()` turn by `position × frequencies[i]`.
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

/// What differs from layer to layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layer {
    /// An index into [`ModelConfig::ropes`].
    pub rope: usize,
    /// How many positions a token sees, its own included. Absent, it sees all before it.
    pub window: Option<usize>,
}

/// A weight matrix, with its layer. A row holds the weights of one output.
#[allow(missing_docs, reason = "the module's formula defines them")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Matrix {
    Embedding,
    Output,
    Query(usize),
    Key(usize),
    Value(usize),
    AttentionOutput(usize),
    Gate(usize),
    Up(usize),
    Down(usize),
}

/// A norm's weights or a bias, with its layer.
#[allow(missing_docs, reason = "the module's formula defines them")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vector {
    FinalNorm,
    AttentionNorm(usize),
    FeedForwardNorm(usize),
    QueryBias(usize),
    KeyBias(usize),
    ValueBias(usize),
    QueryNorm(usize),
    KeyNorm(usize),
    AttentionOutputNorm(usize),
    FeedForwardOutputNorm(usize),
}

impl ModelConfig {
    /// The width of all query heads together.
    pub fn query_size(&self) -> usize {
        self.heads * self.head_size
    }

    /// The width of all key heads together, and of all value heads.
    pub fn kv_size(&self) -> usize {
        self.kv_heads * self.head_size
    }

    /// The width of the queries, keys and values side by side.
    pub fn qkv_size(&self) -> usize {
        self.query_size() + 2 * self.kv_size()
    }

    /// The matrix that gives the logits.
    pub fn logits_matrix(&self) -> Matrix {
        if self.tied_output { Matrix::Embedding } else { Matrix::Output }
    }

    /// The weights in all matrices, and so about the multiplications that a token takes.
    pub fn weight_count(&self) -> u64 {
        self.matrices().map(|matrix| self.shape(matrix)).map(|(rows, columns)| rows as u64 * columns as u64).sum()
    }

    /// The cache's bytes for one token: keys and values in f16, in every layer.
    pub fn slot_bytes(&self) -> u64 {
        self.layers.len() as u64 * self.kv_size() as u64 * 4
    }

    /// The rows and columns of a matrix.
    pub fn shape(&self, matrix: Matrix) -> (usize, usize) {
        match matrix {
            Matrix::Embedding | Matrix::Output => (self.vocab_size, self.hidden_size),
            Matrix::Query(_) => (self.query_size(), self.hidden_size),
            Matrix::Key(_) | Matrix::Value(_) => (self.kv_size(), self.hidden_size),
            Matrix::AttentionOutput(_) => (self.hidden_size, self.query_size()),
            Matrix::Gate(_) | Matrix::Up(_) => (self.feed_forward_size, self.hidden_size),
            Matrix::Down(_) => (self.hidden_size, self.feed_forward_size),
        }
    }

    /// The length of a vector.
    pub fn length(&self, vector: Vector) -> usize {
        match vector {
            Vector::QueryBias(_) => self.query_size(),
            Vector::KeyBias(_) | Vector::ValueBias(_) => self.kv_size(),
            Vector::QueryNorm(_) | Vector::KeyNorm(_) => self.head_size,
            _ => self.hidden_size,
        }
    }

    /// Every matrix that the model has.
    pub fn matrices(&self) -> impl Iterator<Item = Matrix> + use<> {
        use Matrix::*;
        let kinds = [Query, Key, Value, AttentionOutput, Gate, Up, Down];
        let layers = (0..self.layers.len()).flat_map(move |layer| kinds.map(|kind| kind(layer)));
        [Embedding].into_iter().chain(layers).chain((!self.tied_output).then_some(Output))
    }

    /// Every vector that the model has.
    pub fn vectors(&self) -> impl Iterator<Item = Vector> + use<> {
        use Vector::*;
        let mut kinds = vec![AttentionNorm, FeedForwardNorm];
        if self.qkv_bias {
            kinds.extend([QueryBias, KeyBias, ValueBias]);
        }
        if self.head_norms {
            kinds.extend([QueryNorm, KeyNorm]);
        }
        if self.output_norms {
            kinds.extend([AttentionOutputNorm, FeedForwardOutputNorm]);
        }
        let layers = self.layers.len();
        kinds.into_iter().flat_map(move |kind| (0..layers).map(kind)).chain([FinalNorm])
    }
}
