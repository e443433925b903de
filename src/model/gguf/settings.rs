//! A GGUF's metadata on the shape of its model.

use super::layers;
use super::metadata::Metadata;
use super::rope::RopeReader;
use crate::Result;
use crate::model::family::{LayerKind, Sliding};
use crate::model::faults::{corrupt, unsupported};
use crate::model::settings::{Multipliers, Settings};
use crate::model::tensor::Tensors;
use crate::model::{DeltaRule, Files};

/// Gemma 3 27B scales attention as if its heads split the hidden size. Its GGUFs show that only by their depth.
const GEMMA_27B_LAYERS: usize = 62;

/// The settings of the model.
pub(super) async fn read(files: &dyn Files, metadata: Metadata<'_>, tensors: &Tensors) -> Result<Settings> {
    refuse_settings(metadata)?;
    let (family, file) = (metadata.family, &metadata.header.file);
    let hidden_size: usize = metadata.need("embedding_length")?;
    let heads: usize = metadata.need("attention.head_count")?;
    let even_share = hidden_size / heads.max(1);
    let head_size = metadata.get("attention.key_length")?.unwrap_or(even_share);
    let window_head_size = metadata.get("attention.key_length_swa")?.unwrap_or(head_size);
    let layers = layers::read(metadata, heads, [head_size, window_head_size])?;

    let attention_scale = if family.name == "gemma3" && layers.len() == GEMMA_27B_LAYERS {
        Some((even_share as f32).sqrt().recip())
    } else {
        nonzero(metadata, "attention.scale")?.filter(|_| family.multipliers)
    };
    let max_context = metadata.need("context_length")?;
    let ropes = RopeReader { files, metadata, tensors, max_context };
    let embedding_rows = tensors.get("token_embd.weight").and_then(|tensor| tensor.shape.first());
    let vocab_size = *embedding_rows.ok_or_else(|| corrupt(file, "it has no token_embd.weight"))?;
    let has_delta_rule = family.recurrent == Some(LayerKind::DeltaRule);
    Ok(Settings {
        file: file.to_string(),
        family,
        vocab_size: vocab_size.try_into().unwrap_or(usize::MAX),
        hidden_size,
        heads,
        layers,
        norm_epsilon: metadata.need("attention.layer_norm_rms_epsilon")?,
        attention_scale,
        multipliers: if family.multipliers { multipliers(metadata)? } else { Multipliers::NONE },
        soft_cap: nonzero(metadata, "final_logit_softcapping")?,
        query_scaling: ropes.query_scaling()?,
        tied_output: !tensors.contains_key("output.weight"),
        max_context,
        rope: ropes.full(head_size).await?,
        window_rope: (family.sliding == Sliding::Alternating).then(|| ropes.sliding(window_head_size)).transpose()?,
        window: metadata.get("attention.sliding_window")?.unwrap_or_default(),
        taps: metadata.get("shortconv.l_cache")?.unwrap_or_default(),
        delta_rule: if has_delta_rule { delta_rule(metadata)? } else { DeltaRule::default() },
        shared_kv_layers: metadata.get("attention.shared_kv_layers")?.unwrap_or_default(),
        layer_embedding_size: metadata.get("embedding_length_per_layer_input")?.unwrap_or_default(),
    })
}

fn refuse_settings(metadata: Metadata) -> Result<()> {
    for (key, applies) in [("attn_logit_softcapping", true), ("final_logit_softcapping", !metadata.family.soft_cap)] {
        if let Some(value) = nonzero(metadata, key)?.filter(|_| applies) {
            return Err(unsupported(format!("The setting {key}: {value}"), "it turned off"));
        }
    }
    if metadata.get("attention.causal")? == Some(false) {
        return Err(unsupported(
            "A decoder whose attention is not causal",
            "causal attention, or a BERT for embeddings",
        ));
    }
    Ok(())
}

/// A number for which zero means that it is not set.
fn nonzero(metadata: Metadata, key: &str) -> Result<Option<f32>> {
    Ok(metadata.get(key)?.filter(|&value| value != 0.0))
}

fn multipliers(metadata: Metadata) -> Result<Multipliers> {
    let scale = |key| nonzero(metadata, key).map(|value| value.unwrap_or(1.0));
    Ok(Multipliers {
        embedding: scale("embedding_scale")?,
        residual: scale("residual_scale")?,
        logit_divisor: scale("logit_scale")?,
    })
}

/// The converter uses Mamba's keys for it.
fn delta_rule(metadata: Metadata) -> Result<DeltaRule> {
    let value_heads: usize = metadata.need("ssm.time_step_rank")?;
    Ok(DeltaRule {
        key_heads: metadata.need("ssm.group_count")?,
        value_heads,
        key_size: metadata.need("ssm.state_size")?,
        value_size: metadata.need::<usize>("ssm.inner_size")? / value_heads.max(1),
        taps: metadata.need("ssm.conv_kernel")?,
        tiled_heads: true,
    })
}
