//! A GGUF only names the way in which its byte-level tokenizer splits text. This is what the names mean.

use serde_json::{Value, json};

use crate::Result;
use crate::model::faults::unsupported;

const CONTRACTION: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
/// The space or sign that may start a word.
const LEAD: &str = r"[^\r\n\p{L}\p{N}]?";
const UPPER: &str = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
const LOWER: &str = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";

/// The parts of a byte-level tokenizer that a GGUF leaves to its name.
#[derive(Default)]
pub(super) struct PreTokenizer {
    pub normalizer: Value,
    pub splitter: Value,
    /// Whether a word that is a token is taken whole, whatever the merges would make of it.
    pub ignore_merges: bool,
    /// Whether raw text starts with BOS, if the file does not say.
    pub adds_bos: bool,
}

impl PreTokenizer {
    pub fn named(name: &str) -> Result<Self> {
        let words = format!(r"{CONTRACTION}|{LEAD}\p{{L}}+");
        let cased_words = |ending: &str| format!("{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}");
        let plain = |splitter| Self { splitter, ..Self::default() };
        let tiktoken = |splitter| Self { ignore_merges: true, adds_bos: true, ..plain(splitter) };
        Ok(match name {
            "llama-bpe" | "llama3" | "llama-v3" => tiktoken(split(&words, 3, "")),
            "tekken" => tiktoken(split(&cased_words(""), 1, "/")),
            "dbrx" | "smaug-bpe" => plain(split(&words, 3, "")),
            "gpt-4o" => plain(split(&cased_words(&format!("{CONTRACTION}?")), 3, "/")),
            "qwen2" | "deepseek-r1-qwen" => {
                Self { normalizer: json!({ "type": "NFC" }), ..plain(split(&words, 1, "")) }
            }
            "smollm" => plain(then_bytes(json!({ "type": "Digits", "individual_digits": true }), true)),
            "gpt-2" => plain(byte_level(true)),
            _ => {
                let supported = "one of: llama-bpe, tekken, dbrx, gpt-4o, qwen2, deepseek-r1-qwen, smollm, gpt-2";
                return Err(unsupported(format!("The pre-tokenizer {name:?}"), supported));
            }
        })
    }
}

/// Splits off words, runs of up to `digits` digits, signs with the line ends and `trailers` after them, and spaces.
fn split(words: &str, digits: usize, trailers: &str) -> Value {
    let signs = format!(r" ?[^\s\p{{L}}\p{{N}}]+[\r\n{trailers}]*");
    let pattern = format!(r"{words}|\p{{N}}{{1,{digits}}}|{signs}|\s*[\r\n]+|\s+(?!\S)|\s+");
    let step = json!({ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false });
    then_bytes(step, false)
}

fn then_bytes(step: Value, split_as_gpt2: bool) -> Value {
    json!({ "type": "Sequence", "pretokenizers": [step, byte_level(split_as_gpt2)] })
}

/// The step between bytes and the characters that stand for them.
pub(super) fn byte_level(split_as_gpt2: bool) -> Value {
    json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": split_as_gpt2 })
}
