//! The bytes behind each token's name. The library's decoders give text, which loses the parts of a character.

use std::collections::HashMap;

use tokenizers::{DecoderWrapper, Tokenizer};

use crate::{Code, Error, Result};

/// The bytes of the ids below `size`.
pub(super) fn token_bytes(tokenizer: &Tokenizer, size: usize) -> Result<Vec<Box<[u8]>>> {
    let decoder = tokenizer.get_decoder().ok_or_else(unsupported)?;
    let alphabet = is_byte_level(decoder)?.then(byte_level_alphabet);
    let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
    let spell = |id| match (added.get(&id), tokenizer.id_to_token(id), &alphabet) {
        (Some(token), _, Some(_)) => token.content.as_bytes().into(),
        (Some(token), _, None) => sentencepiece_bytes(&token.content),
        (None, Some(name), Some(alphabet)) => name.chars().filter_map(|c| alphabet.get(&c).copied()).collect(),
        (None, Some(name), None) => sentencepiece_bytes(&name),
        (None, None, _) => Box::default(),
    };
    Ok((0..size as u32).map(spell).collect())
}

fn is_byte_level(decoder: &DecoderWrapper) -> Result<bool> {
    match decoder {
        DecoderWrapper::ByteLevel(_) => Ok(true),
        DecoderWrapper::Metaspace(_) => Ok(false),
        DecoderWrapper::Sequence(steps) => {
            Ok(steps.get_decoders().iter().any(|step| matches!(step, DecoderWrapper::ByteLevel(_))))
        }
        _ => Err(unsupported()),
    }
}

fn unsupported() -> Error {
    Error::new(Code::UnsupportedModel, "The tokenizer is of an unsupported kind. Use byte-level BPE or SentencePiece.")
}

/// Printable bytes stand for themselves, and the others, in order, for the characters from U+0100.
fn byte_level_alphabet() -> HashMap<char, u8> {
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=u8::MAX).partition(|byte| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..));
    printable.into_iter().map(|byte| (char::from(byte), byte)).chain(('\u{100}'..).zip(others)).collect()
}

fn sentencepiece_bytes(name: &str) -> Box<[u8]> {
    let digits = name.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>')).filter(|digits| digits.len() == 2);
    match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
        Some(byte) => Box::new([byte]),
        None => name.replace('▁', " ").into_bytes().into(),
    }
}
