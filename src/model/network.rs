//! A model as a flat list of coarse operations. The CPU interprets the list, and the GPU lowers it to dispatches.
//!
//! It is not a tensor graph: nothing rewrites it, and each operation is large enough for a backend to fuse in its own
//! way. `wiring/` makes the list, and every size is a fold over it.

use indexmap::IndexMap;

use super::cache::widest_window;
use super::{Activation, Attention, DeltaRule, Matrix, Mixture, ModelConfig, QueryScaling, Rope, Vector};

/// What a backend runs.
#[derive(Clone, Debug)]
pub struct Network {
    /// The operations, in order.
    pub ops: Vec<Op>,
    /// Every value that they use, by its index.
    pub values: Vec<Value>,
    /// The value that holds the hidden states after the last operation.
    pub output: Value,
    /// What makes logits of the hidden states. A network without it answers only queries for the states themselves.
    pub head: Option<Head>,
    /// The number of tokens in the vocabulary.
    pub vocab_size: usize,
    /// Added under the root of every norm.
    pub norm_epsilon: f32,
    /// The rotations that attention uses.
    pub ropes: Vec<Rope>,
    /// The most tokens that a row reads in the window pool, its own included, if the network has a sliding window.
    pub window: Option<usize>,
    query_scaling: Option<QueryScaling>,
    matrices: IndexMap<Matrix, Shape>,
    vectors: IndexMap<Vector, Shape>,
}

/// Rows and columns.
pub type Shape = (usize, usize);

/// Activations: `width` numbers for each row of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Value {
    pub index: usize,
    pub width: usize,
}

/// Where an operation's result goes.
#[derive(Clone, Copy, Debug)]
pub enum Out {
    /// The result replaces the value.
    Store(Value),
    /// The result is added to the value, as in a residual add.
    Add(Value),
}

/// One step of a network. A `norm` is the weights of an RMSNorm of the input.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Op {
    /// `table[index] × scale`, from a table of so many rows.
    Embed { table: Matrix, rows: usize, index: Index, scale: f32, out: Out },
    /// The batch's own embeddings, such as an image's, from the column `first` on. Rows with none stay as they are.
    Input { first: usize, out: Out },
    /// Copies `input` into `out`, from the column `first` on. `bounds` are a minimum and a maximum to clamp it to.
    Copy { input: Value, bounds: Option<[Vector; 2]>, out: Value, first: usize },
    /// The products with up to four matrices, side by side. Either all have a bias, or none has.
    Linear { norm: Option<Vector>, input: Value, parts: Vec<Linear>, out: Out },
    /// `down · (activation(gate · input) × (up · input))`. A backend may keep the middle in `hidden`.
    GatedMlp {
        norm: Option<Vector>,
        input: Value,
        gate_up_down: [Matrix; 3],
        activation: Activation,
        hidden: Value,
        out: Out,
    },
    /// The weighted sum of the experts that each row chooses: see [`Experts`](super::Experts).
    Experts(Mixture),
    /// Norms and rotates the heads of `qkv`, writes its keys and values to the cache of `cache_layer`, and attends. Any
    /// gates of the output follow the values.
    Attention { layer: usize, cache_layer: usize, heads: Attention, qkv: Value, out: Value },
    /// `c × Filter ∗ (b × x)`, where `input` is `b`, `c` and `x` side by side.
    ShortConvolution { layer: usize, taps: usize, input: Value, out: Value },
    /// The same with a square filter, which is centred on each of a run's rows as a patch in a grid. It keeps nothing.
    GridConvolution { layer: usize, side: usize, input: Value, out: Value },
    /// The delta rule up to its output matrix, where `input` is a record and then the gates: see [`DeltaRule`].
    DeltaRule { layer: usize, rule: DeltaRule, input: Value, out: Value },
    /// Norms each run of `size` numbers of `input`.
    Norm { kind: Norm, weights: Vector, size: usize, input: Value, out: Value },
    /// Changes each number in place.
    Pointwise { kind: Pointwise, value: Value },
    /// No later operation writes a cache, so only the rows that have queries need to go on.
    KeepQueriedRows,
}

/// What picks the row of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// The token.
    Token,
    /// The token's position in its sequence.
    Position,
    /// Which text of a pair the token belongs to.
    TokenType,
}

/// A matrix with so many rows, and a number to add for each.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Linear {
    pub matrix: Matrix,
    pub rows: usize,
    pub bias: Option<Vector>,
}

/// What [`Op::Norm`] leaves in `out`. `RMSNorm(x)` is `x / sqrt(mean(x²) + norm_epsilon) × weights`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Norm {
    /// `RMSNorm(input)`
    Rms,
    /// `RMSNorm(input − mean(input)) + bias`, which is a LayerNorm.
    Layer { bias: Option<Vector> },
    /// `out + RMSNorm(input)`, over whole rows.
    Added,
    /// `(out + RMSNorm(input × input_scale)) / √2`
    Averaged { input_scale: f32 },
}

