//! How an encoder's hidden states become one vector for a text.

/// What an embedding model's files say beyond its layers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EmbeddingConfig {
    /// How the tokens' states are combined.
    pub pooling: Pooling,
    /// Whether the vector is scaled to unit length.
    pub normalize: bool,
    /// Whether a text is put in lower case before it is tokenized.
    pub lowercase: bool,
    /// The most tokens that the model is meant for, which may be fewer than it has positions.
    pub trained_length: Option<usize>,
}

/// The ways to combine the hidden states of a text's tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// Their mean.
    Mean,
    /// That of the first token, `[CLS]`.
    First,
    /// That of the last token.
    Last,
    /// The greatest value in each dimension.
    Max,
}

impl EmbeddingConfig {
    /// The vector of a text whose hidden states, each `width` wide, lie end to end.
    pub fn pool(&self, states: &[f32], width: usize) -> Vec<f32> {
        let count = states.len() / width;
        let column = |dimension: usize| states[dimension..].iter().step_by(width).copied();
        let pooled = |dimension| match self.pooling {
            Pooling::Mean => column(dimension).sum::<f32>() / count as f32,
            Pooling::First => states[dimension],
            Pooling::Last => states[(count - 1) * width + dimension],
            Pooling::Max => column(dimension).fold(f32::MIN, f32::max),
        };
        let mut vector: Vec<f32> = (0..width).map(pooled).collect();
        if self.normalize {
            let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(1e-12);
            vector.iter_mut().for_each(|value| *value /= length);
        }
        vector
    }
}
