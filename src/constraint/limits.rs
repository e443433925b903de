//! How large and how costly a constraint may be: well above real use, and within what a browser tab can bear.

use llguidance::api::ParserLimits;
use serde_json::Value;

use crate::Result;
use crate::limits::Limit;

/// The text of a schema, regex, list of choices, grammar or structural tag, or of all the tools' schemas.
pub const SOURCE_BYTES: Limit = Limit { most: 256 << 10, unit: "bytes in a constraint" };
/// Objects and arrays in a schema or structural tag; groups in a regex or grammar.
pub const DEPTH: Limit = Limit { most: 64, unit: "levels of nesting in a constraint" };
/// The keys that one object's schema names.
pub const PROPERTIES: Limit = Limit { most: 1000, unit: "properties in one object" };
/// Each set of these patterns may call for a schema of its own.
pub const KEY_PATTERNS: Limit = Limit { most: 4, unit: "patternProperties in one object" };
/// Unions that meet in `allOf` multiply, so a small schema can stand for a great many.
pub const SCHEMA_STEPS: Limit = Limit { most: 200_000, unit: "steps to combine subschemas" };
/// The parts of a compiled grammar. llguidance numbers them in 16 bits.
pub const SYMBOLS: Limit = Limit { most: 60_000, unit: "grammar symbols" };
/// Work on regular expressions while compiling, in llguidance's units.
pub const LEXER_FUEL: Limit = Limit { most: 600_000, unit: "steps to build a constraint's lexer" };
/// llguidance compiles Lark by recursion, which must fit the stack.
pub const LARK_DEPTH: Limit = Limit { most: 200, unit: "Lark rules and groups that refer to others" };

/// How many compiled constraints are kept.
pub(super) const CACHED_CONSTRAINTS: usize = 16;
/// How much memory their lexers may hold.
pub(super) const CACHED_BYTES: usize = 16 << 20;
/// How far ahead forced text is worked out.
pub(super) const FORCED_BYTES: usize = 256;

/// What llguidance may spend on a grammar, and on each token.
pub(super) fn parser() -> ParserLimits {
    ParserLimits {
        max_items_in_row: 5000,
        initial_lexer_fuel: LEXER_FUEL.most as u64,
        step_lexer_fuel: LEXER_FUEL.most as u64,
        step_max_items: 200_000,
        max_lexer_states: 60_000,
        max_grammar_size: SYMBOLS.most,
        precompute_large_lexemes: false,
        verbose_errors: false,
    }
}

/// Refuses JSON that is too deep for the readers, which recurse.
pub(super) fn check_depth(json: &Value) -> Result<()> {
    let mut pending = vec![(json, 1)];
    while let Some((value, depth)) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items.iter().map(|item| (item, depth + 1))),
            Value::Object(members) => pending.extend(members.values().map(|member| (member, depth + 1))),
            _ => continue,
        }
        DEPTH.ensure(depth)?;
    }
    Ok(())
}