/// What [`Op::Pointwise`] makes of each number `x`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Pointwise {
    /// `activation(x)`
    Activate(Activation),
    /// `activation(x) × factor`, with the factors from column `first` on.
    ActivatedGate { activation: Activation, factors: Value, first: usize },
    /// `x ×` the one number of a vector.
    Scale(Vector),
}

/// The logits are `matrix · RMSNorm(hidden state)`, and then `soft_cap × tanh(logit / soft_cap)`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the formula defines them")]
pub struct Head {
    pub norm: Vector,
    pub matrix: Matrix,
    pub soft_cap: Option<f32>,
}

impl Out {
    /// The value that is written.
    pub fn value(self) -> Value {
        let (Self::Store(value) | Self::Add(value)) = self;
        value
    }
}

impl Op {
    fn matrices(&self) -> Vec<(Matrix, Shape)> {
        match *self {
            Self::Embed { table, rows, out, .. } => vec![(table, (rows, out.value().width))],
            Self::Linear { input, ref parts, .. } => {
                parts.iter().map(|part| (part.matrix, (part.rows, input.width))).collect()
            }
            Self::GatedMlp { input, gate_up_down: [gate, up, down], hidden, out, .. } => {
                let widening = (hidden.width, input.width);
                vec![(gate, widening), (up, widening), (down, (out.value().width, hidden.width))]
            }
            Self::Experts(mixture) => mixture.matrices(),
            _ => vec![],
        }
    }

    fn vectors(&self) -> Vec<(Vector, Shape)> {
        let row = |vector, length| (vector, (1, length));
        match *self {
            Self::Linear { norm, input, ref parts, .. } => {
                let biases = parts.iter().filter_map(|part| Some(row(part.bias?, part.rows)));
                norm.map(|norm| row(norm, input.width)).into_iter().chain(biases).collect()
            }
            Self::GatedMlp { norm, input, .. } => Vec::from_iter(norm.map(|norm| row(norm, input.width))),
            Self::Experts(mixture) => Vec::from_iter(mixture.bias().map(|bias| row(bias, mixture.experts.count))),
            Self::Attention { layer, heads, .. } => {
                heads.norms(layer).into_iter().map(|norm| row(norm, heads.head_size)).collect()
            }
            Self::ShortConvolution { layer, taps, out, .. } => vec![(Vector::Filter(layer), (out.width, taps))],
            Self::GridConvolution { layer, side, out, .. } => vec![(Vector::Filter(layer), (out.width, side * side))],
            Self::Copy { bounds, .. } => bounds.into_iter().flatten().map(|bound| row(bound, 1)).collect(),
            Self::DeltaRule { layer, rule, .. } => vec![
                (Vector::Filter(layer), (rule.qkv_size(), rule.taps)),
                row(Vector::DecayRate(layer), rule.value_heads),
                row(Vector::DecayBias(layer), rule.value_heads),
                row(Vector::DeltaNorm(layer), rule.value_size),
            ],
            Self::Norm { kind: Norm::Layer { bias: Some(bias) }, weights, size, .. } => {
                vec![row(weights, size), row(bias, size)]
            }
            Self::Norm { weights, size, .. } => vec![row(weights, size)],
            Self::Pointwise { kind: Pointwise::Scale(factor), .. } => vec![row(factor, 1)],
            Self::Embed { .. } | Self::Input { .. } | Self::Pointwise { .. } | Self::KeepQueriedRows => vec![],
        }
    }
}

impl Network {
    pub(super) fn new(
        config: &ModelConfig,
        ops: Vec<Op>,
        values: Vec<Value>,
        output: Value,
        head: Option<Head>,
    ) -> Self {
        let head_matrix = head.map(|head| (head.matrix, (config.vocab_size, output.width)));
        let head_norm = head.map(|head| (head.norm, (1, output.width)));
        Self {
            matrices: ops.iter().flat_map(Op::matrices).chain(head_matrix).collect(),
            vectors: ops.iter().flat_map(Op::vectors).chain(head_norm).collect(),
            window: widest_window(&ops),
            ops,
            values,
            output,
            head,
            vocab_size: config.vocab_size,
            norm_epsilon: config.norm_epsilon,
            ropes: config.ropes.clone(),
            query_scaling: config.query_scaling,
        }
    }

    /// Every matrix, in the order of use.
    pub fn matrices(&self) -> impl Iterator<Item = Matrix> {
        self.matrices.keys().copied()
    }

    /// Every vector, in the order of use.
    pub fn vectors(&self) -> impl Iterator<Item = Vector> {
        self.vectors.keys().copied()
    }

