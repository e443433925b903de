//! The same two calls in each syntax, as its models write them, and a small template that writes that syntax.

#![allow(dead_code, reason = "each test binary uses its own share")]

use incipit::chat_format::{CallSyntax, ReasoningTags};
use serde_json::{Value, json};

pub struct Family {
    pub syntax: CallSyntax,
    /// A tiny model whose tokenizer has the family's tags, where there is one.
    pub model: &'static str,
    pub tags: ReasoningTags,
    /// Jinja for what stands before the calls, for the call `c`, between two calls, and after them.
    jinja: [&'static str; 4],
    /// The first of [`calls`].
    pub one_call: &'static str,
    /// Both, if a reply can hold two.
    pub two_calls: Option<&'static str>,
}

pub fn tools() -> Value {
    let properties = json!({
        "city": { "type": "string" },
        "days": { "type": "array", "items": { "type": "integer" } },
        "wet": { "type": "boolean" },
    });
    let weather = json!({ "type": "object", "properties": properties, "required": ["city"] });
    let we = json!({ "type": "object", "properties": { "n": { "type": "number" } } });
    let tool = |name, parameters| json!({ "type": "function", "function": { "name": name, "parameters": parameters } });
    json!([tool("weather", weather), tool("we", we)])
}

pub fn calls() -> [(String, Value); 2] {
    [("weather".into(), json!({ "city": "Å \"<\n", "days": [1, 2], "wet": true })), ("we".into(), json!({ "n": -1.5 }))]
}

impl Family {
    /// Lists the tools by name, and names the closing tag of reasoning.
    pub fn template(&self) -> String {
        let [open, call, separator, close] = self.jinja.map(|source| source.replace('\n', "{{ '\\n' }}"));
        let head =
            format!("{{# {} #}}{{% for t in tools or [] %}}{{{{ t.function.name }}}} {{% endfor %}}", self.tags.close);
        let each = "{% for c in m.tool_calls | map(attribute='function') %}";
        let calls =
            [&open, each, &call, "{% if not loop.last %}", &separator, "{% endif %}{% endfor %}", &close].concat();
        let message = "{% for m in messages %}{{ m.role }}:{{ m.content }}{% if m.tool_calls %}";
        [&head, message, &calls, "{% endif %}|{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"].concat()
    }
}

const HERMES: Family = Family {
    syntax: CallSyntax::HERMES,
    model: "qwen3",
    tags: ReasoningTags::THINK,
    jinja: ["", "<tool_call>\n{{ c | tojson }}\n</tool_call>", "\n", ""],
    one_call: r#"<tool_call>
{"name": "weather", "arguments": {"city": "Å \"<\n", "days": [1, 2], "wet": true}}
</tool_call>"#,
    two_calls: Some(
        r#"<tool_call>
{"name": "weather", "arguments": {"city": "Å \"<\n", "days": [1, 2], "wet": true}}
</tool_call>
<tool_call>
{"name": "we", "arguments": {"n": -1.5}}
</tool_call>"#,
    ),
};

pub const FAMILIES: [Family; 10] = [
    HERMES,
    Family {
        syntax: CallSyntax::LLAMA3,
        model: "llama",
        jinja: ["", r#"{"name": "{{ c.name }}", "parameters": {{ c.arguments | tojson }}}"#, "", ""],
        one_call: r#"{"name": "weather", "parameters": {"city": "Å \"<\n", "days": [1, 2], "wet": true}}"#,
        two_calls: None,
        ..HERMES
    },
    Family {
        syntax: CallSyntax::MISTRAL_LIST,
        model: "ministral3",
        tags: ReasoningTags::MISTRAL,
        jinja: ["[TOOL_CALLS][", r#"{{ (c | tojson)[:-1] }}, "id": "abc123XYZ"}"#, ", ", "]"],
        one_call: r#"[TOOL_CALLS][{"name": "weather", "arguments": {"city": "Å \"<\n", "days": [1, 2], "wet": true}}]"#,
        two_calls: Some(concat!(
            r#"[TOOL_CALLS][{"name": "weather", "arguments": {"city": "Å \"<\n", "days": [1, 2], "wet": true}}, "#,
            r#"{"name": "we", "arguments": {"n": -1.5}}]"#,
        )),
    },
    Family {
        syntax: CallSyntax::MISTRAL,
        model: "ministral3",
        tags: ReasoningTags::MISTRAL,
        jinja: ["", "[TOOL_CALLS]{{ c.name }}[ARGS]{{ c.arguments | tojson }}", "", ""],
        one_call: r#"[TOOL_CALLS]weather[ARGS]{"city": "Å \"<\n", "days": [1, 2], "wet": true}"#,
        two_calls: Some(
            r#"[TOOL_CALLS]weather[ARGS]{"city": "Å \"<\n", "days": [1, 2], "wet": true}[TOOL_CALLS]we[ARGS]{"n": -1.5}"#,
        ),
    },
    Family {
        syntax: CallSyntax::QWEN3_5,
        model: "qwen35",
        jinja: [
            "",
            "<tool_call>\n<function={{ c.name }}>{% for k, v in c.arguments | items %}\n<parameter={{ k }}>\n{{ v }}\n\
             </parameter>{% endfor %}\n</function>\n</tool_call>",
            "\n",
            "",
        ],
        one_call: "<tool_call>\n<function=weather>\n<parameter=city>\nÅ \"<\n\n</parameter>\n<parameter=days>\n[1, 2]\n\
                   </parameter>\n<parameter=wet>\nTrue\n</parameter>\n</function>\n</tool_call>",
        two_calls: Some(
            "<tool_call>\n<function=weather>\n<parameter=city>\nÅ \"<\n\n</parameter>\n<parameter=days>\n[1, 2]\n\
             </parameter>\n<parameter=wet>\nTrue\n</parameter>\n</function>\n</tool_call>\n\
             <tool_call>\n<function=we>\n<parameter=n>\n-1.5\n</parameter>\n</function>\n</tool_call>",
        ),
        ..HERMES
    },
    Family {
        syntax: CallSyntax::LFM2,
        model: "lfm2",
        jinja: [
            "<|tool_call_start|>[",
            "{{ c.name }}({% for k, v in c.arguments | items %}{{ k }}={{ v | tojson if v is string else v }}\
             {{ ', ' if not loop.last }}{% endfor %})",
            ", ",
            "]<|tool_call_end|>",
        ],
        one_call: r#"<|tool_call_start|>[weather(city="Å \"<\n", days=[1, 2], wet=True)]<|tool_call_end|>"#,
        two_calls: Some(
            r#"<|tool_call_start|>[weather(city="Å \"<\n", days=[1, 2], wet=True), we(n=-1.5)]<|tool_call_end|>"#,
        ),
        ..HERMES
    },
    Family {
        syntax: CallSyntax::GEMMA4,
        model: "gemma4",
        tags: ReasoningTags::GEMMA,
        jinja: [
            "",
            r#"<|tool_call>call:{{ c.name ~ '{' }}{% for k, v in c.arguments | dictsort %}{{ k }}:{{ '<|"|>' ~ v ~ '<|"|>' if v is string else v | tojson(separators=[',', ':']) }}{{ ',' if not loop.last }}{% endfor %}}<tool_call|>"#,
            "",
            "",
        ],
        one_call: "<|tool_call>call:weather{city:<|\"|>Å \"<\n<|\"|>,days:[1,2],wet:true}<tool_call|>",
        two_calls: Some(
            "<|tool_call>call:weather{city:<|\"|>Å \"<\n<|\"|>,days:[1,2],wet:true}<tool_call|>\
             <|tool_call>call:we{n:-1.5}<tool_call|>",
        ),
    },
    Family {
        syntax: CallSyntax::GLM4,
        jinja: [
            "",
            "<tool_call>{{ c.name }}{% for k, v in c.arguments | items %}\n<arg_key>{{ k }}</arg_key>\n\
             <arg_value>{{ v if v is string else v | tojson }}</arg_value>{% endfor %}\n</tool_call>",
            "\n",
            "",
        ],
        one_call: "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Å \"<\n</arg_value>\n<arg_key>days</arg_key>\n\
                   <arg_value>[1, 2]</arg_value>\n<arg_key>wet</arg_key>\n<arg_value>true</arg_value>\n</tool_call>",
        two_calls: Some(
            "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Å \"<\n</arg_value>\n<arg_key>days</arg_key>\n\
             <arg_value>[1, 2]</arg_value>\n<arg_key>wet</arg_key>\n<arg_value>true</arg_value>\n</tool_call>\n\
             <tool_call>we\n<arg_key>n</arg_key>\n<arg_value>-1.5</arg_value>\n</tool_call>",
        ),
        ..HERMES
    },
    Family {
        syntax: CallSyntax::HARMONY,
        jinja: [
            "",
            " to=functions.{{ c.name }}<|channel|>commentary json<|message|>{{ c.arguments | tojson }}",
            "",
            "",
        ],
        one_call: r#" to=functions.weather<|channel|>commentary json<|message|>{"city": "Å \"<\n", "days": [1, 2], "wet": true}"#,
        two_calls: None,
        ..HERMES
    },
    Family {
        syntax: CallSyntax::FALLBACK,
        model: "llama",
        jinja: ["", "", "", ""],
        one_call: r#"{"name": "weather", "arguments": {"city": "Å \"<\n", "days": [1, 2], "wet": true}}"#,
        two_calls: Some(
            r#"{"name": "weather", "arguments": {"city": "Å \"<\n", "days": [1, 2], "wet": true}}
{"name": "we", "arguments": {"n": -1.5}}"#,
        ),
        ..HERMES
    },
];
