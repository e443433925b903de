//! One layer: how it mixes tokens, and its sizes. In the formulas, `h` is the layer's normed input.

/// A mixer, and the feed-forward block after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layer {
    /// How a token draws on the others.
    pub mixer: Mixer,
    /// The width of the feed-forward block.
    pub feed_forward_size: usize,
}

/// The part of a layer that looks at other tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mixer {
    /// Attention over the KV cache.
    Attention(Attention),
    /// A gated short convolution. The filter is causal, and treats each channel by itself.
    ///
    /// ```text
    /// b, c, x = ConvolutionInput · h
    /// output  = ConvolutionOutput · (c × Filter ∗ (b × x))
    /// ```
    ShortConvolution {
        /// The positions that the filter covers, the token's own included.
        taps: usize,
    },
    /// Linear attention by the gated delta rule.
    DeltaRule(DeltaRule),
}

/// ```text
/// q, k, v = Query, Key, Value · h        + [QueryBias, KeyBias, ValueBias]
/// q, k    = rope([QueryNorm] of q), rope([KeyNorm] of k)
/// output  = AttentionOutput · (softmax(q · k × scale) · v × [sigmoid(AttentionGate · h)])
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attention {
    /// Query heads, a multiple of `kv_heads`.
    pub heads: usize,
    /// Key and value heads. Query head `h` reads number `h / (heads / kv_heads)`.
    pub kv_heads: usize,
    /// The width of a head: a multiple of 4, at most [`MAX_HEAD_SIZE`].
    pub head_size: usize,
    /// Multiplies the product of a query and a key.
    pub scale: f32,
    /// An index into the model's ropes. Absent, nothing rotates.
    pub rope: Option<usize>,
    /// How many positions a token sees, its own included. Absent, it sees all before it, or in an encoder its whole run.
    pub window: Option<usize>,
    /// Whether queries, keys and values have a bias.
    pub qkv_bias: bool,
    /// Whether each head of the queries and keys is normed.
    pub head_norms: bool,
    /// Whether each head of the values is normed, with no weights.
    pub value_norm: bool,
    /// The gate on the output.
    pub gate: Option<OutputGate>,
    /// The earlier layer whose keys and values this one reads, having none of its own. That layer does have its own,
    /// with as many heads of the same size.
    pub shared_kv: Option<usize>,
}

/// The widest head of attention.
pub const MAX_HEAD_SIZE: usize = 512;

/// How many gates attention's output has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputGate {
    /// One for each head.
    PerHead,
    /// One for each value of each head.
    PerValue,
}

/// Each value head keeps a matrix `S`, which starts as zeros and which every token updates.
///
/// ```text
/// q, k, v = silu(Filter ∗ (DeltaInput · h))
/// q, k    = q / sqrt(|q|² + 1e-6) / √key_size,  k / sqrt(|k|² + 1e-6)
/// S      *= exp(DecayRate × softplus(DeltaDecay · h + DecayBias))
/// S      += k (sigmoid(DeltaBeta · h) × (v − Sᵀk))ᵀ
/// output  = DeltaOutput · (DeltaNorm of Sᵀq × silu(DeltaGate · h))
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeltaRule {
    /// Query heads, and key heads.
    pub key_heads: usize,
    /// A multiple of `key_heads`.
    pub value_heads: usize,
    /// The width of a query or key head: a multiple of 4, at most [`MAX_DELTA_HEAD_SIZE`].
    pub key_size: usize,
    /// The width of a value head, within the same limits.
    pub value_size: usize,
    /// The positions that the filter covers, the token's own included: at most [`MAX_DELTA_TAPS`].
    pub taps: usize,
    /// Whether value head `h` reads key head `h % key_heads`, as in a GGUF, and not `h / (value_heads / key_heads)`.
    pub tiled_heads: bool,
}

/// The widest head of the delta rule.
pub const MAX_DELTA_HEAD_SIZE: usize = 128;

/// The longest filter of the delta rule.
pub const MAX_DELTA_TAPS: usize = 8;

impl Layer {
    /// A layer that mixes by attention.
    pub fn attending(attention: Attention, feed_forward_size: usize) -> Self {
        Self { mixer: Mixer::Attention(attention), feed_forward_size }
    }

    /// Its mixer, if that is attention.
    pub fn attention(&self) -> Option<&Attention> {
        if let Mixer::Attention(attention) = &self.mixer { Some(attention) } else { None }
    }

    /// The positions that its filter covers, or none for attention.
    pub fn taps(&self) -> usize {
        match self.mixer {
            Mixer::Attention(_) => 0,
            Mixer::ShortConvolution { taps } | Mixer::DeltaRule(DeltaRule { taps, .. }) => taps,
        }
    }

    /// Its mixer, if that is the delta rule.
    pub fn delta_rule(&self) -> Option<&DeltaRule> {
        if let Mixer::DeltaRule(rule) = &self.mixer { Some(rule) } else { None }
    }
}

impl Attention {
    /// Llama's attention: the usual scale, the model's first rope, and nothing more.
    pub fn new(heads: usize, kv_heads: usize, head_size: usize) -> Self {
        Self { heads, kv_heads, head_size, scale: (head_size as f32).sqrt().recip(), rope: Some(0), ..Self::default() }
    }

    /// The width of all query heads together.
    pub fn query_size(&self) -> usize {
        self.heads * self.head_size
    }

    /// The width of all key heads together, and of all value heads.
    pub fn kv_size(&self) -> usize {
        self.kv_heads * self.head_size
    }

    /// The width of the layer's own queries, keys and values side by side.
    pub fn qkv_size(&self) -> usize {
        self.query_size() + if self.shared_kv.is_some() { 0 } else { 2 * self.kv_size() }
    }

    /// The number of output gates.
    pub fn gate_size(&self) -> usize {
        match self.gate {
            None => 0,
            Some(OutputGate::PerHead) => self.heads,
            Some(OutputGate::PerValue) => self.query_size(),
        }
    }
}

impl DeltaRule {
    /// The width of all value heads together.
    pub fn output_size(&self) -> usize {
        self.value_heads * self.value_size
    }

    /// The width of the queries, keys and values side by side, which is what the filter covers.
    pub fn qkv_size(&self) -> usize {
        2 * self.key_heads * self.key_size + self.output_size()
    }

    /// The width of all that a token gives the rule: queries, keys and values, then decays, then betas.
    pub fn record_size(&self) -> usize {
        self.qkv_size() + 2 * self.value_heads
    }

    /// Value head `h` reads key head `h / sharing % key_heads`.
    pub fn sharing(&self) -> usize {
        if self.tiled_heads { 1 } else { self.value_heads / self.key_heads }
    }
}
