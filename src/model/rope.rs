//! Every kind of RoPE scaling comes down to a list of frequencies and a magnitude.

use std::f32::consts::TAU;

use super::Rope;
use super::faults::{corrupt, unsupported};
use crate::{Error, Result};

/// The base that models have unless they say otherwise.
pub(super) const DEFAULT_BASE: f32 = 10_000.0;

/// A rotary embedding as a model's settings give it.
pub(super) struct RopeSettings {
    pub base: f32,
    /// How many of a head's values turn.
    pub width: usize,
    pub scaling: RopeScaling,
}

/// How a model reaches past the context that it was first trained on. Each kind divides the frequencies.
pub(super) enum RopeScaling {
    /// One divisor for all.
    Linear(f32),
    /// A divisor for each frequency.
    Listed(Vec<f32>),
    /// Waves that turn fewer than `low` times in the original context are slowed by `factor`, those that turn more than
    /// `high` times are kept, and those between are blended.
    Llama3 { factor: f32, low: f32, high: f32, original_context: usize },
    /// The `short` divisors serve within the original context, and the `long` ones past it.
    Long { short: Vec<f32>, long: Vec<f32>, original_context: usize, magnitude: f32 },
}

impl RopeScaling {
    pub const NONE: Self = Self::Linear(1.0);

    /// The error for a kind that is not implemented.
    pub fn refuse(name: &str) -> Error {
        unsupported(format!("RoPE scaling {name:?}"), "none, or one of: linear, llama3, longrope")
    }

    /// The magnitude of a long rotation whose model gives none, for a context `stretch` times the original.
    pub fn long_magnitude(stretch: f32, original_context: usize) -> f32 {
        (1.0 + stretch.max(1.0).ln() / (original_context as f32).ln()).sqrt()
    }
}

impl RopeSettings {
    /// The rotation for an engine that holds `context_length` tokens. `file` is blamed for settings that make no sense.
    pub fn resolve(&self, file: &str, head_size: usize, context_length: usize) -> Result<Rope> {
        let width = self.width;
        if width == 0 || width > head_size || !width.is_multiple_of(2) {
            return Err(corrupt(file, format!("RoPE cannot turn {width} values of a head of {head_size}")));
        }
        let plain: Vec<_> = (0..width).step_by(2).map(|i| 1.0 / self.base.powf(i as f32 / width as f32)).collect();
        let (divisors, magnitude) = match &self.scaling {
            RopeScaling::Linear(factor) => (vec![*factor; plain.len()], 1.0),
            RopeScaling::Listed(divisors) => (divisors.clone(), 1.0),
            RopeScaling::Llama3 { factor, low, high, original_context } => {
                let divisor = |frequency: &f32| {
                    let turns = *original_context as f32 * frequency / TAU;
                    let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                    1.0 / ((1.0 - kept) / factor + kept)
                };
                (plain.iter().map(divisor).collect(), 1.0)
            }
            RopeScaling::Long { short, long, original_context, magnitude } => {
                (if context_length > *original_context { long } else { short }.clone(), *magnitude)
            }
        };
        if divisors.len() != plain.len() {
            return Err(corrupt(file, format!("RoPE has {} factors for {} frequencies", divisors.len(), plain.len())));
        }
        let frequencies: Vec<_> = plain.iter().zip(divisors).map(|(frequency, divisor)| frequency / divisor).collect();
        if !frequencies.iter().chain([&magnitude]).all(|value| value.is_finite() && *value > 0.0) {
            return Err(corrupt(file, "RoPE's base and factors must be finite and above zero"));
        }
        Ok(Rope { frequencies, magnitude })
    }
}
