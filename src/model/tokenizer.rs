//! A BPE tokenizer from its parts. The library trusts what it is given, and panics on some of it, so they are checked.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::models::bpe::{BPE, Merges, Vocab};
use tokenizers::processors::template::{SpecialToken, TemplateProcessing};
use tokenizers::{AddedToken, DecoderWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

use super::faults::{corrupt, unsupported};
use crate::Result;
use crate::vocab::TokenId;

/// The steps that tokenizers of the supported families are made of.
const STEPS: [&str; 12] = [
    "Sequence",
    "NFC",
    "NFKC",
    "Prepend",
    "Replace",
    "Strip",
    "Split",
    "Digits",
    "ByteLevel",
    "Metaspace",
    "ByteFallback",
    "Fuse",
];

/// A tokenizer in the terms of tokenizer.json, which a GGUF's is put into as well.
#[derive(Default, Deserialize)]
pub(super) struct TokenizerParts {
    pub model: Bpe,
    #[serde(default)]
    pub added_tokens: Vec<AddedToken>,
    #[serde(default)]
    pub normalizer: Value,
    #[serde(default)]
    pub pre_tokenizer: Value,
    #[serde(default)]
    pub post_processor: Value,
    #[serde(default)]
    pub decoder: Value,
}

/// Read straight into its tables: the library's own reader first makes several copies of a large vocabulary.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Bpe {
    #[serde(rename = "type")]
    pub _kind: Kind,
    pub vocab: Vocab,
    pub merges: Vec<Merge>,
    pub unk_token: Option<String>,
    pub fuse_unk: bool,
    pub byte_fallback: bool,
    pub ignore_merges: bool,
    pub continuing_subword_prefix: Option<String>,
    pub end_of_word_suffix: Option<String>,
}

#[derive(Default, Deserialize)]
pub(super) enum Kind {
    #[default]
    #[serde(rename = "BPE")]
    Bpe,
}

/// Two tokens that join into a third.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Merge {
    Pair(String, String),
    /// With a space between them.
    Spaced(String),
}

impl TokenizerParts {
    /// The tokenizer. It starts raw text with `bos`, or else with what its post-processor says.
    pub fn build(self, file: &str, bos: Option<&str>) -> Result<Tokenizer> {
        let fault = |cause| corrupt(file, format!("its tokenizer is broken ({cause})"));
        let mut tokenizer = Tokenizer::new(self.model.build(file)?);
        tokenizer.with_normalizer(step::<NormalizerWrapper>(file, self.normalizer)?).map_err(fault)?;
        tokenizer.with_pre_tokenizer(step::<PreTokenizerWrapper>(file, self.pre_tokenizer)?);
        tokenizer.with_decoder(step::<DecoderWrapper>(file, self.decoder)?);
        tokenizer.add_tokens(self.added_tokens).map_err(fault)?;
        if let Some(id) = bos.or(leading_token(&self.post_processor)).and_then(|name| tokenizer.token_to_id(name)) {
            tokenizer.with_post_processor(Some(starting_with(id).map_err(fault)?));
        }
        Ok(tokenizer)
    }
}

impl Bpe {
    fn build(self, file: &str) -> Result<BPE> {
        if [self.continuing_subword_prefix, self.end_of_word_suffix].iter().flatten().any(|mark| !mark.is_empty()) {
            return Err(unsupported("A tokenizer that marks the parts of words", "byte-level BPE or SentencePiece"));
        }
        if self.vocab.is_empty() || self.vocab.values().any(|&id| id > i32::MAX as TokenId) {
            return Err(corrupt(file, "its vocabulary is empty, or has an absurd id"));
        }
        let longest = self.vocab.keys().map(String::len).max().unwrap_or_default();
        let pair = |merge| match merge {
            Merge::Pair(left, right) => Some((left, right)),
            Merge::Spaced(both) => both.split_once(' ').map(|(left, right)| (left.into(), right.into())),
        };
        let fits = |(left, right): &(String, String)| left.len() + right.len() <= longest;
        let merges: Option<Merges> = self.merges.into_iter().map(|merge| pair(merge).filter(fits)).collect();
        let merges = merges.ok_or_else(|| corrupt(file, "one of its tokenizer's merges makes no token"))?;

        let mut builder = BPE::builder().vocab_and_merges(self.vocab, merges);
        if let Some(unknown) = self.unk_token {
            builder = builder.unk_token(unknown);
        }
        let builder = builder.fuse_unk(self.fuse_unk).byte_fallback(self.byte_fallback);
        builder.ignore_merges(self.ignore_merges).build().map_err(|cause| corrupt(file, cause))
    }
}

fn step<T: DeserializeOwned>(file: &str, step: Value) -> Result<Option<T>> {
    if !step.is_null() {
        check_step(&step)?;
    }
    serde_json::from_value(step).map_err(|cause| corrupt(file, cause))
}

fn check_step(step: &Value) -> Result<()> {
    if !step["type"].as_str().is_some_and(|kind| STEPS.contains(&kind)) {
        let supported = format!("a tokenizer made of: {}", STEPS.join(", "));
        return Err(unsupported(format!("The tokenizer step {}", step["type"]), supported));
    }
    let lists = ["normalizers", "pretokenizers", "decoders"].into_iter().filter_map(|list| step[list].as_array());
    lists.flatten().try_for_each(check_step)
}

/// The token that a post-processor puts before a text.
fn leading_token(processor: &Value) -> Option<&str> {
    match processor["processors"].as_array() {
        Some(sequence) => sequence.iter().find_map(leading_token),
        None => processor["single"][0]["SpecialToken"]["id"].as_str(),
    }
}

fn starting_with(id: TokenId) -> tokenizers::Result<TemplateProcessing> {
    let start = SpecialToken::from(("start", id));
    Ok(TemplateProcessing::builder().try_single("start $A")?.special_tokens(vec![start]).build()?)
}
