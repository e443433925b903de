//! Tool calls: the grammar, the parser, and that the two agree.

use fastrand::Rng;
use incipit::Code;
use incipit::prompt::CallSyntax;
use incipit::reply::{CallParser, Part};
use incipit::request::{Shape, Tool, ToolChoice, Tools};
use serde_json::{Value, json};

use crate::cases::cases;
use crate::support::*;

const SYNTAXES: [CallSyntax; 3] = [CallSyntax::TAGGED, CallSyntax::LLAMA3, CallSyntax::FALLBACK];
const OSLO: &str = r#"{"city": "Os\"}lo\\"}"#;

fn tools(choice: ToolChoice) -> Tools {
    let tool = |name: &str, parameters| Tool { name: name.into(), parameters, definition: Value::Null };
    Tools { list: vec![tool("weather", city()), tool("we", json!({"properties": {}}))], choice, parallel: true }
}

fn ask(syntax: CallSyntax, choice: ToolChoice) -> QueryKind {
    QueryKind { calls: Some((syntax, tools(choice))), ..QueryKind::default() }
}

fn call(syntax: CallSyntax, name: &str, arguments: &str) -> String {
    format!("{}{arguments}{}", syntax.head(name), syntax.tail())
}

#[derive(Debug, Default, PartialEq)]
struct Reply {
    text: Vec<u8>,
    calls: Vec<(String, Vec<u8>)>,
    ended_after_calls: bool,
}

/// Parses the new text of a reply, in pieces of `step` bytes.
fn parse(ask: &QueryKind, mut text: &[u8], step: usize) -> Reply {
    let (syntax, tools) = ask.calls.as_ref().unwrap();
    let mut parser = CallParser::new(*syntax, tools, &ask.prefix);
    let mut parts: Vec<_> = text.chunks(step).flat_map(|piece| parser.push(piece)).collect();
    parts.extend(parser.finish());
    let mut reply = Reply { ended_after_calls: parser.ended_after_calls(), ..Reply::default() };
    for part in parts {
        match part {
            Part::Text(count) => reply.text.extend(text.split_off(..count).unwrap()),
            Part::Markup(count) => text = &text[count..],
            Part::Call(name) => reply.calls.push((name, vec![])),
            Part::Arguments(count) => reply.calls.last_mut().unwrap().1.extend(text.split_off(..count).unwrap()),
        }
    }
    assert_eq!(text, b"", "every byte belongs to a part");
    reply
}

#[test]
fn each_choice_allows_what_it_says() {
    for syntax in SYNTAXES {
        let (weather, we) = (call(syntax, "weather", OSLO), call(syntax, "we", "{}"));
        let both = format!("{weather}\n{we}");
        let texts = ["Hello", &weather, &we, &both, &call(syntax, "weather", "{}"), &call(syntax, "we", "[]")];
        let several = syntax.separator.is_some();
        for (choice, expected) in [
            (ToolChoice::Auto, [true, true, true, several, false, false]),
            (ToolChoice::Required, [false, true, true, several, false, false]),
            (ToolChoice::Named("we".into()), [false, false, true, false, false, false]),
        ] {
            let matcher = ask(syntax, choice.clone()).matcher().unwrap();
            assert_eq!(texts.map(|text| matches(&matcher, text)), expected, "{syntax:?} {choice:?}");
        }
        let single = Tools { parallel: false, ..tools(ToolChoice::Auto) };
        assert!(!matches(
            &QueryKind { calls: Some((syntax, single)), ..QueryKind::default() }.matcher().unwrap(),
            &both
        ));
    }
}

#[test]
fn a_tag_starts_a_call_as_one_token_or_in_pieces() {
    let whole = vocab().tokens_of(b"<tool_call>")[0];
    for pieces in [&["Let me see <t", "<tool_call>"][..], &["<tool", "_", "call", ">"]] {
        let mut matcher = ask(CallSyntax::TAGGED, ToolChoice::Auto).matcher().unwrap();
        assert!(matcher.mask().unwrap().allows(whole));
        pieces.iter().for_each(|piece| matcher.accept(piece.as_bytes()).unwrap());
        assert!(!matcher.can_end() && !matcher.allows(b"\n{\"name\": \"x").unwrap());
        assert!(matcher.allows(b"\n{\"name\": \"weather\"").unwrap());
    }
}

#[test]
fn the_parser_finds_text_and_calls_in_pieces_of_any_size() {
    let syntax = CallSyntax::TAGGED;
    let text = format!("a < b <tool{}\n{}", call(syntax, "weather", OSLO), call(syntax, "we", "{}"));
    let calls = vec![("weather".into(), OSLO.into()), ("we".into(), "{}".into())];
    let expected = Reply { text: "a < b <tool".into(), calls, ended_after_calls: true };
    for step in 1..=text.len() {
        assert_eq!(parse(&ask(syntax, ToolChoice::Auto), text.as_bytes(), step), expected);
    }
}

#[test]
fn the_parser_holds_back_only_what_is_undecided() {
    let mut parser = CallParser::new(CallSyntax::TAGGED, &tools(ToolChoice::Auto), "");
    assert_eq!(parser.push(b"hi <to"), [Part::Text(3)]);
    assert_eq!(parser.push(b"p"), [Part::Text(4)]);
    let mut parser = CallParser::new(CallSyntax::FALLBACK, &tools(ToolChoice::Auto), "");
    assert_eq!(parser.push(b"{\"name\": \"w"), []);
    assert_eq!(parser.push(b"x{"), [Part::Text(13)]);
}

