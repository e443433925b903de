//! A request becomes the text and the tokens that the model goes on from.

mod call_syntax;
mod cut;
mod escape;
mod fit;
mod instructions;
mod jinja;
mod probe;
mod prompter;
mod raw;
mod template;
mod turn;

pub use call_syntax::CallSyntax;
pub use prompter::{Prompter, TemplateSource, render_prompt};

use crate::request::Prefix;
use crate::vocab::{Escaped, TokenId};

/// What the model reads, and where that leaves the turn that it is to write.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    /// The text. Empty if the caller gave token ids.
    pub text: Escaped,
    /// Its ids: at least one, and fewer than the context holds.
    pub tokens: Vec<TokenId>,
    /// How many bytes at the end of the text the caller wrote as a prefix. The boundary backs up no further.
    pub prefix_len: usize,
    /// What the first new text belongs to.
    pub thinking: Thinking,
    /// Set when `stop` names the closing tag, so that reasoning stays in `content`. It holds what `content` must start
    /// with in order to come back as a prefix: the opening tag, if the template wrote it and there is no prefix.
    pub raw_lead: Option<String>,
    /// The part of the prefix that is answer, without the reasoning and the line breaks after it.
    pub answer_prefix: String,
    /// What `echo` puts before the new reasoning and the new content.
    pub echo: Prefix,
    /// How the model is to write calls, if it may make any.
    pub calls: Option<CallSyntax>,
    /// Messages left out to make the prompt fit.
    pub dropped_messages: usize,
}

/// The state of reasoning at the end of a prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Thinking {
    /// All new text is answer: the model has no think tags, or its reasoning is over.
    #[default]
    Off,
    /// The turn is empty, and the model may start it with the opening tag.
    MayOpen,
    /// Reasoning goes on until the closing tag.
    Open,
    /// The answer goes on, unless a closing tag shows that it was reasoning.
    MayClose,
}
