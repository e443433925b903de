//! A GGUF's list of tokens becomes the tokenizer that the model's tokenizer.json describes.

use std::collections::HashMap;

use serde_json::{Value, json};
use tokenizers::{AddedToken, Tokenizer};

use super::cursor::MAX_ITEMS;
use super::header::Header;
use super::pre_tokenizer::{PreTokenizer, byte_level};
use crate::Result;
use crate::model::family::Family;
use crate::model::faults::{corrupt, unsupported};
use crate::model::tokenizer::{Bpe, Merge, TokenizerParts};
use crate::vocab::TokenId;

/// Tokens that end a turn. A GGUF declares one such token, and many models have several.
const TURN_ENDS: [&str; 11] = [
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|endoftext|>",
    "<|im_end|>",
    "<|end|>",
    "<end_of_turn>",
    "<eos>",
    "<turn|>",
    "<|tool_response>",
    "<｜end▁of▁sentence｜>",
];

/// No SentencePiece vocabulary has longer pieces, and the work of finding a piece's merges is quadratic.
const MAX_PIECE_BYTES: usize = 256;

/// What `tokenizer.ggml.token_type` says of a token.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Normal,
    Unknown,
    Control,
    UserDefined,
    Unused,
    Byte,
}

/// The tokens of a file, in the order of their ids.
pub(super) struct Vocabulary<'a> {
    header: &'a Header,
    tokens: Vec<(String, Kind)>,
}

impl<'a> Vocabulary<'a> {
    pub fn read(header: &'a Header) -> Result<Self> {
        let names: Vec<String> = header.need("tokenizer.ggml.tokens")?;
        let kinds: Vec<i64> = header.need("tokenizer.ggml.token_type")?;
        if kinds.len() != names.len() {
            return Err(corrupt(&header.file, format!("it has {} tokens and {} types", names.len(), kinds.len())));
        }
        let token = |(name, number): (String, i64)| {
            let kind = match number {
                // Some converters leave the markers of a chat as ordinary tokens.
                1 if is_marker(&name) => Kind::Control,
                _ if TURN_ENDS.contains(&name.as_str()) => Kind::Control,
                2 => Kind::Unknown,
                3 => Kind::Control,
                4 => Kind::UserDefined,
                5 => Kind::Unused,
                6 => Kind::Byte,
                _ => Kind::Normal,
            };
            (name, kind)
        };
        Ok(Self { header, tokens: names.into_iter().zip(kinds).map(token).collect() })
    }

    /// The text of the token that has a role, such as `bos`.
    pub fn special(&self, role: &str) -> Result<Option<String>> {
        Ok(self.id(role)?.and_then(|id| self.tokens.get(id)).map(|(name, _)| name.clone()))
    }

    fn id(&self, role: &str) -> Result<Option<usize>> {
        self.header.get(&format!("tokenizer.ggml.{role}_token_id"))
    }

    /// The tokens that end a turn, the declared ones first.
    pub fn eos(&self) -> Result<Vec<TokenId>> {
        let declared = [self.id("eos")?, self.id("eot")?, self.id("eom")?].into_iter().flatten();
        let known = (0..self.tokens.len()).filter(|&id| TURN_ENDS.contains(&self.tokens[id].0.as_str()));
        Ok(declared.chain(known).map(|id| id as TokenId).collect())
    }

    pub fn tokenizer(self, family: &Family) -> Result<Tokenizer> {
        let (mut parts, usually_adds_bos) = match self.header.need::<String>("tokenizer.ggml.model")?.as_str() {
            "gpt2" => self.byte_level()?,
            "llama" => (self.sentence_piece(self.merges_from_scores()?, true)?, true),
            "gemma4" => (self.sentence_piece(self.listed_merges()?, false)?, true),
            other => return Err(unsupported(format!("The tokenizer {other:?}"), "byte-level BPE or SentencePiece")),
        };
        let adds_bos = self.header.get("tokenizer.ggml.add_bos_token")?.unwrap_or(usually_adds_bos);
        let bos = self.special("bos")?.filter(|_| adds_bos);
        parts.added_tokens = self.tokens.iter().filter_map(|(name, kind)| added(name, *kind, family)).collect();
        let used = self.tokens.into_iter().zip(0..).filter(|((_, kind), _)| *kind != Kind::Unused);
        parts.model.vocab = used.map(|((name, _), id)| (name, id)).collect();
        parts.build(&self.header.file, bos.as_deref())
    }

