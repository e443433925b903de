//! Learns what a template does by rendering samples. Its source proves nothing: a tag in it may never be written.

use chrono::NaiveDateTime;
use serde_json::json;

use super::CallSyntax;
use super::instructions::call_text;
use super::template::{Renderer, Template};
use crate::request::{Chat, Message, PastCall, Role, Tool};

/// How a template deals with tools.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ToolSupport {
    /// It shows tools and results, and writes calls in this syntax.
    Full(CallSyntax),
    /// It shows tools and results and teaches this syntax, but expects calls in the assistant's text.
    CallsAsText(CallSyntax),
    /// It ignores tools, or writes calls in a syntax that is not known here.
    Fallback,
}

impl ToolSupport {
    pub fn syntax(self) -> CallSyntax {
        match self {
            Self::Full(syntax) | Self::CallsAsText(syntax) => syntax,
            Self::Fallback => CallSyntax::FALLBACK,
        }
    }
}

const NATIVE_SYNTAXES: [CallSyntax; 2] = [CallSyntax::TAGGED, CallSyntax::LLAMA3];

const INSTRUCTION: &str = "SampleInstruction";
const QUESTION: &str = "SampleQuestion";
const ANSWER: &str = "SampleAnswer";
const FUNCTION: &str = "sample_function";
const ARGUMENT: &str = "SampleArgument";
const RESULT: &str = "SampleResult";
const CALL_ID: &str = "sample123";

/// Whether a system message reaches the prompt. Some templates refuse one, and some drop it.
pub fn shows_system(template: &Template) -> bool {
    let messages = [Message::new(Role::System, INSTRUCTION), Message::new(Role::User, QUESTION)];
    let prompt = template.bind(&Chat::default(), NaiveDateTime::default(), None).generation_prompt(&messages);
    prompt.is_ok_and(|prompt| prompt.contains(INSTRUCTION))
}

pub fn tool_support(template: &Template) -> ToolSupport {
    let mut chat = Chat::default();
    chat.tools.list.push(sample_tool());
    recognize(&template.bind(&chat, NaiveDateTime::default(), None)).unwrap_or(ToolSupport::Fallback)
}

fn recognize(renderer: &Renderer) -> Option<ToolSupport> {
    let call = PastCall { id: Some(CALL_ID.into()), name: FUNCTION.into(), arguments: json!({ "key": ARGUMENT }) };
    let exchange = [
        Message::new(Role::User, QUESTION),
        Message { tool_calls: vec![call.clone()], ..Message::new(Role::Assistant, "") },
        Message { tool_call_id: Some(CALL_ID.into()), name: Some(FUNCTION.into()), ..Message::new(Role::Tool, RESULT) },
    ];
    let asked = squeeze(&renderer.generation_prompt(&exchange[..1]).ok()?);
    let answered = squeeze(&renderer.closed(&exchange[..1], Some(&Message::new(Role::Assistant, ANSWER))).ok()?);
    let called = squeeze(&renderer.generation_prompt(&exchange).ok()?);
    if !asked.contains(FUNCTION) || !called.contains(RESULT) {
        return None;
    }
    let (before_answer, _) = answered.split_once(ANSWER)?;

    NATIVE_SYNTAXES.into_iter().find_map(|syntax| {
        let is_tagged = !syntax.open.is_empty();
        // A call with no tag is only known by standing where an answer would.
        let written = format!("{}{}", if is_tagged { "" } else { before_answer }, squeeze(&call_text(&call, syntax)));
        if called.contains(&written) {
            return Some(ToolSupport::Full(syntax));
        }
        (is_tagged && !called.contains(ARGUMENT) && teaches(&asked, syntax)).then_some(ToolSupport::CallsAsText(syntax))
    })
}

/// Whether a prompt holds the outline of a call, with anything for the name and the arguments.
fn teaches(prompt: &str, syntax: CallSyntax) -> bool {
    let (start, key) = (squeeze(&format!(r#"{}{{"name":"#, syntax.open)), format!(r#","{}":"#, syntax.arguments_key));
    let mut outlines = prompt.split(&start).skip(1).filter_map(|rest| rest.split_once(&squeeze(&syntax.tail())));
    outlines.any(|(inside, _)| inside.contains(&key))
}

fn sample_tool() -> Tool {
    let parameters = json!({
        "type": "object",
        "properties": { "key": { "type": "string", "description": "A sample." } },
        "required": ["key"],
    });
    let function = json!({ "name": FUNCTION, "description": "A sample.", "parameters": parameters });
    Tool { name: FUNCTION.into(), parameters, definition: json!({ "type": "function", "function": function }) }
}

/// Templates of one syntax differ in their whitespace.
fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}
