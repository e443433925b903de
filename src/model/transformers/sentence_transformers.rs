//! The files in which sentence-transformers says how an encoder's hidden states become one vector.

use serde::Deserialize;
use serde_json::Value;

use super::safetensors::stays_in_folder;
use super::typed::{MAX_SETTINGS, read_settings, typed};
use crate::model::faults::{corrupt, unsupported};
use crate::model::{EmbeddingConfig, Files, Pooling};
use crate::{Code, Error, Result};

const MODULES: &str = "modules.json";
const TEXT_SETTINGS: &str = "sentence_bert_config.json";

/// Each kind of pooling, with its name in new files and its flag in old ones.
const POOLINGS: [(Pooling, &str, &str); 4] = [
    (Pooling::Mean, "mean", "pooling_mode_mean_tokens"),
    (Pooling::First, "cls", "pooling_mode_cls_token"),
    (Pooling::Last, "lasttoken", "pooling_mode_lasttoken"),
    (Pooling::Max, "max", "pooling_mode_max_tokens"),
];

#[derive(Deserialize)]
struct Module {
    r#type: String,
    path: String,
}

#[derive(Default, Deserialize)]
struct TextSettings {
    max_seq_length: Option<usize>,
    do_lower_case: Option<bool>,
}

/// A folder without these files gets mean pooling and no normalization, as it does in sentence-transformers.
pub(super) async fn read(files: &dyn Files, tokenizer_config: &Value) -> Result<EmbeddingConfig> {
    let text = read_settings(files, TEXT_SETTINGS).await?.unwrap_or_default();
    let text: TextSettings = typed::<Option<_>>(TEXT_SETTINGS, &text)?.unwrap_or_default();
    let tokenizer_limit = tokenizer_config["model_max_length"].as_u64().and_then(|length| length.try_into().ok());
    let mut config = EmbeddingConfig {
        pooling: Pooling::Mean,
        normalize: false,
        lowercase: text.do_lower_case == Some(true),
        trained_length: text.max_seq_length.or(tokenizer_limit).filter(|&length| length > 0),
    };
    let modules = read_settings(files, MODULES).await?.unwrap_or_default();
    for Module { r#type, path } in typed::<Option<Vec<_>>>(MODULES, &modules)?.unwrap_or_default() {
        match r#type.rsplit('.').next() {
            Some("Transformer") => {}
            Some("Pooling") => config.pooling = pooling(files, &path).await?,
            Some("Normalize") => config.normalize = true,
            _ => return Err(unsupported(format!("The module {type:?}"), "only Transformer, Pooling and Normalize")),
        }
    }
    Ok(config)
}

async fn pooling(files: &dyn Files, folder: &str) -> Result<Pooling> {
    if !stays_in_folder(folder) {
        return Err(corrupt(MODULES, format!("the path {folder:?} is not a plain name inside the model's folder")));
    }
    let file = format!("{folder}/config.json");
    let json: Value = files.json(&file, MAX_SETTINGS).await?.ok_or_else(|| {
        Error::new(
            Code::ModelNotFound,
            format!("The model has no {file}, which {MODULES} names. Give the whole folder."),
        )
    })?;
    let flags = json.as_object().into_iter().flatten();
    let flags = flags.filter(|(key, value)| key.starts_with("pooling_mode_") && **value == true);
    let modes: Vec<&str> = match &json["pooling_mode"] {
        Value::String(mode) => vec![mode],
        Value::Array(modes) => modes.iter().filter_map(Value::as_str).collect(),
        _ => flags.map(|(key, _)| key.as_str()).collect(),
    };
    let known = POOLINGS.iter().find(|(_, name, flag)| modes == [*name] || modes == [*flag]);
    let refusal = || unsupported(format!("The pooling {modes:?}"), "one of: mean, cls, lasttoken, max");
    known.map(|(pooling, ..)| *pooling).ok_or_else(refusal)
}
