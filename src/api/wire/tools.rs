//! The functions that a model may call.

use serde_json::Value;

use super::{JsonInput, JsonObject, Read};
use crate::Result;

/// A function that the model may call.
#[cfg_attr(not(target_arch = "wasm32"), derive(ts_rs::TS))]
pub struct ChatTool {
    /// The fields that Incipit reads.
    #[cfg_attr(not(target_arch = "wasm32"), ts(flatten))]
    pub fields: ToolFields,
    /// The whole entry, whose other keys and their order reach the template.
    #[cfg_attr(not(target_arch = "wasm32"), ts(skip))]
    pub written: Value,
}

impl Read for ChatTool {
    fn expected() -> String {
        ToolFields::expected()
    }

    fn accepts(value: &Value) -> bool {
        ToolFields::accepts(value)
    }

    fn convert(written: Value, path: &str) -> Result<Self> {
        Ok(Self { fields: ToolFields::convert(written.clone(), path)?, written })
    }
}

objects! {
    /// A function, defined or named.
    open ToolFields {
        /// `"function"`. Other kinds of tool are refused.
        r#type: Option<String>,
        /// The function.
        function: Option<FunctionDefinition>,
    }

    /// What the model is told of a function. Other keys reach the template too.
    open FunctionDefinition {
        /// Its name, which no other tool has.
        name: String,
        /// What it does and when to call it.
        description: Option<String>,
        /// The JSON schema of its arguments. Absent, it takes none.
        parameters: Option<JsonInput>,
        /// Whether a keyword that cannot be enforced is an error. If not, it is named in `incipit.unenforced`.
        strict: Option<bool>,
    }

    /// One function that must be called, or the functions that may be.
    closed SpecificTools {
        /// `"function"` or `"allowed_tools"`.
        r#type: Option<String>,
        /// The function that must be called.
        function: Option<FunctionDefinition>,
        /// The functions that may be called.
        allowed_tools: Option<AllowedTools>,
    }

    /// A part of `tools`.
    closed AllowedTools {
        /// Whether a call is allowed or forced.
        mode: ToolMode,
        /// The functions, each as `{ type: "function", function: { name } }`.
        tools: Vec<JsonObject>,
    }
}

unions! {
    /// Whether a reply calls a function, and which.
    ChatToolChoice { Mode(ToolMode), Specific(SpecificTools) }
}

keywords! {
    /// Whether a call is forbidden, allowed or forced.
    ToolMode { None = "none", Auto = "auto", Required = "required" }
}
