//! The fields in which each vendor's API gives a prefix.

use serde::de::IgnoredAny;

use crate::Result;
use crate::api::check::{invalid, refuse};
use crate::api::wire::{ChatMessage, ContinueFinalMessage, ContinuedField, ConversationFields, MessageRole};
use crate::request::{Chat, PastCall, Prefix, ToolChoice, Tools};

/// How the assistant's turn starts.
pub enum Start {
    /// With nothing. If it is not `opened`, the prompt ends with the last message.
    Fresh { opened: bool },
    /// With a top-level text.
    Text { text: String, echoed: bool },
    /// With the last message, which is at `index`.
    LastMessage { index: usize, is_flagged: bool, must_hold_text: bool, closes_reasoning: bool },
}

impl Start {
    /// Reads the flags, and refuses those that contradict each other or the messages.
    pub fn read(fields: &ConversationFields) -> Result<Self> {
        refuse_misplaced_flags(&fields.messages)?;
        let last = fields.messages.last();
        let trailing = last.filter(|message| message.role == MessageRole::Assistant);
        let request_flag =
            fields.continue_final_message.as_ref().map(|flag| !matches!(flag, ContinueFinalMessage::Flag(false)));
        refuse(
            request_flag == Some(true) && trailing.is_none(),
            "continue_final_message",
            "needs the last message to be the assistant's. Add one that holds the start of the answer",
        )?;

        let mut texts = [("prefix", &fields.prefix), ("response_prefix", &fields.response_prefix)]
            .into_iter()
            .filter_map(|(name, text)| Some((name, text.as_ref().filter(|text| !text.is_empty())?)));
        if let Some((name, text)) = texts.next() {
            refuse(texts.next().is_some(), "response_prefix", "cannot be given with `prefix`. Remove one")?;
            refuse(
                trailing.is_some(),
                name,
                "cannot follow an assistant's message, which is a prefix too. Remove one",
            )?;
            let echoed = name == "response_prefix";
            if !echoed || last.is_some_and(|message| message.role == MessageRole::User) {
                return Ok(Self::Text { text: text.clone(), echoed });
            }
        }

        let fresh = Self::Fresh { opened: fields.add_generation_prompt.unwrap_or(true) };
        let Some(trailing) = trailing else { return Ok(fresh) };
        let flags = [request_flag, trailing.prefix, trailing.partial];
        let starts_anew = fields.add_generation_prompt == Some(true);
        if flags.contains(&Some(true)) {
            let complaint = "starts a new message, but a flag asks to continue the last one. Remove one of the two";
            refuse(starts_anew, "add_generation_prompt", complaint)?;
        } else if starts_anew || flags.contains(&Some(false)) {
            return Ok(fresh);
        }
        Ok(Self::LastMessage {
            index: fields.messages.len() - 1,
            is_flagged: flags.contains(&Some(true)),
            must_hold_text: request_flag == Some(true),
            closes_reasoning: matches!(
                fields.continue_final_message,
                Some(ContinueFinalMessage::Field(ContinuedField::Content))
            ),
        })
    }

    /// Whether `content` starts with the prefix unless the request says otherwise.
    pub fn echoes(&self) -> bool {
        matches!(self, Self::Text { echoed: true, .. })
    }

    /// Gives a chat its prefix.
    pub fn apply(self, chat: &mut Chat) -> Result<()> {
        chat.add_generation_prompt = !matches!(self, Self::Fresh { opened: false });
        match self {
            Self::Fresh { .. } => {}
            Self::Text { text, .. } => chat.prefix = Some(Prefix { content: text, ..Prefix::default() }),
            Self::LastMessage { index, is_flagged, must_hold_text, closes_reasoning } => {
                let Some(message) = chat.messages.pop() else { return Ok(()) };
                if !message.tool_calls.is_empty() {
                    check_calls(
                        &message.tool_calls,
                        &chat.tools,
                        is_flagged,
                        &format!("messages[{index}].tool_calls"),
                    )?;
                    if chat.tools.choice == ToolChoice::Auto {
                        chat.tools.choice = ToolChoice::Required;
                    }
                }
                let (reasoning, calls) = (message.reasoning.unwrap_or_default(), message.tool_calls);
                let prefix = Prefix { reasoning, content: message.content, calls };
                let is_empty = prefix.reasoning.is_empty() && prefix.content.is_empty() && prefix.calls.is_empty();
                let complaint = "has nothing to continue: the last message is empty. Give it text or reasoning";
                refuse(is_empty && must_hold_text, "continue_final_message", complaint)?;
                chat.prefix = (!is_empty).then_some(prefix);
                chat.closes_reasoning = closes_reasoning;
            }
        }
        Ok(())
    }
}

/// Checks that the calls of a continued message are what a reply could have held when it was cut off.
fn check_calls(calls: &[PastCall], tools: &Tools, is_flagged: bool, path: &str) -> Result<()> {
    let is_whole = |call: &PastCall| call.arguments.is_object() && !call.written.is_empty();
    let complaint = "has no results after it. Add them, or set `prefix: true` to continue the message";
    refuse(!is_flagged && calls.iter().all(is_whole), path, complaint)?;
    let complaint =
        "can be continued only where calls are allowed. Give their `tools`, or follow them with their results";
    refuse(tools.choice == ToolChoice::None, path, complaint)?;
    for (index, call) in calls.iter().enumerate() {
        let (path, is_last) = (format!("{path}[{index}].function"), index + 1 == calls.len());
        let in_name = is_last && call.written.is_empty();
        let is_listed =
            tools.list.iter().any(|tool| tool.name == call.name || (in_name && tool.name.starts_with(&call.name)));
        refuse(!is_listed, &format!("{path}.name"), "is not in `tools`. Add the tool")?;

        // A number that ends at `-` or `1.` is a fault to the JSON reader, until a digit follows.
        let ends_early = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_err_and(|error| error.is_eof());
        let text = call.written.trim_start();
        let is_begun = in_name || (text.starts_with('{') && (ends_early(text) || ends_early(&format!("{text}0"))));
        let complaint = "must be a JSON object, or in the last call the start of one";
        let can_go_on = is_whole(call) || (is_last && is_begun);
        refuse(!can_go_on, &format!("{path}.arguments"), complaint)?;
    }
    Ok(())
}

fn refuse_misplaced_flags(messages: &[ChatMessage]) -> Result<()> {
    for (index, message) in messages.iter().enumerate().filter(|(_, message)| message.role != MessageRole::Assistant) {
        for (name, flag) in [("prefix", message.prefix), ("partial", message.partial)] {
            if flag == Some(true) {
                let complaint = "is only for the assistant's message. Add one that holds the start of the answer";
                return Err(invalid(&format!("messages[{index}].{name}"), complaint));
            }
        }
    }
    Ok(())
}
