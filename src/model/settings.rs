//! A model's settings, from either format, are checked and become its config.

use super::family::Family;
use super::faults::{corrupt, unsupported};
use super::rope::RopeSettings;
use super::{Attention, Layer, ModelConfig};
use crate::Result;

/// Far above any real model, and low enough that no product of sizes overflows.
const MAX_SIZE: usize = 1 << 21;
const MAX_LAYERS: usize = 1024;
pub(super) const MAX_HEAD_SIZE: usize = 256;

/// The period of [`Windows::AllButEvery`] in a model that does not give one.
pub(super) const DEFAULT_WINDOW_PERIOD: usize = 6;

/// What a model says of itself, not yet checked.
pub(super) struct Settings {
    /// The file that they came from, for errors.
    pub file: String,
    pub family: &'static Family,
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub feed_forward_size: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    pub layers: usize,
    pub norm_epsilon: f32,
    /// The product of a query and a key is divided by the root of this.
    pub attention_divisor: f32,
    pub tied_output: bool,
    pub max_context: usize,
    pub rope: RopeSettings,
    /// The rotation of the layers with a window, if they have their own.
    pub window_rope: Option<RopeSettings>,
    /// The size of the sliding window. Zero is none.
    pub window: usize,
    pub windows: Windows,
}

/// Which layers have the sliding window.
pub(super) enum Windows {
    From(usize),
    AllButEvery(usize),
    Listed(Vec<bool>),
}

impl Settings {
    /// The model, as run by an engine that holds `context_length` tokens.
    pub fn describe(&self, context_length: usize) -> Result<ModelConfig> {
        self.check()?;
        let family = self.family;
        let ropes = [&self.rope].into_iter().chain(&self.window_rope);
        let ropes =
            ropes.map(|rope| rope.resolve(&self.file, self.head_size, context_length)).collect::<Result<_>>()?;
        let layers = (0..self.layers).map(|index| self.layer(index)).collect();
        Ok(ModelConfig {
            norm_epsilon: self.norm_epsilon,
            embedding_scale: if family.scaled_embedding { (self.hidden_size as f32).sqrt() } else { 1.0 },
            activation: family.activation,
            output_norms: family.output_norms,
            tied_output: self.tied_output,
            ..ModelConfig::new(self.vocab_size, self.hidden_size, ropes, layers)
        })
    }

    fn layer(&self, index: usize) -> Layer {
        let slides = match &self.windows {
            Windows::From(first) => index >= *first,
            Windows::AllButEvery(period) => !(index + 1).is_multiple_of(*period),
            Windows::Listed(layers) => layers[index],
        };
        let window = Some(self.window).filter(|&size| slides && size > 0);
        let attention = Attention {
            scale: 1.0 / self.attention_divisor.sqrt(),
            rope: Some(usize::from(slides && self.window_rope.is_some())),
            window,
            qkv_bias: self.family.qkv_bias,
            head_norms: self.family.head_norms,
            ..Attention::new(self.heads, self.kv_heads, self.head_size)
        };
        Layer::attending(attention, self.feed_forward_size)
    }

    fn check(&self) -> Result<()> {
        let fault = |cause: String| Err(corrupt(&self.file, cause));
        let sizes = [
            ("vocabulary size", self.vocab_size, MAX_SIZE),
            ("hidden size", self.hidden_size, MAX_SIZE),
            ("feed-forward size", self.feed_forward_size, MAX_SIZE),
            ("number of heads", self.heads, MAX_SIZE),
            ("number of key-value heads", self.kv_heads, self.heads),
            ("head size", self.head_size, MAX_SIZE),
            ("number of layers", self.layers, MAX_LAYERS),
            ("context length", self.max_context, u32::MAX as usize),
        ];
        if let Some((name, size, limit)) = sizes.into_iter().find(|&(_, size, limit)| size == 0 || size > limit) {
            return fault(format!("its {name} is {size}, and must be from 1 to {limit}"));
        }
        if !self.heads.is_multiple_of(self.kv_heads) {
            return fault(format!("{} heads cannot share {} key-value heads", self.heads, self.kv_heads));
        }
        if self.head_size > MAX_HEAD_SIZE || !self.head_size.is_multiple_of(4) {
            let supported = format!("one that is a multiple of 4, up to {MAX_HEAD_SIZE}");
            return Err(unsupported(format!("A head size of {}", self.head_size), supported));
        }
        for (name, value) in [("norm epsilon", self.norm_epsilon), ("attention scalar", self.attention_divisor)] {
            if !(value.is_finite() && value > 0.0) {
                return fault(format!("its {name} is {value}, and must be above zero"));
            }
        }
        match &self.windows {
            Windows::Listed(layers) if layers.len() != self.layers => {
                fault(format!("it gives the types of {} layers, and has {}", layers.len(), self.layers))
            }
            _ => Ok(()),
        }
    }
}
