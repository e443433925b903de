//! A structural tag as XGrammar defines it.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Result;
use crate::constraint::invalid;

/// One node. Those inside it stay JSON until they are reached, so that an error can name their path.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Format {
    ConstString {
        value: String,
    },
    JsonSchema {
        json_schema: Value,
        #[serde(rename = "style")]
        _style: Option<Style>,
    },
    Grammar {
        grammar: String,
    },
    Regex {
        pattern: String,
    },
    AnyText {
        #[serde(default)]
        excludes: Vec<String>,
    },
    Sequence {
        elements: Vec<Value>,
    },
    Or {
        elements: Vec<Value>,
    },
    Optional {
        content: Value,
    },
    Plus {
        content: Value,
    },
    Star {
        content: Value,
    },
    Repeat {
        content: Value,
        min: u32,
        /// -1 for no limit.
        max: i32,
    },
    Tag(Tag),
    TriggeredTags(TriggeredTags),
    TagsWithSeparator {
        tags: Vec<Tag>,
        separator: String,
        #[serde(default)]
        at_least_one: bool,
        #[serde(default)]
        stop_after_first: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    Json,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tag {
    #[serde(rename = "type")]
    _type: Option<TagType>,
    pub begin: String,
    pub content: Value,
    pub end: Ends,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum TagType {
    Tag,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`end` must be a string or an array of strings")]
pub enum Ends {
    One(String),
    Any(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TriggeredTags {
    pub triggers: Vec<String>,
    pub tags: Vec<Tag>,
    #[serde(default)]
    pub at_least_one: bool,
    #[serde(default)]
    pub stop_after_first: bool,
    #[serde(default)]
    pub excludes: Vec<String>,
}

/// The older form of [`TriggeredTags`], whose tags all hold JSON.
#[derive(Deserialize)]
pub struct Structures {
    structures: Vec<Structure>,
    triggers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Structure {
    begin: String,
    schema: Value,
    end: String,
}

impl Ends {
    pub fn list(&self) -> &[String] {
        match self {
            Self::One(end) => std::slice::from_ref(end),
            Self::Any(ends) => ends,
        }
    }
}

impl From<Structures> for TriggeredTags {
    fn from(Structures { structures, triggers }: Structures) -> Self {
        let tag = |Structure { begin, schema, end }| {
            let content = Map::from_iter([("type".into(), "json_schema".into()), ("json_schema".into(), schema)]);
            Tag { _type: None, begin, content: content.into(), end: Ends::One(end) }
        };
        Self { triggers, tags: structures.into_iter().map(tag).collect(), ..Self::default() }
    }
}

/// Reads the part of a structural tag that is at `path`.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a Value, path: &str) -> Result<T> {
    T::deserialize(json).map_err(|error| invalid(format!("The structural tag cannot be used: at {path}, {error}.")))
}