#[test]
fn a_call_that_is_cut_short_is_not_finished() {
    let syntax = CallSyntax::TAGGED;
    let first = call(syntax, "we", "{}");
    let text = format!("{first}\n{}", call(syntax, "weather", OSLO));
    for end in 0..text.len() {
        let reply = parse(&ask(syntax, ToolChoice::Required), &text.as_bytes()[..end], 3);
        assert_eq!(reply.ended_after_calls, text[..end].trim_end() == first, "{:?}", &text[..end]);
    }
}

#[test]
fn a_prefix_is_the_text_before_a_forced_call() {
    for syntax in SYNTAXES {
        let ask = QueryKind { prefix: "I will look.".into(), ..ask(syntax, ToolChoice::Required) };
        let text = call(syntax, "weather", OSLO);
        assert!(matches(&ask.clone().matcher().unwrap(), &text));
        assert_eq!(parse(&ask, text.as_bytes(), 5).calls, [("weather".into(), OSLO.into())]);
    }
}

#[test]
fn a_prefix_may_start_a_call_but_not_its_arguments() {
    for syntax in SYNTAXES {
        let text = call(syntax, "weather", OSLO);
        for cut in 0..text.len() {
            let ask = QueryKind { prefix: text[..cut].into(), ..ask(syntax, ToolChoice::Auto) };
            match ask.clone().matcher() {
                Ok(matcher) => {
                    assert!(matches(&matcher, &text[cut..]));
                    assert_eq!(parse(&ask, &text.as_bytes()[cut..], 2).calls, [("weather".into(), OSLO.into())]);
                }
                Err(error) => assert!(error.code == Code::PrefixMismatch && cut + 1 >= syntax.head("weather").len()),
            }
        }
    }
}

#[test]
fn beside_a_constraint_the_reply_is_calls_or_a_matching_answer() {
    for syntax in SYNTAXES {
        let shape = Some(Shape::Json(json!({"type": "object"})));
        let matcher = QueryKind { shape, ..ask(syntax, ToolChoice::Auto) }.matcher().unwrap();
        assert!(
            matches(&matcher, r#"{"name": "weather", "x": 1}"#) && matches(&matcher, &call(syntax, "weather", OSLO))
        );
        assert!(!matches(&matcher, "Hello") && !matches(&matcher, &call(syntax, "weather", r#"{"x": 1}"#)));
    }
}

#[test]
fn a_bad_tool_is_named() {
    for parameters in [json!({"minItems": "x"}), json!({"type": "string"})] {
        let mut tools = tools(ToolChoice::Auto);
        tools.list[1].parameters = parameters;
        let error =
            QueryKind { calls: Some((CallSyntax::TAGGED, tools)), ..QueryKind::default() }.matcher().err().unwrap();
        assert_eq!((error.code, error.param.as_deref()), (Code::InvalidConstraint, Some("tools")));
        assert!(error.message.contains("tools[1].function.parameters#"), "{error}");
    }
}

/// Steers each reply close to a call, with pieces that are right and pieces that are nearly so.
#[test]
fn whatever_the_parser_calls_a_call_is_a_valid_one() {
    const NOISE: [&str; 10] = [" ", "\n    ", "        ", "\r", "x", "{", "\"", "<tool_call>", "{\"x\": 1}", "}"];
    let shapes = [None, Some(Shape::Json(json!({"type": "object"}))), Some(Shape::Regex("[^]*".into()))];
    let mut calls = 0;
    for seed in 0..cases(600) {
        let mut rng = Rng::with_seed(seed);
        let syntax = rng.choice(SYNTAXES).unwrap();
        let ask = QueryKind { shape: rng.choice(&shapes).unwrap().clone(), ..ask(syntax, ToolChoice::Auto) };
        let mut matcher = ask.clone().matcher().unwrap();
        let head = syntax.head(rng.choice(["weather", "we", "other"]).unwrap());
        let mut text = Vec::new();
        for word in head.split_inclusive(['>', '{', ':', ',']) {
            let noise = NOISE.get(rng.usize(..NOISE.len() * 6)).unwrap_or(&"");
            for piece in [word, noise].map(str::as_bytes) {
                if matcher.allows(piece).unwrap() {
                    matcher.accept(piece).unwrap();
                    text.extend(piece);
                }
            }
        }
        let (rest, ended) = wander(matcher, &mut rng, 60).unwrap();
        text.extend(rest);
        let reply = parse(&ask, &text, rng.usize(1..9));
        if ended {
            assert_eq!(reply.ended_after_calls, !reply.calls.is_empty(), "seed {seed}");
            for (name, arguments) in reply.calls {
                let arguments: Value = serde_json::from_slice(&arguments).unwrap();
                let expected =
                    if name == "we" { json!({}) } else { json!({"city": arguments["city"].as_str().unwrap()}) };
                assert!(["we", "weather"].contains(&name.as_str()) && arguments == expected, "seed {seed}");
                calls += 1;
            }
        }
    }
    assert!(calls > 100, "only {calls} calls were made");
}