    /// The parts, and whether this kind of tokenizer usually adds BOS.
    fn byte_level(&self) -> Result<(TokenizerParts, bool)> {
        let PreTokenizer { normalizer, splitter, ignore_merges, adds_bos } =
            PreTokenizer::named(&self.header.need::<String>("tokenizer.ggml.pre")?)?;
        let model = Bpe { merges: self.listed_merges()?, ignore_merges, ..Bpe::default() };
        let decoder = byte_level(false);
        Ok((TokenizerParts { model, normalizer, pre_tokenizer: splitter, decoder, ..Default::default() }, adds_bos))
    }

    fn listed_merges(&self) -> Result<Vec<Merge>> {
        Ok(self.header.need::<Vec<String>>("tokenizer.ggml.merges")?.into_iter().map(Merge::Spaced).collect())
    }

    /// `usually_spaced` is whether a space is put before the text, if the file does not say.
    fn sentence_piece(&self, merges: Vec<Merge>, usually_spaced: bool) -> Result<TokenizerParts> {
        let unk_token = self.tokens.iter().find(|(_, kind)| *kind == Kind::Unknown).map(|(name, _)| name.clone());
        let model = Bpe { merges, unk_token, fuse_unk: true, byte_fallback: true, ..Bpe::default() };
        let metaspace =
            |scheme| json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false });
        let mark_spaces = json!({ "type": "Replace", "pattern": { "String": " " }, "content": "▁" });

        // Llama 2 and Phi-3 put a space after every special token too. Mistral, known by its tokens, does not.
        let is_mistral = self.tokens.iter().any(|(name, _)| name == "[INST]");
        let (normalizer, pre_tokenizer) =
            match self.header.get("tokenizer.ggml.add_space_prefix")?.unwrap_or(usually_spaced) {
                false => (mark_spaces, Value::Null),
                true if is_mistral => (Value::Null, metaspace("first")),
                true => {
                    let steps = [json!({ "type": "Prepend", "prepend": "▁" }), mark_spaces];
                    (json!({ "type": "Sequence", "normalizers": steps }), Value::Null)
                }
            };
        Ok(TokenizerParts { model, normalizer, pre_tokenizer, decoder: metaspace("never"), ..Default::default() })
    }

    /// SentencePiece joins whichever neighbours make the piece with the best score. As merges, that is every way to
    /// cut each piece into two others, the best pieces first.
    fn merges_from_scores(&self) -> Result<Vec<Merge>> {
        let scores: Vec<f32> = self.header.need("tokenizer.ggml.scores")?;
        if scores.len() != self.tokens.len() {
            let cause = format!("it has {} tokens and {} scores", self.tokens.len(), scores.len());
            return Err(corrupt(&self.header.file, cause));
        }
        let ordinary = self.tokens.iter().zip(scores).filter(|((_, kind), _)| *kind == Kind::Normal);
        let mut pieces: Vec<_> = ordinary.map(|((name, _), score)| (name.as_str(), score)).collect();
        let ids: HashMap<_, _> = pieces.iter().enumerate().map(|(id, &(name, _))| (name, id)).collect();
        pieces.retain(|(name, _)| name.len() <= MAX_PIECE_BYTES);
        pieces.sort_by(|(_, a), (_, b)| b.total_cmp(a));

        let mut merges = Vec::new();
        for (piece, _) in pieces {
            let halves = piece.char_indices().skip(1).map(|(cut, _)| piece.split_at(cut));
            let mut halves: Vec<_> =
                halves.filter_map(|(left, right)| Some((ids.get(left)?, ids.get(right)?, left, right))).collect();
            halves.sort_unstable();
            merges.extend(halves.into_iter().map(|(.., left, right)| Merge::Pair(left.into(), right.into())));
            if merges.len() as u64 > MAX_ITEMS {
                return Err(corrupt(&self.header.file, format!("its pieces have more than {MAX_ITEMS} merges")));
            }
        }
        Ok(merges)
    }
}

/// Whether a token looks like `<start_of_turn>` or `<|user|>`. Training splits text at such signs, so it never makes one.
fn is_marker(name: &str) -> bool {
    let inside = name.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
    inside.is_some_and(|inside| inside.contains(['_', '|', '｜']) && inside.contains(|c: char| c.is_ascii_alphabetic()))
}

/// A token that is matched whole, before the text is split.
fn added(name: &str, kind: Kind, family: &Family) -> Option<AddedToken> {
    let special = match kind {
        Kind::Unknown | Kind::Control => true,
        // Gemma 4's tags are special in its tokenizer.json, and the converter types them so that they are printed.
        Kind::UserDefined => family.name == "gemma4" && name.contains('|'),
        Kind::Normal | Kind::Unused | Kind::Byte => return None,
    };
    // Phi's chat tokens swallow the whitespace after them, which a GGUF cannot say.
    let strips = family.name == "phi3" && !["<unk>", "<s>", "<|endoftext|>"].contains(&name);
    Some(AddedToken::from(name, special).normalized(false).rstrip(strips))
}
