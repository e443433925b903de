//! A GGUF's metadata on the shape of its model.

use super::cursor::Field;
use super::header::Header;
use crate::Result;
use crate::model::Files;
use crate::model::family::{Family, Sliding};
use crate::model::faults::{corrupt, unsupported};
use crate::model::rope::{DEFAULT_BASE, RopeScaling, RopeSettings};
use crate::model::settings::{DEFAULT_WINDOW_PERIOD, MAX_HEAD_SIZE, Settings, Windows};
use crate::model::tensor::Tensors;

/// Gemma 3 27B scales attention as if its heads split the hidden size. Its GGUFs show that only by their depth.
const GEMMA_27B_LAYERS: usize = 62;

/// A file's metadata under the name of its architecture, and the tensors that are settings too.
struct Reader<'a> {
    files: &'a dyn Files,
    header: &'a Header,
    tensors: &'a Tensors,
    family: &'static Family,
}

/// The settings of the model.
pub(super) async fn read(files: &dyn Files, header: &Header, tensors: &Tensors) -> Result<Settings> {
    let family = Family::named(&header.need::<String>("general.architecture")?)?;
    Reader { files, header, tensors, family }.settings().await
}

impl Reader<'_> {
    fn get<T: Field>(&self, key: &str) -> Result<Option<T>> {
        self.header.get(&format!("{}.{key}", self.family.name))
    }

    fn need<T: Field>(&self, key: &str) -> Result<T> {
        self.header.need(&format!("{}.{key}", self.family.name))
    }

    async fn settings(&self) -> Result<Settings> {
        self.refuse_unsupported()?;
        let family = self.family;
        let hidden_size: usize = self.need("embedding_length")?;
        let heads: usize = self.need("attention.head_count")?;
        let layers = self.need("block_count")?;
        let even_share = hidden_size / heads.max(1);
        let head_size = self.get("attention.key_length")?.unwrap_or(even_share);
        let is_gemma_27b = family.name == "gemma3" && layers == GEMMA_27B_LAYERS;
        let max_context = self.need("context_length")?;

        let width = self.get("rope.dimension_count")?.unwrap_or(head_size);
        if family.interleaved_in_gguf && width != head_size {
            return Err(unsupported(format!("RoPE on part of each head of {}", family.name), "RoPE on whole heads"));
        }
        let base = self.get("rope.freq_base")?.unwrap_or(DEFAULT_BASE);
        let window_base = self.get("rope.freq_base_swa")?.unwrap_or(DEFAULT_BASE);
        let alternates = family.sliding == Sliding::Alternating;
        let embedding_rows = self.tensors.get("token_embd.weight").and_then(|tensor| tensor.shape.first());
        let vocab_size = *embedding_rows.ok_or_else(|| corrupt(&self.header.file, "it has no token_embd.weight"))?;
        Ok(Settings {
            file: self.header.file.to_string(),
            family,
            vocab_size: vocab_size.try_into().unwrap_or(usize::MAX),
            hidden_size,
            feed_forward_size: self.need("feed_forward_length")?,
            heads,
            kv_heads: self.get("attention.head_count_kv")?.unwrap_or(heads),
            head_size,
            layers,
            norm_epsilon: self.need("attention.layer_norm_rms_epsilon")?,
            attention_divisor: if is_gemma_27b { even_share } else { head_size } as f32,
            tied_output: !self.tensors.contains_key("output.weight"),
            max_context,
            rope: RopeSettings { base, width, scaling: self.scaling(width / 2, max_context).await? },
            window_rope: alternates.then_some(RopeSettings { base: window_base, width, scaling: RopeScaling::NONE }),
            window: self.get("attention.sliding_window")?.unwrap_or_default(),
            windows: if alternates { self.alternating_windows()? } else { Windows::From(0) },
        })
    }

    fn refuse_unsupported(&self) -> Result<()> {
        for key in ["expert_count", "attn_logit_softcapping", "final_logit_softcapping"] {
            if let Some(value) = self.get::<f32>(key)?.filter(|&value| value != 0.0) {
                return Err(unsupported(format!("The setting {key}: {value}"), "it turned off"));
            }
        }
        Ok(())
    }

    /// The pattern is a period, or a flag for each layer.
    fn alternating_windows(&self) -> Result<Windows> {
        const KEY: &str = "attention.sliding_window_pattern";
        match self.get(KEY) {
            Ok(period) => Ok(Windows::AllButEvery(period.unwrap_or(DEFAULT_WINDOW_PERIOD))),
            Err(_) => self.need(KEY).map(Windows::Listed),
        }
    }

    async fn scaling(&self, pairs: usize, max_context: usize) -> Result<RopeScaling> {
        let kind: Option<String> = self.get("rope.scaling.type")?;
        if let Some(kind) = kind.as_deref().filter(|kind| !["none", "linear", "longrope"].contains(kind)) {
            return Err(RopeScaling::refuse(kind));
        }
        if let Some(divisors) = self.divisors("rope_freqs.weight", pairs).await? {
            return Ok(RopeScaling::Listed(divisors));
        }
        let short = self.divisors("rope_factors_short.weight", pairs).await?;
        let long = self.divisors("rope_factors_long.weight", pairs).await?;
        if let Some((short, long)) = short.zip(long) {
            let original_context = self.need("rope.scaling.original_context_length")?;
            let usual = RopeScaling::long_magnitude(max_context as f32 / original_context as f32, original_context);
            let magnitude = self.get("rope.scaling.attn_factor")?.unwrap_or(usual);
            return Ok(RopeScaling::Long { short, long, original_context, magnitude });
        }
        let factor = self.get("rope.scaling.factor")?.or(self.get("rope.scale_linear")?);
        let applies = |factor: &f32| *factor != 0.0 && kind.as_deref() != Some("none");
        Ok(factor.filter(applies).map_or(RopeScaling::NONE, RopeScaling::Linear))
    }

    /// A tensor that holds a divisor for each frequency.
    async fn divisors(&self, name: &str, pairs: usize) -> Result<Option<Vec<f32>>> {
        let Some(entry) = self.tensors.get(name) else { return Ok(None) };
        // The head size has not been checked yet.
        entry.check(name, &[pairs.min(MAX_HEAD_SIZE)])?.values(self.files).await.map(Some)
    }
}
