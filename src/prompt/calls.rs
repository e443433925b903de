//! Calls as the assistant's text: those of a prefix, and those of a history whose template does not write them.

use serde_json::Value;

use super::jinja::to_json;
use crate::chat_format::{CallParser, CallSyntax};
use crate::request::{Message, PastCall, Prefix, Tool, ToolChoice, Tools};

/// Moves the calls of a prefix into its text, as far as the model had written them.
pub fn resume_calls(prefix: &mut Prefix, tools: &Tools, syntax: CallSyntax) {
    let calls = std::mem::take(&mut prefix.calls);
    let Some(last) = calls.last() else { return };
    drop_call_text(&mut prefix.content, &calls, syntax);
    let pairs: Vec<_> = calls.iter().map(|call| (call.name.as_str(), call.written.as_str())).collect();
    prefix.content += &syntax.write_start(&pairs);
    // With no arguments, the name itself may be unfinished.
    if last.written.trim().is_empty() && tools.list.iter().all(|tool| tool.name != last.name) {
        prefix.content.truncate(prefix.content.len() - syntax.form_for(calls.len()).after_name().len());
    }
}

/// A reply holds its calls whole. Joined to a prefix that had begun them as text, it would show them twice.
pub fn drop_repeated_calls(messages: &mut [Message], syntax: CallSyntax) {
    for message in messages.iter_mut().filter(|message| !message.tool_calls.is_empty() && !message.content.is_empty()) {
        drop_call_text(&mut message.content, &message.tool_calls, syntax);
    }
}

/// Moves calls into the assistant's text.
pub fn write_calls(messages: &mut [Message], syntax: CallSyntax) {
    for message in messages.iter_mut().filter(|message| !message.tool_calls.is_empty()) {
        let calls = std::mem::take(&mut message.tool_calls);
        let json =
            |call: &PastCall| if call.arguments.is_string() { call.written.clone() } else { to_json(&call.arguments) };
        let arguments: Vec<_> = calls.iter().map(json).collect();
        let calls: Vec<_> =
            calls.iter().zip(&arguments).map(|(call, json)| (call.name.as_str(), json.as_str())).collect();
        if message.content.ends_with(|c: char| !c.is_whitespace()) {
            message.content.push('\n');
        }
        message.content += &syntax.write(&calls);
    }
}

/// Takes the start of these calls off the end of a text.
fn drop_call_text(text: &mut String, calls: &[PastCall], syntax: CallSyntax) {
    let mut names: Vec<_> = calls.iter().map(|call| &call.name).collect();
    names.sort_unstable();
    names.dedup();
    let tool = |name: &&String| Tool {
        name: name.to_string(),
        parameters: Value::Null,
        strict: false,
        definition: Value::Null,
    };
    let list = names.iter().take(crate::limits::TOOLS.most).map(tool).collect();
    let begun = CallParser::new(syntax, &Tools { list, choice: ToolChoice::Required, parallel: true }).find_begun(text);
    // A lone `<` or `[` is likelier to be text.
    let is_call = text.len() - begun.start > 1;
    if is_call
        && begun.names.len() <= calls.len()
        && begun.names.iter().zip(calls).all(|(name, call)| *name == call.name)
    {
        text.truncate(begun.start);
    }
}
