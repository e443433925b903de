//! The steps from text to tokens: added tokens are matched, and the rest is normalized, split and encoded.

use std::ops::Range;

use hashbrown::HashMap;
use tokenizers::models::wordlevel::WordLevel;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::{
    AddedToken, AddedVocabulary, Model, NormalizerWrapper, OffsetReferential, OffsetType, PreTokenizer,
    PreTokenizerWrapper,
};

use super::notation::byte_level;
use super::{Bpe, Notation, TokenId, TokenNames};

/// How a piece of text is divided into tokens.
pub enum Subwords {
    /// By merging characters.
    Bpe(Bpe),
    /// By taking the longest token again and again, as BERT does.
    WordPiece(WordPiece),
}

/// A model's tokenizer.
pub struct Tokenizer {
    pub(crate) names: TokenNames,
    pub(crate) notation: Notation,
    pub(crate) subwords: Subwords,
    pub(crate) normalizer: Option<NormalizerWrapper>,
    pub(crate) pre_tokenizer: Option<PreTokenizerWrapper>,
    /// Whether each byte of the pieces then becomes a character.
    pub(crate) maps_bytes: bool,
    /// The tokens that are matched whole, before the text is split.
    pub(crate) added: AddedVocabulary,
    /// What goes before raw text, such as BOS.
    pub(crate) leading: Option<TokenId>,
    /// What goes after an encoder's text.
    pub(crate) trailing: Option<TokenId>,
}

impl Tokenizer {
    /// Sets the added tokens. Those that the vocabulary lacks take the ids after it, in order.
    pub(crate) fn set_added(&mut self, tokens: Vec<AddedToken>) -> tokenizers::Result<()> {
        let mut ids = tokenizers::models::bpe::Vocab::default();
        let mut next = self.names.count() as TokenId;
        for AddedToken { content, .. } in tokens.iter().filter(|token| !token.content.is_empty()) {
            let known = self.names.id(content).or(ids.get(content).copied());
            ids.insert(content.clone(), known.unwrap_or(next));
            next += TokenId::from(known.is_none());
        }
        // The library asks a model for the ids.
        let model = WordLevel::builder().vocab(ids).build()?;
        self.added.add_tokens(tokens, &model, self.normalizer.as_ref()).map(drop)
    }

    /// The number of tokens, the added ones included.
    pub fn token_count(&self) -> usize {
        self.names.count() + self.added.get_vocab().keys().filter(|name| self.names.id(name).is_none()).count()
    }

    /// The token of this name.
    pub fn id(&self, name: &str) -> Option<TokenId> {
        self.added.get_vocab().get(name).copied().or_else(|| self.names.id(name))
    }

    /// The name of a token, if the id is in use.
    pub fn name(&self, id: TokenId) -> Option<&str> {
        let added = self.added.get_added_tokens_decoder().get(&id).map(|token| token.content.as_str());
        added.or(Some(self.names.name(id))).filter(|name| !name.is_empty())
    }

    /// The tokens of a text. Each `escape` in it is taken out once the added tokens have been matched.
    pub(super) fn encode(&self, text: &str, escape: Option<char>) -> tokenizers::Result<Vec<TokenId>> {
        let mut pieces = self.added.extract_and_normalize(self.normalizer.as_ref(), text);
        if let Some(escape) = escape {
            pieces.normalize(|piece| {
                piece.filter(|c| c != escape);
                Ok(())
            })?;
        }
        if let Some(pre_tokenizer) = &self.pre_tokenizer {
            pre_tokenizer.pre_tokenize(&mut pieces)?;
        }
        let mut tokens = Vec::new();
        // Most words come again and again.
        let mut known: HashMap<&str, Range<usize>> = HashMap::new();
        for (piece, _, added) in pieces.get_splits(OffsetReferential::Normalized, OffsetType::None) {
            if let Some(added) = added {
                tokens.extend(added.iter().map(|token| token.id));
            } else if let Some(earlier) = known.get(piece) {
                tokens.extend_from_within(earlier.clone());
            } else {
                let start = tokens.len();
                self.encode_piece(piece, &mut tokens)?;
                known.insert(piece, start..tokens.len());
            }
        }
        Ok(tokens)
    }

    fn encode_piece(&self, piece: &str, tokens: &mut Vec<TokenId>) -> tokenizers::Result<()> {
        let piece = if self.maps_bytes { &byte_level(piece) } else { piece };
        match &self.subwords {
            Subwords::Bpe(bpe) => bpe.encode(&self.names, piece, tokens),
            Subwords::WordPiece(model) => tokens.extend(model.tokenize(piece)?.iter().map(|token| token.id)),
        }
        Ok(())
    }
}
