//! RoPE's settings in a GGUF, where some are metadata and some are tensors.

use super::metadata::Metadata;
use crate::Result;
use crate::model::faults::unsupported;
use crate::model::rope::{DEFAULT_BASE, RopeScaling, RopeSettings, Yarn};
use crate::model::tensor::Tensors;
use crate::model::{Files, MAX_HEAD_SIZE, QueryScaling};

const ORIGINAL_CONTEXT: &str = "rope.scaling.original_context_length";

/// A divisor this large stands for a pair that does not turn.
const STILL: f32 = 1e29;

/// Reads the rotations of a model.
pub(super) struct RopeReader<'a> {
    pub files: &'a dyn Files,
    pub metadata: Metadata<'a>,
    pub tensors: &'a Tensors,
    pub max_context: usize,
}

impl RopeReader<'_> {
    /// The model's main rotation.
    pub async fn full(&self, head_size: usize) -> Result<RopeSettings> {
        let Metadata { family, .. } = self.metadata;
        let width = self.metadata.get("rope.dimension_count")?.unwrap_or(head_size);
        if family.interleaved_in_gguf && width != head_size {
            return Err(unsupported(format!("RoPE on part of each head of {}", family.name), "RoPE on whole heads"));
        }
        let base = self.metadata.get("rope.freq_base")?.unwrap_or(DEFAULT_BASE);
        Ok(RopeSettings { base, width, scaling: self.scaling(width / 2).await? })
    }

    /// The rotation of the layers with a window, in a family where they have their own.
    pub fn sliding(&self, head_size: usize) -> Result<RopeSettings> {
        let base = self.metadata.get("rope.freq_base_swa")?.unwrap_or(DEFAULT_BASE);
        let width = self.metadata.get("rope.dimension_count_swa")?.unwrap_or(head_size);
        Ok(RopeSettings { base, width, scaling: RopeScaling::NONE })
    }

    pub fn query_scaling(&self) -> Result<Option<QueryScaling>> {
        let beta = self.metadata.get::<f32>("attention.temperature_scale")?.filter(|&beta| beta != 0.0);
        beta.map(|beta| Ok(QueryScaling { beta, period: self.metadata.need(ORIGINAL_CONTEXT)? })).transpose()
    }

    async fn scaling(&self, pairs: usize) -> Result<RopeScaling> {
        let metadata = self.metadata;
        let kind: Option<String> = metadata.get("rope.scaling.type")?;
        match kind.as_deref() {
            None | Some("none" | "linear" | "longrope") => {}
            Some("yarn") => return self.yarn().map(RopeScaling::Yarn),
            Some(other) => return Err(RopeScaling::refuse(other)),
        }
        if let Some(divisors) = self.divisors("rope_freqs.weight", pairs).await? {
            let exact = |divisor| if divisor >= STILL { f32::INFINITY } else { divisor };
            return Ok(RopeScaling::Listed(divisors.into_iter().map(exact).collect()));
        }
        let short = self.divisors("rope_factors_short.weight", pairs).await?;
        let long = self.divisors("rope_factors_long.weight", pairs).await?;
        if let Some((short, long)) = short.zip(long) {
            let original_context = metadata.need(ORIGINAL_CONTEXT)?;
            let usual =
                RopeScaling::long_magnitude(self.max_context as f32 / original_context as f32, original_context);
            let magnitude = metadata.get("rope.scaling.attn_factor")?.unwrap_or(usual);
            return Ok(RopeScaling::Long { short, long, original_context, magnitude });
        }
        let factor = metadata.get("rope.scaling.factor")?.or(metadata.get("rope.scale_linear")?);
        let applies = |factor: &f32| *factor != 0.0 && kind.as_deref() != Some("none");
        Ok(factor.filter(applies).map_or(RopeScaling::NONE, RopeScaling::Linear))
    }

    fn yarn(&self) -> Result<Yarn> {
        let number = |key| self.metadata.get::<f32>(&format!("rope.scaling.{key}"));
        Ok(Yarn {
            factor: self.metadata.need("rope.scaling.factor")?,
            original_context: self.metadata.get(ORIGINAL_CONTEXT)?.unwrap_or(self.max_context),
            beta_fast: number("yarn_beta_fast")?,
            beta_slow: number("yarn_beta_slow")?,
            truncate: true,
            magnitude: number("yarn_attn_factor")?,
            mscales: number("yarn_log_multiplier")?.map(|all_dimensions| (1.0, all_dimensions)),
        })
    }

    /// A tensor that holds a divisor for each frequency.
    async fn divisors(&self, name: &str, pairs: usize) -> Result<Option<Vec<f32>>> {
        let Some(entry) = self.tensors.get(name) else { return Ok(None) };
        // The head size has not been checked yet.
        entry.check_floats(name, &[pairs.min(MAX_HEAD_SIZE)])?.values(self.files).await.map(Some)
    }
}
