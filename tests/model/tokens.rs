//! Tokenizers, special tokens and templates.

use incipit::model::Model;
use incipit::vocab::{Escaped, TokenId};

use crate::fixtures;

fn encode(model: &Model, text: &str) -> Vec<TokenId> {
    model.vocab.encode(&Escaped { text: text.into(), escape: None }).unwrap()
}

#[test]
fn prompts_have_the_ids_of_the_reference() {
    for fixture in fixtures::all() {
        let model = fixture.open();
        let ids = [model.vocab.leading_tokens().unwrap(), encode(&model, &fixture.text)].concat();
        assert_eq!(ids, fixture.ids, "{}", fixture.name);
    }
}
