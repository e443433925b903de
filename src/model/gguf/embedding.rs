//! What a GGUF says of how an encoder's hidden states become one vector.

use super::metadata::Metadata;
use crate::Result;
use crate::model::families::Classifier;
use crate::model::faults::unsupported;
use crate::model::settings::Settings;
use crate::model::tensor::Tensors;
use crate::model::{Dense, EmbeddingConfig, Pooling};

/// The modules in which the converter keeps the two `Dense` layers of EmbeddingGemma.
const DENSE_MODULES: [&str; 2] = ["dense_2", "dense_3"];

/// The pooling that a key names, if it names one that makes a vector.
pub(super) fn pooling(metadata: Metadata, key: &str) -> Result<Option<Pooling>> {
    Ok(match metadata.get::<usize>(key)? {
        Some(1) => Some(Pooling::Mean),
        Some(2) => Some(Pooling::First),
        Some(3) => Some(Pooling::Last),
        _ => None,
    })
}

pub(super) fn read(metadata: Metadata, settings: &Settings, tensors: &Tensors) -> Result<EmbeddingConfig> {
    let has_classifier = tensors.keys().any(|name| name.starts_with("cls."));
    if let Some(Classifier { norm, .. }) = settings.family.classifier.filter(|_| has_classifier) {
        let classifier = Classifier { hidden: "cls", norm: norm.and(Some("cls.norm")), output: "cls.output" };
        return reranker(classifier, metadata, settings, tensors);
    }
    let mut config = EmbeddingConfig {
        pooling: pooling(metadata, "pooling_type")?.unwrap_or_default(),
        // A GGUF does not say, and llama.cpp's server scales every vector.
        normalize: true,
        prompts: settings.family.gguf_prompts.iter().map(|&(name, text)| (name.into(), text.into())).collect(),
        ..EmbeddingConfig::default()
    };
    for module in DENSE_MODULES.into_iter().filter(|module| tensors.contains_key(&format!("{module}.weight"))) {
        config.dense.push(Dense::find(tensors, module, config.dimensions(settings.hidden_size), "identity")?);
    }
    if settings.family.needs_dense_modules && config.dense.is_empty() {
        let what = "A GGUF of EmbeddingGemma whose Dense modules were left out when it was converted";
        return Err(unsupported(what, "all its weights, such as the same model's safetensors"));
    }
    Ok(config)
}

fn reranker(
    classifier: Classifier,
    metadata: Metadata,
    settings: &Settings,
    tensors: &Tensors,
) -> Result<EmbeddingConfig> {
    if !tensors.contains_key("cls.weight") {
        let what = "A GGUF of a cross-encoder whose pooler was left out when it was converted";
        return Err(unsupported(what, "all its weights, such as the same model's safetensors"));
    }
    // Older files do not say, and llama.cpp then takes the mean.
    let pooling = pooling(metadata, "classifier.pooling_type")?.unwrap_or(Pooling::Mean);
    let activation: Option<String> = metadata.get("classifier.activation")?;
    EmbeddingConfig::reranker(classifier, settings, tensors, pooling, activation.as_deref())
}
