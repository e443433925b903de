//! Finds what a template writes before the assistant's text, by rendering a marker as that text and cutting there.
//!
//! Appending to the generation prompt is not enough: many templates open a finished turn differently from a new one.

use super::template::Renderer;
use crate::Result;
use crate::request::{Message, Role, THINK_CLOSE, THINK_OPEN};

/// What stands before and after reasoning, where the template does not say.
const USUAL_OPENING: &str = "<think>\n";
const USUAL_CLOSING: &str = "\n</think>\n\n";

/// The closed turns of a conversation, ready to be cut.
pub struct Cutter<'a> {
    pub renderer: &'a Renderer<'a>,
    pub messages: &'a [Message],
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
    pub fn after(prompt: &str) -> Self {
        let (head, opening) = match (open_block(prompt), prompt.trim_end().strip_suffix(THINK_CLOSE)) {
            (Some(start), _) => prompt.split_at(start),
            (_, Some(unclosed)) => (&unclosed[..open_block(unclosed).unwrap_or(unclosed.len())], USUAL_OPENING),
            _ => (prompt, USUAL_OPENING),
        };
        Self { head: head.into(), opening: opening.into(), closing: USUAL_CLOSING.into() }
    }
}

/// Where the opening tag starts, if a prompt ends with one.
pub fn open_block(prompt: &str) -> Option<usize> {
    prompt.trim_end().strip_suffix(THINK_OPEN).map(str::len)
}

/// Whether a prompt ends with a closing tag.
pub fn ends_closed(prompt: &str) -> bool {
    prompt.trim_end().ends_with(THINK_CLOSE)
}

impl Cutter<'_> {
    pub fn generation_prompt(&self) -> Result<String> {
        self.renderer.generation_prompt(self.messages)
    }

    /// The prompt up to the answer of a turn that has no reasoning.
    pub fn before_answer(&self) -> Result<String> {
        let Some(head) = self.cut(self.messages) else { return self.generation_prompt() };
        Ok(self.with_lost_system(&head).unwrap_or(head))
    }

    /// The text around reasoning: the template's own if it writes a message's reasoning, else think tags.
    pub fn frame(&self) -> Result<Frame> {
        self.own_frame().map_or_else(|| self.usual_frame(), Ok)
    }

    /// The same, but with think tags even where the template marks reasoning in another way.
    pub fn tagged_frame(&self) -> Result<Frame> {
        self.own_frame().filter(|frame| frame.closing.contains(THINK_CLOSE)).map_or_else(|| self.usual_frame(), Ok)
    }

    fn usual_frame(&self) -> Result<Frame> {
        let opened = self.generation_prompt().ok().filter(|prompt| open_block(prompt).is_some());
        Ok(Frame::after(&opened.map_or_else(|| self.before_answer(), Ok)?))
    }

    fn own_frame(&self) -> Option<Frame> {
        let [answer, reasoning] = self.markers;
        let last = Message { reasoning: Some(reasoning.into()), ..Message::new(Role::Assistant, answer) };
        let text = self.renderer.closed(self.messages, Some(&last)).ok()?;
        let (lead, rest) = text.split_once(reasoning)?;
        let (closing, _) = rest.split_once(answer).filter(|(closing, _)| !closing.contains(reasoning))?;
        let (head, opening) = lead.split_at(open_block(lead).unwrap_or(lead.len()));
        (!head.contains(answer)).then(|| Frame { head: head.into(), opening: opening.into(), closing: closing.into() })
    }

    /// `None` if the template refuses an assistant's last message, or does not write its text once.
    fn cut(&self, messages: &[Message]) -> Option<String> {
        let [marker, _] = self.markers;
        let text = self.renderer.closed(messages, Some(&Message::new(Role::Assistant, marker))).ok()?;
        text.split_once(marker).filter(|(_, rest)| !rest.contains(marker)).map(|(head, _)| head.into())
    }

    /// Some templates write the system message into the last message, and only if that is the user's.
    fn with_lost_system(&self, head: &str) -> Option<String> {
        let (system, rest) = self.messages.split_first()?;
        if system.role != Role::System || self.cut(rest)? != head {
            return None;
        }
        let without_system = self.renderer.generation_prompt(rest).ok()?;
        let with_system = self.generation_prompt().ok().filter(|prompt| *prompt != without_system)?;
        Some(with_system + head.strip_prefix(&without_system).unwrap_or_default())
    }
}
