//! config.json, as transformers 4 and 5 write it.

use serde::Deserialize;
use serde_json::Value;

use super::rope::RopeConfig;
use super::{CONFIG, typed};
use crate::model::Activation;
use crate::model::family::{Family, Sliding};
use crate::model::faults::{corrupt, unsupported};
use crate::model::settings::{DEFAULT_WINDOW_PERIOD, Settings, Windows};
use crate::{Error, Result};

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: Option<f32>,
    query_pre_attn_scalar: Option<f32>,
    tie_word_embeddings: Option<bool>,
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    max_window_layers: Option<usize>,
    sliding_window_pattern: Option<usize>,
    layer_types: Option<Vec<LayerType>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum LayerType {
    FullAttention,
    SlidingAttention,
}

/// Settings that change the computation in ways that no config has. Biases show as tensors.
const REFUSED: [&str; 3] = ["attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention"];

/// The settings of the text model.
pub(super) fn settings(file: &Value) -> Result<Settings> {
    let model_type = file["model_type"].as_str().ok_or_else(|| corrupt(CONFIG, "it has no model_type"))?;
    let family = Family::named(model_type.strip_suffix("_text").unwrap_or(model_type))?;
    let json = with_defaults(file, family)?;
    refuse_unsupported(&json, family)?;

    let config: Config = typed(CONFIG, &json)?;
    let heads = config.num_attention_heads;
    let head_size = config.head_dim.unwrap_or(config.hidden_size / heads.max(1));
    let ropes: RopeConfig = typed(CONFIG, &json)?;
    let (rope, window_rope) = ropes.settings(head_size, family.sliding == Sliding::Alternating)?;
    Ok(Settings {
        file: CONFIG.into(),
        family,
        vocab_size: config.vocab_size,
        hidden_size: config.hidden_size,
        feed_forward_size: config.intermediate_size,
        heads,
        kv_heads: config.num_key_value_heads.unwrap_or(heads),
        head_size,
        layers: config.num_hidden_layers,
        norm_epsilon: config.rms_norm_eps.unwrap_or(1e-6),
        attention_divisor: config.query_pre_attn_scalar.unwrap_or(head_size as f32),
        tied_output: config.tie_word_embeddings.unwrap_or_default(),
        max_context: config.max_position_embeddings,
        rope,
        window_rope,
        window: config.window(family.sliding),
        windows: config.windows(family.sliding),
    })
}

/// The family's defaults, under the file's settings, under those that it nests for its text model.
fn with_defaults(file: &Value, family: &Family) -> Result<Value> {
    let mut json: Value = serde_json::from_str(family.defaults).map_err(|cause| Error::internal(cause.to_string()))?;
    for (key, value) in [file, &file["text_config"]].into_iter().filter_map(Value::as_object).flatten() {
        json[key] = value.clone();
    }
    Ok(json)
}

fn refuse_unsupported(json: &Value, family: &Family) -> Result<()> {
    let quantization = &json["quantization_config"];
    if !quantization.is_null() {
        let method = quantization["quant_method"].as_str().unwrap_or("an unnamed method");
        let supported = "float weights, which the quantize option can shrink, or a GGUF";
        return Err(unsupported(format!("A checkpoint quantized by {method}"), supported));
    }
    if let Some(key) = REFUSED.into_iter().find(|&key| !json[key].is_null() && json[key] != false) {
        return Err(unsupported(format!("The setting {key}: {}", json[key]), "it turned off"));
    }
    let (key, names) = match family.activation {
        Activation::Silu => ("hidden_act", ["silu", "swish"]),
        Activation::GeluTanh => ("hidden_activation", ["gelu_pytorch_tanh", "gelu_new"]),
        Activation::Gelu => ("hidden_act", ["gelu", "gelu_python"]),
    };
    match json[key].as_str() {
        Some(name) if !names.contains(&name) => {
            Err(unsupported(format!("The activation {name:?} in {}", family.name), names[0]))
        }
        _ => Ok(()),
    }
}

impl Config {
    fn window(&self, sliding: Sliding) -> usize {
        let used = match sliding {
            Sliding::Never => false,
            Sliding::UpperLayers => self.use_sliding_window == Some(true),
            Sliding::Always | Sliding::Alternating => true,
        };
        self.sliding_window.filter(|_| used).unwrap_or_default()
    }

    fn windows(&self, sliding: Sliding) -> Windows {
        match (&self.layer_types, sliding) {
            (Some(types), _) => {
                Windows::Listed(types.iter().map(|kind| *kind == LayerType::SlidingAttention).collect())
            }
            (None, Sliding::Never | Sliding::Always) => Windows::From(0),
            (None, Sliding::UpperLayers) => Windows::From(self.max_window_layers.unwrap_or_default()),
            (None, Sliding::Alternating) => {
                Windows::AllButEvery(self.sliding_window_pattern.unwrap_or(DEFAULT_WINDOW_PERIOD))
            }
        }
    }
}
