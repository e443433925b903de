//! The tags that give a reply its parts. A model may write each as one token or in pieces.

pub use crate::api::{THINK_CLOSE, THINK_OPEN};

/// The tags that are control tokens in users' text, and text in a reply, whether or not they are marked special.
pub const ALL: [&str; 6] =
    [THINK_OPEN, THINK_CLOSE, "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"];