    /// The shape of one of the network's matrices.
    pub fn shape(&self, matrix: Matrix) -> Shape {
        self.matrices[&matrix]
    }

    /// The shape of one of the network's vectors. A filter has a row for each channel, and any other is one row.
    pub fn vector_shape(&self, vector: Vector) -> Shape {
        self.vectors[&vector]
    }

    /// The length of one of the network's vectors.
    pub fn length(&self, vector: Vector) -> usize {
        let (rows, columns) = self.vector_shape(vector);
        rows * columns
    }

    /// The numbers in all matrices and vectors.
    pub fn parameter_count(&self) -> u64 {
        self.matrices.values().chain(self.vectors.values()).map(area).sum()
    }

    /// About the multiplications that a token takes: the weights in all matrices, but for the per-layer embeddings and
    /// the experts that it does not run.
    pub fn weight_count(&self) -> u64 {
        let is_dense = |matrix: Matrix| matrix != Matrix::LayerEmbedding && !matrix.holds_experts();
        let dense = self.matrices.iter().filter(|(matrix, _)| is_dense(**matrix)).map(|(_, shape)| area(shape));
        dense.chain(self.mixtures().map(Mixture::used_weights)).sum()
    }

    /// The cost of one more row in a step, as a share of the first row's, given that of a dense network. The row reads
    /// the weights of those of its experts that the first row did not choose.
    pub fn row_cost(&self, dense_cost: f32) -> f32 {
        let unshared = self.mixtures().map(|mixture| {
            mixture.used_weights() as f32 * (1.0 - mixture.experts.used as f32 / mixture.experts.count as f32)
        });
        dense_cost + (1.0 - dense_cost) * unshared.sum::<f32>() / self.weight_count() as f32
    }

    fn mixtures(&self) -> impl Iterator<Item = &Mixture> {
        self.ops.iter().filter_map(|op| if let Op::Experts(mixture) = op { Some(mixture) } else { None })
    }

    /// The logits after a token, which are none without a head.
    pub fn logit_count(&self) -> usize {
        if self.head.is_some() { self.vocab_size } else { 0 }
    }

    /// The width of an embedding that a batch gives as an input, or zero if it can give none.
    pub fn input_size(&self) -> usize {
        let end = |op: &Op| if let Op::Input { first, out } = *op { first + out.value().width } else { 0 };
        self.ops.iter().map(end).max().unwrap_or(0)
    }

    /// The rows of the table that an index picks from, if there is one. That of positions limits a sequence's length.
    pub fn table_rows(&self, wanted: Index) -> Option<usize> {
        self.ops.iter().find_map(|op| match *op {
            Op::Embed { index, rows, .. } if index == wanted => Some(rows),
            _ => None,
        })
    }

    /// The fewest rows that a batch must hold beside a cache of so many slots. A network without a head runs each
    /// sequence whole, since its tokens may all see each other.
    pub fn whole_rows(&self, slots: usize) -> usize {
        if self.head.is_none() { slots } else { 0 }
    }

    /// What multiplies the queries at a position.
    pub fn query_factor(&self, position: usize) -> f32 {
        self.query_scaling
            .map_or(1.0, |QueryScaling { beta, period }| 1.0 + beta * ((position / period) as f32).ln_1p())
    }

    /// Each attention, with its layer.
    pub fn attentions(&self) -> impl Iterator<Item = (usize, Attention)> {
        self.ops.iter().filter_map(|op| match *op {
            Op::Attention { layer, heads, .. } => Some((layer, heads)),
            _ => None,
        })
    }

    /// Each attention that has a cache of its own, with its layer.
    pub fn kv_caches(&self) -> impl Iterator<Item = (usize, Attention)> {
        self.ops.iter().filter_map(|op| match *op {
            Op::Attention { layer, cache_layer, heads, .. } if cache_layer == layer => Some((layer, heads)),
            _ => None,
        })
    }

    /// The channels of each short convolution, with its layer.
    pub fn convolutions(&self) -> impl Iterator<Item = (usize, usize)> {
        self.ops.iter().filter_map(|op| match *op {
            Op::ShortConvolution { layer, out, .. } => Some((layer, out.width)),
            _ => None,
        })
    }

    /// Each delta rule, with its layer.
    pub fn delta_rules(&self) -> impl Iterator<Item = (usize, DeltaRule)> {
        self.ops.iter().filter_map(|op| match *op {
            Op::DeltaRule { layer, rule, .. } => Some((layer, rule)),
            _ => None,
        })
    }

    /// Whether the network has recurrent states, which batches must scan.
    pub fn has_delta_rule(&self) -> bool {
        self.delta_rules().next().is_some()
    }
}

fn area(&(rows, columns): &Shape) -> u64 {
    rows as u64 * columns as u64
}
