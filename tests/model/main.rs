//! Loading: formats, families, tokenizers and bad files.

#[path = "../support/fixtures.rs"]
mod fixtures;
mod tokens;
