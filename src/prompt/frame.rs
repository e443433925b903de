//! Finds what a template writes before the assistant's text, by rendering a marker as that text and keeping what
//! comes before it.
//!
//! Appending to the generation prompt is not enough: many templates open a finished turn differently from a new one.

use super::template::Renderer;
use crate::Result;
use crate::chat_format::ReasoningTags;
use crate::request::{Message, Role};

/// The closed turns of a conversation, ready to be followed by the start of one more.
pub struct History<'a> {
    pub renderer: &'a Renderer<'a>,
    pub messages: &'a [Message],
    pub tags: ReasoningTags,
    /// Characters that stand nowhere in the conversation.
    pub markers: [char; 2],
}

/// The text around the reasoning of a turn: `head`, `opening`, the reasoning, `closing`, the answer.
pub struct Frame {
    pub head: String,
    pub opening: String,
    pub closing: String,
}

impl Frame {
    /// The frame that follows a prompt. An open block, an empty one or a lone closing tag at its end gives way.
    pub fn after(prompt: &str, tags: ReasoningTags) -> Self {
        let (head, opening) = match (tags.open_at_end(prompt), prompt.trim_end().strip_suffix(tags.close)) {
            (Some(start), _) => prompt.split_at(start),
            (_, Some(unclosed)) => (&unclosed[..tags.open_at_end(unclosed).unwrap_or(unclosed.len())], tags.opening),
            _ => (prompt, tags.opening),
        };
        Self { head: head.into(), opening: opening.into(), closing: tags.closing.into() }
    }
}

impl History<'_> {
    pub fn generation_prompt(&self) -> Result<String> {
        self.renderer.generation_prompt(self.messages)
    }

    /// The prompt up to the answer of a turn that has no reasoning.
    pub fn before_answer(&self) -> Result<String> {
        let Some(head) = self.before_marker(self.messages) else { return self.generation_prompt() };
        Ok(self.with_lost_system(&head).unwrap_or(head))
    }

    /// The text around reasoning: the template's own if it writes a message's reasoning, else the usual one.
    pub fn frame(&self) -> Result<Frame> {
        self.own_frame().map_or_else(|| self.usual_frame(), Ok)
    }

    /// The same, but with the tags even where the template marks reasoning in another way.
    pub fn tagged_frame(&self) -> Result<Frame> {
        self.own_frame().filter(|frame| frame.closing.contains(self.tags.close)).map_or_else(|| self.usual_frame(), Ok)
    }

    fn usual_frame(&self) -> Result<Frame> {
        let opened = self.generation_prompt().ok().filter(|prompt| self.tags.open_at_end(prompt).is_some());
        Ok(Frame::after(&opened.map_or_else(|| self.before_answer(), Ok)?, self.tags))
    }

    fn own_frame(&self) -> Option<Frame> {
        let [answer, reasoning] = self.markers;
        let last = Message { reasoning: Some(reasoning.into()), ..Message::new(Role::Assistant, answer) };
        let text = self.renderer.closed(self.messages, Some(&last)).ok()?;
        let (lead, rest) = text.split_once(reasoning)?;
        let (closing, _) = rest.split_once(answer).filter(|(closing, _)| !closing.contains(reasoning))?;
        let (head, opening) = lead.split_at(self.tags.open_at_end(lead).unwrap_or(lead.len()));
        (!head.contains(answer)).then(|| Frame { head: head.into(), opening: opening.into(), closing: closing.into() })
    }

    /// `None` if the template refuses an assistant's last message, or does not write its text once.
    fn before_marker(&self, messages: &[Message]) -> Option<String> {
        let [marker, _] = self.markers;
        let text = self.renderer.closed(messages, Some(&Message::new(Role::Assistant, marker))).ok()?;
        text.split_once(marker).filter(|(_, rest)| !rest.contains(marker)).map(|(head, _)| head.into())
    }

    /// Some templates write the system message into the last message, and only if that is the user's.
    fn with_lost_system(&self, head: &str) -> Option<String> {
        let (system, rest) = self.messages.split_first()?;
        if system.role != Role::System || self.before_marker(rest)? != head {
            return None;
        }
        let without_system = self.renderer.generation_prompt(rest).ok()?;
        let with_system = self.generation_prompt().ok().filter(|prompt| *prompt != without_system)?;
        Some(with_system + head.strip_prefix(&without_system).unwrap_or_default())
    }
}
