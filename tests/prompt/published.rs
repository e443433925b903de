//! Published templates, which are under their models' licences and so not in the repository.
//!
//! `INCIPIT_TEMPLATES` names a folder of `*.jinja` files and a `cases.jsonl`, each line of which has a `template`, a
//! `case`, a `request` and the `prompt` that transformers renders.

use std::io::Write;
use std::path::PathBuf;

use incipit::prompt::{CallSyntax, Thinking};
use serde_json::{Value, json};

use crate::requests::{answered, question, user};
use crate::support::{prepare, render};
use crate::tools::second_step;

fn read(name: &str) -> Option<String> {
    let Some(folder) = std::env::var_os("INCIPIT_TEMPLATES") else {
        // Written past the harness, which hides what a passing test prints.
        let notice = format!("NOT CHECKED: {name}. Set INCIPIT_TEMPLATES to a folder of templates.\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
        return None;
    };
    Some(std::fs::read_to_string(PathBuf::from(folder).join(name)).unwrap())
}

#[test]
fn every_case_matches_transformers() {
    let Some(cases) = read("cases.jsonl") else { return };
    let mut wrong = Vec::new();
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let template = read(case["template"].as_str().unwrap()).unwrap();
        let prompt = render(&template, &case["request"]).unwrap_or_else(|error| error.message);
        let expected = case["prompt"].as_str().unwrap();
        if prompt != expected {
            let shared = prompt.chars().zip(expected.chars()).take_while(|(a, b)| a == b).count();
            let around = |text: &str| text.chars().skip(shared.saturating_sub(30)).take(160).collect::<String>();
            let (found, expected) = (around(&prompt), around(expected));
            wrong.push(format!("{} {}\n  {found:?}\n  {expected:?}", case["template"], case["case"]));
        }
    }
    assert!(!cases.is_empty());
    assert!(wrong.is_empty(), "{} cases differ:\n{}", wrong.len(), wrong.join("\n"));
}

#[test]
fn reasoning_in_a_prefix() {
    let (Some(r1), Some(qwen)) = (read("deepseek_r1_distill.jinja"), read("qwen3.jinja")) else { return };
    let prefixed = |text| question(json!({ "prefix": text }));
    let (closed, open) = ("<｜Assistant｜><think>\n6*7=42\n</think>\n\n", "assistant\n<think>\nFirst,");
    let both = answered(json!({ "reasoning_content": "abc", "content": "Zed" }));
    for (template, request, end, thinking) in [
        (&r1, prefixed("<think>\n6*7=42\n</think>\n\n"), closed, Thinking::Off),
        (&r1, prefixed("6*7=42\n</think>\n\n"), closed, Thinking::Off),
        (&r1, prefixed("Well"), "<｜Assistant｜>Well", Thinking::MayClose),
        (&qwen, prefixed("<think>\nFirst,"), open, Thinking::Open),
        (&qwen, answered(json!({ "reasoning_content": "First," })), open, Thinking::Open),
        (&qwen, both, "assistant\n<think>\nabc\n</think>\n\nZed", Thinking::Off),
    ] {
        let prompt = prepare(template, &request);
        assert!(prompt.text.plain().ends_with(end), "{request}: {:?}", prompt.text);
        assert_eq!(prompt.thinking, thinking, "{request}");
    }
}

#[test]
fn a_system_message_survives_a_prefix() {
    let Some(template) = read("mistral_nemo.jinja") else { return };
    let request = json!({ "messages": [{ "role": "system", "content": "Be brief." }, user("Hi")], "prefix": "A" });
    assert_eq!(render(&template, &request).unwrap(), "<s>[INST]Be brief.\n\nHi[/INST]A");
}

#[test]
fn a_tool_loop_reaches_the_prompt_in_the_right_syntax() {
    let tagged = ["qwen2_5", "qwen3", "qwen3_instruct_2507", "qwen3_vl", "smollm3"];
    let others =
        ["qwen3_6", "glm4moe", "nemotron_3_nano", "mistral_nemo", "gemma", "gemma3", "phi3", "deepseek_r1", "smollm2"];
    for (names, syntax) in [
        (&tagged[..], CallSyntax::TAGGED),
        (&["llama3_1", "llama3_2"], CallSyntax::LLAMA3),
        (&others, CallSyntax::FALLBACK),
    ] {
        for name in names {
            let Some(template) = read(&format!("{name}.jinja")) else { return };
            let prompt = prepare(&template, &second_step());
            let (text, call) = (prompt.text.plain(), syntax.head("price") + r#"{"drink": "thé"}"# + &syntax.tail());
            assert_eq!(prompt.calls, Some(syntax), "{name}");
            assert!(["Looks it up.", &call, "2.40"].iter().all(|part| text.contains(part)), "{name}: {text}");
            assert!(!text.contains("None"), "{name}: {text}");
        }
    }
}
