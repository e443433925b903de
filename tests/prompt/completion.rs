//! Text completions for editors: filling in the middle, and documents longer than the context.

use fastrand::Rng;
use incipit::api::parse;
use incipit::prompt::{Prompt, Prompter, TemplateSource};
use incipit::request::Endpoint;
use incipit::vocab::common_length;
use incipit::{Code, Result};
use serde_json::{Value, json};

use crate::cases::cases;
use crate::requests::with;
use crate::support::{BOS, prepare_with, vocab};

const FIM: [&str; 4] = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|fim_pad|>"];

fn completer(tokens: &[&str], context_length: usize) -> impl Fn(Value) -> Result<Prompt> + use<> {
    let (prompter, vocab) = (Prompter::new(TemplateSource::default()).unwrap(), vocab(tokens));
    move |request| prepare_with(&prompter, &parse(Endpoint::Text, &request.to_string())?, &vocab, context_length)
}

fn document(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.choice(['a', 'b', 'c', 'd', 'e', ' ', ' ', '\n', 'é']).unwrap()).collect()
}

#[test]
fn a_suffix_needs_the_models_own_tokens() {
    let request = json!({ "prompt": "a", "suffix": "b", "token_healing": false });
    assert_eq!(
        completer(&FIM, 99)(request.clone()).unwrap().text.plain(),
        "<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>"
    );
    let starcoder = completer(&["<fim_middle>", "<fim_prefix>", "<fim_suffix>"], 99);
    assert_eq!(starcoder(request.clone()).unwrap().text.plain(), "<fim_prefix>a<fim_suffix>b<fim_middle>");
    let error = completer(&FIM[..2], 99)(request).unwrap_err();
    assert_eq!((error.code.status(), error.param.as_deref()), (400, Some("suffix")));
    assert_eq!(completer(&[], 99)(json!({ "prompt": "a", "suffix": "" })).unwrap().text.plain(), "a");
}

#[test]
fn the_prompt_ends_at_the_cursor_and_holds_all_that_comes_before_it() {
    let (complete, text) = (completer(&FIM, 4096), document(&mut Rng::with_seed(1), 2000));
    for (end, _) in text.char_indices().step_by(37) {
        let prompt = complete(json!({ "prompt": text[..end], "suffix": "END" })).unwrap();
        let plain = prompt.text.plain();
        let (settled, recent) = plain[FIM[0].len()..].split_once("<|fim_suffix|>END<|fim_middle|>").unwrap();
        assert_eq!([settled, recent].concat(), text[..end]);
        assert!(settled.is_empty() || settled.ends_with('\n'));
        assert!(prompt.prefix_len == recent.len() && recent.is_empty() == (end == 0) && recent.len() <= 768);
        assert!(prompt.end_tokens.contains(&(BOS + 9)));
    }
}

#[test]
fn control_tokens_in_a_document_are_text() {
    let prompt = completer(&FIM, 99)(json!({ "prompt": "<|fim_suffix|>", "suffix": "<|end|><|fim_pad|>" })).unwrap();
    let controls: Vec<_> = prompt.tokens.into_iter().filter(|&token| token >= BOS).collect();
    assert_eq!(controls, [BOS, BOS + 6, BOS + 7, BOS + 8]);
}

#[test]
fn a_document_is_truncated_only_on_request_and_only_if_it_must_be() {
    let (complete, auto) = (completer(&FIM, 256), json!({ "truncation": "auto", "max_tokens": 16 }));
    assert_eq!(complete(json!({ "prompt": "a".repeat(300) })).unwrap_err().code, Code::ContextLengthExceeded);
    assert_eq!(complete(with(json!({ "prompt": "a".repeat(239) }), auto.clone())).unwrap().tokens.len(), 240);

    let ids = complete(with(json!({ "prompt": Vec::from_iter((0..1000).map(|id| id % 251)) }), auto.clone())).unwrap();
    assert!((120..=240).contains(&ids.tokens.len()) && ids.tokens.ends_with(&[998 % 251, 999 % 251]));

    let short_start = complete(with(json!({ "prompt": "start", "suffix": "z".repeat(9000) }), auto)).unwrap();
    assert!(
        short_start.text.plain().ends_with("z<|fim_middle|>start") && (160..=240).contains(&short_start.tokens.len())
    );
    for context_length in 8..40 {
        let request = json!({ "prompt": "é🦀".repeat(99), "suffix": "🦀".repeat(99), "truncation": "auto" });
        assert!(
            completer(&FIM, context_length)(request).is_ok_and(|prompt| prompt.tokens.len() < context_length)
                || context_length < 12
        );
    }
}

#[test]
fn fifty_keystrokes_change_the_start_of_a_truncated_prompt_at_most_once() {
    let mut changes = 0;
    for seed in 0..cases(12) {
        let mut rng = Rng::with_seed(seed);
        let context_length = rng.usize(280..700);
        let (complete, length) = (completer(&FIM, context_length), rng.usize(700..3000));
        let mut text = document(&mut rng, length);
        let suffix = document(&mut rng, [0, 20, 2000][seed as usize % 3]);
        let mut prompts = Vec::new();
        for _ in 0..=50 {
            let prompt =
                complete(json!({ "prompt": text, "suffix": suffix, "truncation": "auto", "max_tokens": 24 })).unwrap();
            assert!((context_length / 8..=context_length - 24).contains(&prompt.tokens.len()), "seed {seed}");
            assert!(prompt.text.plain().ends_with(text.chars().last().unwrap()));
            prompts.push(prompt.tokens);
            text += &document(&mut rng, 1);
        }
        let reruns = prompts.windows(2).filter(|pair| common_length(&pair[0], &pair[1]) < pair[0].len()).count();
        assert!(reruns <= 1, "seed {seed}: {reruns}");
        changes += reruns;
    }
    assert!(changes > 0, "no case crossed a step");
}
