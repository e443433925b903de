//! Keeps control tokens in users' text from becoming tokens.
//!
//! Each is broken by a character that stands nowhere else in the request. The template passes it on like any letter,
//! and the tokenizer takes it out after it has looked for control tokens. Text that holds none is not touched.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::noncontiguous::NFA;
use serde_json::Value;

use crate::request::{Chat, Role};
use crate::{Error, Result};

/// Rare ideographs. They are printable and have no case, so trimming, `repr` and normalization leave them alone.
const SPARE: RangeInclusive<char> = '\u{20000}'..='\u{2A6D6}';

/// Characters that neither the chat nor the template holds.
pub fn unused_characters<const N: usize>(chat: &mut Chat, template: &str) -> Result<[char; N]> {
    let mut used: HashSet<_> = spare_characters(template).collect();
    visit(chat, &mut |text, _| used.extend(spare_characters(text)));
    not_among(&used, "messages")
}

/// Breaks every control token in users' text with `escape`, and tells whether there was one.
pub fn escape_controls(chat: &mut Chat, controls: &[&str], escape: char) -> Result<bool> {
    let finder = finder(controls)?;
    let mut found_any = false;
    visit(chat, &mut |text, author| found_any |= author == Author::User && break_controls(text, &finder, escape));
    Ok(found_any)
}

/// Breaks every control token in the parts of a document, and returns the escape if one was needed.
pub fn escape_texts(texts: &mut [String], controls: &[&str]) -> Result<Option<char>> {
    let [escape] = not_among(&texts.iter().flat_map(|text| spare_characters(text)).collect(), "prompt")?;
    let finder = finder(controls)?;
    let mut found_any = false;
    for text in texts {
        found_any |= break_controls(text, &finder, escape);
    }
    Ok(found_any.then_some(escape))
}

fn spare_characters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| SPARE.contains(c))
}

fn not_among<const N: usize>(used: &HashSet<char>, param: &str) -> Result<[char; N]> {
    let unused: Vec<_> = SPARE.rev().filter(|c| !used.contains(c)).take(N).collect();
    unused.try_into().map_err(|_| Error::invalid(param, "The text holds all of CJK Extension B. Send less."))
}

fn finder(controls: &[&str]) -> Result<NFA> {
    NFA::new(controls).map_err(|error| Error::internal(error.to_string()))
}

fn break_controls(text: &mut String, finder: &NFA, escape: char) -> bool {
    let found = finder.try_find_overlapping_iter(text.as_str().into()).into_iter().flatten();
    let starts: HashSet<_> = found.map(|control| control.start()).collect();
    if !starts.is_empty() {
        let broken = text.char_indices().flat_map(|(at, c)| [Some(c), starts.contains(&at).then_some(escape)]);
        *text = broken.flatten().collect();
    }
    !starts.is_empty()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    User,
    /// Control tokens in its text are tokens.
    Assistant,
}

type Visitor<'a> = dyn FnMut(&mut String, Author) + 'a;

/// Visits every text that can reach the prompt.
fn visit(chat: &mut Chat, visitor: &mut Visitor) {
    for message in &mut chat.messages {
        let author = if message.role == Role::Assistant { Author::Assistant } else { Author::User };
        visitor(&mut message.content, author);
        message.reasoning.iter_mut().for_each(|text| visitor(text, author));
        message.name.iter_mut().chain(&mut message.tool_call_id).for_each(|text| visitor(text, Author::User));
        for call in &mut message.tool_calls {
            call.id.iter_mut().chain([&mut call.name]).for_each(|text| visitor(text, Author::User));
            visit_json(&mut call.arguments, author, visitor);
        }
    }
    if let Some(prefix) = &mut chat.prefix {
        visitor(&mut prefix.reasoning, Author::Assistant);
        visitor(&mut prefix.content, Author::Assistant);
    }
    for tool in &mut chat.tools.list {
        visit_json(&mut tool.definition, Author::User, visitor);
    }
    for (name, value) in &mut chat.template_kwargs {
        // `eos_token` and its like are meant as tokens. Other variables, such as `documents`, are text.
        visit_json(value, if name.ends_with("_token") { Author::Assistant } else { Author::User }, visitor);
    }
}

fn visit_json(json: &mut Value, author: Author, visitor: &mut Visitor) {
    match json {
        Value::String(text) => visitor(text, author),
        Value::Array(items) => items.iter_mut().for_each(|item| visit_json(item, author, visitor)),
        Value::Object(fields) => {
            for (mut key, mut value) in std::mem::take(fields) {
                visitor(&mut key, author);
                visit_json(&mut value, author, visitor);
                fields.insert(key, value);
            }
        }
        _ => {}
    }
}
