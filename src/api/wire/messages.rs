//! The messages of a conversation.

use super::JsonInput;

objects! {
    /// A turn of the conversation. Other keys are ignored, so a reply can be sent back as it came.
    open ChatMessage {
        /// Who speaks.
        role: MessageRole,
        /// What is said. `null` equals `""`, but the user's message must have it.
        content: Option<MessageContent>,
        /// On the last message, which must be the assistant's: `true` continues it, and `false` closes it.
        prefix: Option<bool>,
        /// The same as `prefix`.
        partial: Option<bool>,
        /// The assistant's reasoning. In a prefix with empty `content`, it is the reasoning that continues.
        reasoning_content: Option<String>,
        /// The same as `reasoning_content`.
        reasoning: Option<String>,
        /// The speaker's or the tool's name.
        name: Option<String>,
        /// The calls that the assistant made.
        tool_calls: Option<Vec<MessageToolCall>>,
        /// The call that a tool's message answers.
        tool_call_id: Option<String>,
    }

    /// A piece of a message. The pieces join with nothing between them.
    open ContentPart {
        /// `"text"` or `"refusal"`, or in the assistant's message `"thinking"` or `"reasoning"`. Images, audio and files are refused.
        r#type: String,
        /// The text of a `"text"` or `"reasoning"` part.
        text: Option<String>,
        /// The text of a `"refusal"` part.
        refusal: Option<String>,
        /// The text of a `"thinking"` part.
        thinking: Option<MessageContent>,
    }

    /// A call in an earlier turn.
    open MessageToolCall {
        /// Ties the call to its result.
        id: Option<String>,
        /// `"function"`.
        r#type: Option<String>,
        /// What was called.
        function: Option<MessageFunctionCall>,
    }

    /// A function and the arguments that it was called with.
    open MessageFunctionCall {
        /// The function's name.
        name: String,
        /// Its arguments.
        arguments: Option<JsonInput>,
    }
}

unions! {
    /// Text, whole or in parts.
    MessageContent { Text(String), Parts(Vec<ContentPart>) }
}

keywords! {
    /// Who speaks. `developer` equals `system`, and `function` equals `tool`.
    MessageRole {
        System = "system",
        Developer = "developer",
        User = "user",
        Assistant = "assistant",
        Tool = "tool",
        Function = "function",
    }
}
