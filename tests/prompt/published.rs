//! Published templates, which are under their models' licences and so not in the repository.
//!
//! `INCIPIT_TEMPLATES` names a folder of `*.jinja` files and a `cases.jsonl`, each line of which has a `template`, a
//! `case`, a `request` and the `prompt` that transformers renders.

use std::io::Write;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{prepare, render};

fn read(name: &str) -> Option<String> {
    let Some(folder) = std::env::var_os("INCIPIT_TEMPLATES") else {
        // Written past the harness, which hides what a passing test prints.
        writeln!(std::io::stderr(), "NOT CHECKED: {name}. Set INCIPIT_TEMPLATES to a folder of templates.").unwrap();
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
        let (prompt, expected) = (render(&template, &case["request"]), case["prompt"].as_str().unwrap());
        if prompt.as_deref() != Ok(expected) {
            wrong.push(format!("{} {}\n{prompt:?}\n   {expected:?}", case["template"], case["case"]));
        } else if case["request"]["tools"].is_null() && !line.contains("tool_calls") {
            assert_eq!(prepare(&template, &case["request"]).text.plain(), expected);
        }
    }
    assert!(!cases.is_empty());
    assert!(wrong.is_empty(), "{} cases differ:\n{}", wrong.len(), wrong.join("\n"));
}
