//! A tokenizer from its parts. The library trusts what it is given, and panics on some of it, so they are checked.

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::{AddedToken, AddedVocabulary};

use super::faults::{corrupt, unsupported};
use crate::Result;
use crate::vocab::{Bpe, BpeOptions, Notation, Strings, Subwords, TokenNames, Tokenizer};

/// The steps that tokenizers of the supported families are made of.
const STEPS: [&str; 13] = [
    "Sequence",
    "NFC",
    "NFKC",
    "Prepend",
    "Replace",
    "Strip",
    "Lowercase",
    "BertNormalizer",
    "Split",
    "Digits",
    "ByteLevel",
    "Metaspace",
    "BertPreTokenizer",
];

/// A tokenizer in the terms of tokenizer.json, which a GGUF's is put into as well.
#[derive(Default)]
pub(super) struct TokenizerParts {
    pub names: TokenNames,
    pub notation: Notation,
    /// The left and the right half of each merge.
    pub merges: Strings,
    pub options: BpeOptions,
    /// The most characters in a word, for WordPiece.
    pub longest_word: Option<usize>,
    pub added_tokens: Vec<AddedToken>,
    pub normalizer: Value,
    pub pre_tokenizer: Value,
}

impl TokenizerParts {
    /// The tokenizer, which puts the tokens of these names before and after a text.
    pub fn build(mut self, file: &str, leading: Option<&str>, trailing: Option<&str>) -> Result<Tokenizer> {
        if self.names.count() == 0 {
            return Err(corrupt(file, "its vocabulary is empty"));
        }
        let maps_bytes = take_byte_mapping(&mut self.pre_tokenizer);
        let mut tokenizer = Tokenizer {
            maps_bytes,
            subwords: self.subwords(file)?,
            names: self.names,
            notation: self.notation,
            normalizer: step(file, self.normalizer)?,
            pre_tokenizer: step(file, self.pre_tokenizer)?,
            added: AddedVocabulary::new(),
            leading: None,
            trailing: None,
        };
        tokenizer.set_added(self.added_tokens).map_err(|cause| broken(file, cause))?;
        tokenizer.leading = leading.and_then(|name| tokenizer.id(name));
        tokenizer.trailing = trailing.and_then(|name| tokenizer.id(name));
        Ok(tokenizer)
    }

    fn subwords(&self, file: &str) -> Result<Subwords> {
        let Some(longest_word) = self.longest_word else {
            let bpe = Bpe::new(&self.names, &self.merges, self.options);
            return bpe.map(Subwords::Bpe).ok_or_else(|| corrupt(file, "one of its tokenizer's merges makes no token"));
        };
        // The work on a word is cubic in its length.
        const LONGEST_WORD: usize = 256;
        let unknown = self.options.unknown.ok_or_else(|| corrupt(file, "its unk_token is not in its vocabulary"))?;
        let vocab: tokenizers::models::bpe::Vocab = self.names.iter().map(|(name, id)| (name.into(), id)).collect();
        let builder = WordPiece::builder().vocab(vocab).unk_token(self.names.name(unknown).into());
        let model = builder.max_input_chars_per_word(longest_word.min(LONGEST_WORD)).build();
        model.map(Subwords::WordPiece).map_err(|cause| broken(file, cause))
    }
}

/// Appends a merge that is written with a space between its halves. One without a space makes no token.
pub(super) fn push_spaced_merge(merges: &mut Strings, merge: &str) {
    let (left, right) = merge.split_once(' ').unwrap_or_default();
    merges.push(left);
    merges.push(right);
}

/// Removes a last step that only writes bytes as characters, and says whether there was one. The library takes longer
/// over that step than over any other, to keep offsets that are not needed.
fn take_byte_mapping(pre_tokenizer: &mut Value) -> bool {
    let Some(Value::Array(steps)) = pre_tokenizer.get_mut("pretokenizers") else { return false };
    let only_maps = |step: &mut Value| {
        step["type"] == "ByteLevel" && step["add_prefix_space"] == false && step["use_regex"] == false
    };
    steps.pop_if(only_maps).is_some()
}

fn broken(file: &str, cause: tokenizers::Error) -> crate::Error {
    corrupt(file, format!("its tokenizer is broken ({cause})"))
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
    let lists = ["normalizers", "pretokenizers"].into_iter().filter_map(|list| step[list].as_array());
    lists.flatten().try_for_each(check_step)
}
