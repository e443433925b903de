//! Text to tokens, and tokens to bytes.

mod bpe;
mod encode;
mod healing;
mod mask;
mod names;
mod notation;
mod strings;
mod token;
mod tokenizer;
mod vocabulary;
mod windows;

pub use bpe::{Bpe, BpeOptions};
pub use encode::{Escaped, floor_char};
pub use healing::{Backtrack, common_length};
pub use mask::TokenMask;
pub use names::TokenNames;
pub use notation::Notation;
pub use strings::Strings;
pub use token::TokenId;
pub use tokenizer::{Subwords, Tokenizer};
pub use vocabulary::Vocab;
pub use windows::Encoded;
