//! How a model writes a tool call.

/// A call is `open`, then `{"name": "NAME", "KEY": ARGUMENTS}`, then `close`.
///
/// With a tag in `open`, calls may follow free text. Without one, they are the whole answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallSyntax {
    /// Written before the JSON.
    pub open: &'static str,
    /// The key that holds the arguments.
    pub arguments_key: &'static str,
    /// Written after the JSON.
    pub close: &'static str,
    /// Written between two calls. Absent, a turn holds one call.
    pub separator: Option<&'static str>,
}

impl CallSyntax {
    /// Qwen, Hermes and SmolLM3.
    pub const TAGGED: Self =
        Self { open: "<tool_call>\n", arguments_key: "arguments", close: "\n</tool_call>", separator: Some("\n") };

    /// Llama 3.
    pub const LLAMA3: Self = Self { open: "", arguments_key: "parameters", close: "", separator: None };

    /// What Incipit teaches a model whose own syntax it does not know.
    pub const FALLBACK: Self = Self { open: "", arguments_key: "arguments", close: "", separator: Some("\n") };

    /// The bytes that may stand before each of the [`head_words`](Self::head_words).
    pub const SPACES: [u8; 3] = *b" \t\n";

    /// How many of them may.
    pub const LONGEST_GAP: u8 = 8;

    /// What marks a call in the midst of text.
    pub fn tag(&self) -> Option<&'static str> {
        Some(self.open.trim_end()).filter(|tag| !tag.is_empty())
    }

    /// What makes text a call: these words, after the tag or else at the start of the answer.
    pub fn head_words(&self, name: &str) -> [String; 7] {
        let quoted = |text| serde_json::Value::from(text).to_string();
        ["{".into(), quoted("name"), ":".into(), quoted(name), ",".into(), quoted(self.arguments_key), ":".into()]
    }

    /// The text of a call up to its arguments.
    pub fn head(&self, name: &str) -> String {
        format!(r#"{}{{"name": {}, "{}": "#, self.open, serde_json::Value::from(name), self.arguments_key)
    }

    /// The text of a call after its arguments.
    pub fn tail(&self) -> String {
        format!("}}{}", self.close)
    }
}
