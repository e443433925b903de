//! A model's files become one description of its layers, and weights that stream in a few packed layouts.

mod description;
mod files;
mod layout;
mod random;
mod weights;

pub use description::*;
pub use files::*;
pub use layout::*;
pub use random::*;
pub use weights::*;
