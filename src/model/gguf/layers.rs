//! What a GGUF's metadata says of each layer.

use super::metadata::Metadata;
use crate::Result;
use crate::model::family::{
    ATTENTION_PERIOD, LayerKind, ROTATION_PERIOD, Rotation, Sliding, WINDOW_PERIOD, ends_period,
};
use crate::model::faults::corrupt;
use crate::model::settings::LayerSettings;
use crate::model::sizes::{for_each_layer, layer_count};

/// The layers of a model with this many heads, and the sizes of a head without and with a window.
pub(super) fn read(
    metadata: Metadata,
    heads: usize,
    [head_size, window_head_size]: [usize; 2],
) -> Result<Vec<LayerSettings>> {
    let (family, file) = (metadata.family, &metadata.header.file);
    let blocks = layer_count(file, metadata.need("block_count")?)?;
    // The last blocks may be for multi-token prediction, which is not run.
    let count = layer_count(file, blocks.saturating_sub(metadata.get("nextn_predict_layers")?.unwrap_or(0)))?;

    let widths = metadata.per_layer("feed_forward_length", blocks)?;
    let widths = widths.ok_or_else(|| corrupt(file, format!("it has no {}.feed_forward_length", family.name)))?;
    let kv_heads = metadata.per_layer("attention.head_count_kv", blocks)?.unwrap_or(vec![heads; blocks]);
    let windows = windows(metadata, blocks)?;
    let attention_period = metadata.get("full_attention_interval")?.unwrap_or(ATTENTION_PERIOD);
    // Granite's converter says with this key whether the model has RoPE at all.
    let has_rope = family.rotation != Rotation::Optional || metadata.get("rope.scaling.finetuned")? != Some(false);

    let layer = |index: usize| LayerSettings {
        kind: match family.recurrent {
            Some(kind @ LayerKind::ShortConvolution) if kv_heads[index] == 0 => kind,
            Some(kind @ LayerKind::DeltaRule) if !ends_period(index, attention_period) => kind,
            _ if windows[index] => LayerKind::SlidingAttention,
            _ => LayerKind::FullAttention,
        },
        feed_forward_size: widths[index],
        kv_heads: kv_heads[index],
        head_size: if windows[index] { window_head_size } else { head_size },
        rotates: has_rope && !(family.rotation == Rotation::Periodic && ends_period(index, ROTATION_PERIOD)),
    };
    Ok((0..count).map(layer).collect())
}

/// Whether each layer has the window, if there is one. The pattern is a period, or a flag for each layer.
fn windows(metadata: Metadata, layers: usize) -> Result<Vec<bool>> {
    const KEY: &str = "attention.sliding_window_pattern";
    if metadata.family.sliding != Sliding::Alternating {
        return Ok(vec![true; layers]);
    }
    match metadata.get(KEY) {
        Ok(period) => Ok((0..layers).map(|index| !ends_period(index, period.unwrap_or(WINDOW_PERIOD))).collect()),
        Err(_) => for_each_layer(&metadata.header.file, "types", metadata.need(KEY)?, layers),
    }
}
