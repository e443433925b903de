//! Tokens to deltas.
