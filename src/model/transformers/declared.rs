//! Special tokens and templates, which a folder's files declare in several places and forms.

use serde_json::Value;

use crate::vocab::{TokenId, Tokenizer};

/// The files that have a say.
pub(super) struct Declared<'a> {
    /// Gives tokens by their text, and the templates.
    pub tokenizer_config: &'a Value,
    /// Give tokens by their ids.
    pub configs: [&'a Value; 3],
}

impl Declared<'_> {
    /// BOS, if the settings ask for it at the start of raw text.
    pub fn added_bos(&self) -> Option<&str> {
        self.text("bos_token").filter(|_| self.tokenizer_config["add_bos_token"] == true)
    }

    /// The text of the token that has a role, such as `bos_token`. A `null` says that there is none.
    pub fn token(&self, role: &str, tokenizer: &Tokenizer) -> Option<String> {
        match self.tokenizer_config.get(role) {
            Some(_) => self.text(role).map(String::from),
            None => tokenizer.name(self.ids(role).next()?).map(String::from),
        }
    }

    /// Every token that any file says ends a sequence.
    pub fn eos(&self, tokenizer: &Tokenizer) -> Vec<TokenId> {
        let named = self.text("eos_token").and_then(|text| tokenizer.id(text));
        named.into_iter().chain(self.ids("eos_token")).collect()
    }

    /// A template from the named list. One that stands alone is the `default`.
    pub fn template(&self, name: &str) -> Option<String> {
        let source = match &self.tokenizer_config["chat_template"] {
            Value::Array(list) => list.iter().find(|entry| entry["name"] == name)?["template"].as_str(),
            alone => alone.as_str().filter(|_| name == "default"),
        };
        source.map(String::from)
    }

    /// A token is given as its text, or as an object.
    fn text(&self, role: &str) -> Option<&str> {
        let token = &self.tokenizer_config[role];
        token.as_str().or(token["content"].as_str())
    }

    /// Each config has one id, or a list.
    fn ids(&self, role: &str) -> impl Iterator<Item = TokenId> {
        let given = self.configs.map(|config| &config[format!("{role}_id")]);
        let ids = given.into_iter().flat_map(|ids| ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice));
        ids.filter_map(|id| id.as_u64()?.try_into().ok())
    }
}
