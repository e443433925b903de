//! What a model's files say, in the same terms for either format.

use super::EmbeddingConfig;
use super::names::Format;
use super::settings::Settings;
use super::tensor::Tensors;
use crate::prompt::TemplateSource;
use crate::request::Sampling;
use crate::vocab::{TokenId, Tokenizer};

/// A model as read, before its parts are checked against each other.
pub(super) struct Checkpoint {
    pub format: Format,
    pub settings: Settings,
    pub tensors: Tensors,
    pub tokenizer: Tokenizer,
    pub eos: Vec<TokenId>,
    pub templates: TemplateSource,
    pub sampling: Sampling,
    pub embedding: Option<EmbeddingConfig>,
}
