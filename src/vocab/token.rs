//! What identifies a token.

/// A row of the model's embedding.
pub type TokenId = u32;
