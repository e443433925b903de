//! A model as transformers saves it: a folder of JSON files and safetensors.

mod config;
mod declared;
mod rope;
mod safetensors;

use declared::Declared;
use futures_util::future::try_join5;
use serde::Deserialize;
use serde_json::Value;

use super::Files;
use super::checkpoint::Checkpoint;
use super::faults::corrupt;
use super::files::missing;
use super::names::Format;
use super::tokenizer::TokenizerParts;
use crate::Result;
use crate::prompt::TemplateSource;
use crate::request::Sampling;

const CONFIG: &str = "config.json";
const GENERATION_CONFIG: &str = "generation_config.json";
const TOKENIZER: &str = "tokenizer.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";

/// Limits on the bytes of a file. Gemma 3 has 1 MiB of settings, and a tokenizer of 32 MiB.
const MAX_SETTINGS: u64 = 8 << 20;
const MAX_TOKENIZER: u64 = 96 << 20;

/// Reads all but the weights themselves, starting with the file that is quickest to refuse.
pub(super) async fn read(files: &dyn Files) -> Result<Checkpoint> {
    let config = read_settings(files, CONFIG).await?.ok_or_else(|| missing(CONFIG))?;
    let settings = config::settings(&config)?;
    let (tensors, generation, tokenizer_config, chat_template, tool_template) = try_join5(
        safetensors::tensors(files),
        read_settings(files, GENERATION_CONFIG),
        read_settings(files, TOKENIZER_CONFIG),
        files.text("chat_template.jinja", MAX_SETTINGS),
        files.text("additional_chat_templates/tool_use.jinja", MAX_SETTINGS),
    )
    .await?;
    let (generation, tokenizer_config) = (generation.unwrap_or_default(), tokenizer_config.unwrap_or_default());

    let parts: TokenizerParts = files.json(TOKENIZER, MAX_TOKENIZER).await?.ok_or_else(|| missing(TOKENIZER))?;
    let declared =
        Declared { tokenizer_config: &tokenizer_config, configs: [&config, &config["text_config"], &generation] };
    let tokenizer = parts.build(TOKENIZER, declared.added_bos())?;
    Ok(Checkpoint {
        format: Format::Transformers,
        settings,
        tensors,
        eos: declared.eos(&tokenizer),
        templates: TemplateSource {
            template: chat_template.or_else(|| declared.template("default")),
            tool_template: tool_template.or_else(|| declared.template("tool_use")),
            bos_token: declared.token("bos_token", &tokenizer),
            eos_token: declared.token("eos_token", &tokenizer),
        },
        sampling: sampling(&generation)?,
        tokenizer,
    })
}

async fn read_settings(files: &dyn Files, name: &str) -> Result<Option<Value>> {
    let mut json = files.json(name, MAX_SETTINGS).await?;
    json.iter_mut().for_each(drop_decimal_points);
    Ok(json)
}

/// Python writes a count that came out of a division as `2048.0`.
fn drop_decimal_points(json: &mut Value) {
    if let Some(settings) = json.as_object_mut() {
        settings.values_mut().for_each(drop_decimal_points);
    } else if let Some(whole) = json.as_f64().filter(|&number| f64::from(number as i32) == number) {
        *json = (whole as i32).into();
    }
}

fn sampling(generation_config: &Value) -> Result<Sampling> {
    #[derive(Default, Deserialize)]
    struct Defaults {
        temperature: Option<f32>,
        top_p: Option<f32>,
        top_k: Option<i32>,
        min_p: Option<f32>,
        repetition_penalty: Option<f32>,
    }
    let Defaults { temperature, top_p, top_k, min_p, repetition_penalty } =
        typed::<Option<_>>(GENERATION_CONFIG, generation_config)?.unwrap_or_default();
    let top_k = top_k.map(|count| count.max(0) as usize);
    Ok(Sampling { temperature, top_p, top_k, min_p, repetition_penalty, ..Sampling::default() })
}

/// Gives a file's JSON a type, or an error that names the field at fault.
fn typed<'a, T: Deserialize<'a>>(file: &str, json: &'a Value) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(|cause| corrupt(file, cause))
}
