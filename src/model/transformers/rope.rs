//! RoPE's settings in config.json. Version 4 of transformers spreads them out; version 5 has `rope_parameters`.

use serde::Deserialize;

use super::typed::CONFIG;
use crate::Result;
use crate::model::QueryScaling;
use crate::model::faults::corrupt;
use crate::model::rope::{DEFAULT_BASE, RopeScaling, RopeSettings, Yarn};

/// The fields of config.json that bear on RoPE.
#[derive(Deserialize)]
pub(super) struct RopeConfig {
    rope_parameters: Option<Parameters>,
    rope_scaling: Option<Parameters>,
    rope_theta: Option<f32>,
    rope_local_base_freq: Option<f32>,
    partial_rotary_factor: Option<f64>,
    max_position_embeddings: usize,
    original_max_position_embeddings: Option<usize>,
}

#[derive(Default, Deserialize)]
struct Parameters {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    partial_rotary_factor: Option<f64>,
    original_max_position_embeddings: Option<usize>,
    factor: Option<f32>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    short_factor: Option<Vec<f32>>,
    long_factor: Option<Vec<f32>>,
    attention_factor: Option<f32>,
    beta_fast: Option<f32>,
    beta_slow: Option<f32>,
    truncate: Option<bool>,
    mscale: Option<f32>,
    mscale_all_dim: Option<f32>,
    llama_4_scaling_beta: Option<f32>,
    full_attention: Option<Box<Parameters>>,
    sliding_attention: Option<Box<Parameters>>,
}

impl RopeConfig {
    /// The model's main rotation.
    pub fn full(&self, head_size: usize) -> Result<RopeSettings> {
        let given = self.given().map(|given| given.full_attention.as_deref().unwrap_or(given));
        self.one(given.unwrap_or(&Parameters::default()), self.rope_theta, head_size)
    }

    /// The rotation of the layers with a window, in a family where they have their own.
    pub fn sliding(&self, head_size: usize) -> Result<RopeSettings> {
        let given = self.given().and_then(|given| given.sliding_attention.as_deref());
        self.one(given.unwrap_or(&Parameters::default()), self.rope_local_base_freq, head_size)
    }

    pub fn query_scaling(&self) -> Option<QueryScaling> {
        let given = self.given()?;
        let beta = given.llama_4_scaling_beta.filter(|&beta| beta != 0.0)?;
        Some(QueryScaling { beta, period: self.original_context(given) })
    }

    fn given(&self) -> Option<&Parameters> {
        self.rope_scaling.as_ref().or(self.rope_parameters.as_ref())
    }

    fn original_context(&self, parameters: &Parameters) -> usize {
        (self.original_max_position_embeddings)
            .or(parameters.original_max_position_embeddings)
            .unwrap_or(self.max_position_embeddings)
    }

    fn one(&self, parameters: &Parameters, base: Option<f32>, head_size: usize) -> Result<RopeSettings> {
        let share = parameters.partial_rotary_factor.or(self.partial_rotary_factor).unwrap_or(1.0);
        let turning = (head_size as f64 * share) as usize;
        let scaling = self.scaling(parameters, turning / 2)?;
        Ok(RopeSettings {
            base: parameters.rope_theta.or(base).unwrap_or(DEFAULT_BASE),
            width: if matches!(scaling, RopeScaling::Proportional { .. }) { head_size } else { turning },
            scaling,
        })
    }

    fn scaling(&self, parameters: &Parameters, pairs: usize) -> Result<RopeScaling> {
        let original_context = self.original_context(parameters);
        let stretch = parameters.factor.unwrap_or(self.max_position_embeddings as f32 / original_context as f32);
        Ok(match parameters.rope_type.as_deref().or(parameters.r#type.as_deref()).unwrap_or("default") {
            "default" => RopeScaling::NONE,
            "linear" => RopeScaling::Linear(needed(&parameters.factor, "factor")?),
            "llama3" => RopeScaling::Llama3 {
                factor: needed(&parameters.factor, "factor")?,
                low: needed(&parameters.low_freq_factor, "low_freq_factor")?,
                high: needed(&parameters.high_freq_factor, "high_freq_factor")?,
                original_context,
            },
            // The first Phi-3 releases call it "su".
            "longrope" | "su" => RopeScaling::Long {
                short: needed(&parameters.short_factor, "short_factor")?,
                long: needed(&parameters.long_factor, "long_factor")?,
                original_context,
                magnitude: parameters
                    .attention_factor
                    .unwrap_or(RopeScaling::long_magnitude(stretch, original_context)),
            },
            "proportional" => RopeScaling::Proportional { pairs, factor: parameters.factor.unwrap_or(1.0) },
            "yarn" => RopeScaling::Yarn(Yarn {
                factor: stretch,
                original_context,
                beta_fast: parameters.beta_fast,
                beta_slow: parameters.beta_slow,
                truncate: parameters.truncate.unwrap_or(true),
                magnitude: parameters.attention_factor,
                mscales: parameters.mscale.zip(parameters.mscale_all_dim),
            }),
            other => return Err(RopeScaling::refuse(other)),
        })
    }
}

fn needed<T: Clone>(value: &Option<T>, name: &str) -> Result<T> {
    value.clone().ok_or_else(|| corrupt(CONFIG, format!("its RoPE scaling has no {name}")))
}
