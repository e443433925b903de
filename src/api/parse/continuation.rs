//! The fields in which each vendor's API gives a prefix.

use super::{invalid, refuse};
use crate::Result;
use crate::api::wire::{ChatMessage, ContinueFinalMessage, ContinuedField, ConversationFields, MessageRole};
use crate::request::{Chat, Prefix};

/// How the assistant's turn starts.
pub enum Start {
    /// With nothing. If it is not `opened`, the prompt ends with the last message.
    Fresh { opened: bool },
    /// With a top-level text.
    Text { text: String, echoed: bool },
    /// With the last message, which is at `index`.
    LastMessage { index: usize, must_hold_text: bool, closes_reasoning: bool },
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
            Self::LastMessage { index, must_hold_text, closes_reasoning } => {
                let Some(message) = chat.messages.pop() else { return Ok(()) };
                refuse(
                    !message.tool_calls.is_empty(),
                    &format!("messages[{index}].tool_calls"),
                    "cannot be in a message that is continued. Follow the calls with their results",
                )?;
                let prefix = Prefix { reasoning: message.reasoning.unwrap_or_default(), content: message.content };
                let is_empty = prefix.reasoning.is_empty() && prefix.content.is_empty();
                let complaint = "has nothing to continue: the last message is empty. Give it text or reasoning";
                refuse(is_empty && must_hold_text, "continue_final_message", complaint)?;
                chat.prefix = (!is_empty).then_some(prefix);
                chat.closes_reasoning = closes_reasoning;
            }
        }
        Ok(())
    }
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
