//! The fields in which a constraint may be given.

use super::{Ignored, JsonObject};

objects! {
    /// The shape of the answer. A request may give one.
    open ConstraintFields {
        /// The shape that the answer must have.
        response_format: Option<ResponseFormat>,
        /// The same as `response_format`.
        vllm_response_format: Option<ResponseFormat>,
        /// The shape that the answer must have, as vLLM spells it.
        structured_outputs: Option<StructuredOutputs>,
        /// A JSON schema that the answer must satisfy.
        guided_json: Option<JsonInput>,
        /// A regular expression that the answer must match in full.
        guided_regex: Option<String>,
        /// The strings that the answer must be one of.
        guided_choice: Option<Vec<String>>,
        /// A grammar of the answer: GBNF or EBNF with `::=`, else Lark.
        guided_grammar: Option<String>,
        /// Tags inside which the answer is constrained.
        structural_tag: Option<JsonInput>,
        /// What must match. The default is `"answer"` when the prefix can start a match.
        constraint_scope: Option<ConstraintScope>,
    }

    /// A kind of constraint, with the fields of that kind.
    closed ResponseFormat {
        /// The kind.
        r#type: FormatType,
        /// For `json_schema`.
        json_schema: Option<NamedSchema>,
        /// For `json_object`: a JSON schema.
        schema: Option<JsonInput>,
        /// For `regex`: matched in full.
        regex: Option<String>,
        /// For `choice`.
        choice: Option<Vec<String>>,
        /// For `grammar`: GBNF or EBNF with `::=`, else Lark.
        grammar: Option<String>,
        /// For `structural_tag`, with `triggers`: each a `begin`, a `schema` and an `end`.
        structures: Option<Vec<JsonObject>>,
        /// For `structural_tag`, with `structures`: the texts that start one.
        triggers: Option<Vec<String>>,
        /// For `structural_tag`: a format in XGrammar's terms.
        format: Option<JsonObject>,
        /// For `structural_tag`: the whole tag.
        structural_tag: Option<JsonInput>,
    }

    /// A JSON schema, as OpenAI wraps it.
    closed NamedSchema {
        /// The schema.
        schema: Option<JsonInput>,
        /// Has no effect.
        name: Option<String>,
        /// Has no effect.
        description: Option<String>,
        /// Has no effect: a schema is always enforced.
        strict: Option<bool>,
    }

    /// One constraint, as vLLM spells it.
    closed StructuredOutputs {
        /// A JSON schema.
        json: Option<JsonInput>,
        /// Any JSON object.
        json_object: Option<bool>,
        /// A regular expression, matched in full.
        regex: Option<String>,
        /// The strings to choose from.
        choice: Option<Vec<String>>,
        /// GBNF or EBNF with `::=`, else Lark.
        grammar: Option<String>,
        /// Tags inside which the answer is constrained.
        structural_tag: Option<JsonInput>,
        /// Always so: what cannot be enforced is refused.
        disable_fallback: Option<bool>,
        /// `true` is refused.
        disable_any_whitespace: Option<bool>,
        /// `true` is refused.
        disable_additional_properties: Option<bool>,
        /// Refused.
        whitespace_pattern: Option<Ignored>,
    }
}

unions! {
    /// An object, or its JSON text.
    JsonInput { Object(JsonObject), Text(String) }
}

keywords! {
    /// The kinds of constraint. A `vllm_` kind equals the plain one.
    FormatType {
        Text = "text",
        JsonObject = "json_object",
        JsonSchema = "json_schema",
        Regex = "regex",
        Choice = "choice",
        Grammar = "grammar",
        StructuralTag = "structural_tag",
        VllmRegex = "vllm_regex",
        VllmChoice = "vllm_choice",
        VllmGrammar = "vllm_grammar",
        VllmStructuralTag = "vllm_structural_tag",
    }

    /// What a constraint governs: the prefix and the continuation together, or the new text alone.
    ConstraintScope { Answer = "answer", Continuation = "continuation" }
}
