//! Token healing: a prefix that ends inside a token goes on as if the model had written it.

mod first_token;
mod tokenizations;

pub use first_token::TokenHealing;
pub use tokenizations::Tokenizations;
