//! Python's methods on strings, lists and dicts, beyond those that minijinja's `pycompat` has.

use minijinja::value::{Kwargs, Tuple, ValueKind, from_args};
use minijinja::{Error, State, Value};
use minijinja_contrib::pycompat::unknown_method_callback as pycompat;

use super::invalid;

pub fn call(state: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value, Error> {
    let missing = || invalid(format!("{method} did not find its argument"));
    let text = value.as_str().unwrap_or_default();
    match (value.kind(), method) {
        (ValueKind::String, "split" | "rsplit") => split(state, text, method == "rsplit", args),
        (ValueKind::String, "partition" | "rpartition" | "removeprefix" | "removesuffix") => {
            let (part,): (&str,) = from_args(args)?;
            let around = |(before, after)| [before, part, after];
            let tuple = |parts: [&str; 3]| Tuple::from(parts.map(Value::from)).into();
            Ok(match method {
                "partition" => tuple(text.split_once(part).map_or([text, "", ""], around)),
                "rpartition" => tuple(text.rsplit_once(part).map_or(["", "", text], around)),
                "removeprefix" => text.strip_prefix(part).unwrap_or(text).into(),
                _ => text.strip_suffix(part).unwrap_or(text).into(),
            })
        }
        (ValueKind::String, "index" | "rindex") => {
            let found = pycompat(state, value, if method == "index" { "find" } else { "rfind" }, args)?;
            found.as_usize().map(Value::from).ok_or_else(missing)
        }
        (ValueKind::Seq, "index") => {
            let (wanted,): (&Value,) = from_args(args)?;
            value.try_iter()?.position(|item| item == *wanted).map(Value::from).ok_or_else(missing)
        }
        // Templates cannot change a list or a dict, so a copy may be the same one.
        (ValueKind::Seq | ValueKind::Map, "copy") => Ok(value.clone()),
        _ => pycompat(state, value, method, args),
    }
}

/// Splitting from the end is splitting the mirror image.
fn split(state: &mut State, text: &str, from_end: bool, args: &[Value]) -> Result<Value, Error> {
    let (separator, most, named): (Option<&str>, Option<i64>, Kwargs) = from_args(args)?;
    let (separator, most) = (separator.or(named.get("sep")?), most.or(named.get("maxsplit")?));
    let mirror = |text: &str| if from_end { Value::from(text.chars().rev().collect::<String>()) } else { text.into() };
    let parts = pycompat(state, &mirror(text), "split", &[separator.map(mirror).into(), most.into()])?;
    if !from_end {
        return Ok(parts);
    }
    Ok(parts.reverse()?.try_iter()?.map(|part| mirror(part.as_str().unwrap_or_default())).collect())
}
