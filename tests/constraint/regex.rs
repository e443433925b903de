//! Regular expressions mean what they do in JavaScript, and choices are all reachable.

use incipit::request::Shape;

use crate::support::*;

#[test]
fn the_meaning_is_javascripts() {
    for (source, accepted, refused) in [
        (r"\d+\w", &["12_"][..], &["١٢_", "1é", "12_ "][..]),
        (r"[\D]\W", &["١é"], &["1é"]),
        (r"\s", &["\u{FEFF}", "\u{A0}"], &["\u{85}"]),
        (".", &["🦀"], &["\n", "\r", "\u{2028}"]),
        ("[^]a[]?", &["\na"], &["a"]),
        (r"[[a&&b\w-]+", &["[&-_"], &["]"]),
        (r"\/\u{1F980}\ud83e\udd80\x41\cJ\0[\b]", &["/🦀🦀A\n\0\u{8}"], &[]),
        (r"\p{Lu}\P{L}", &["É1"], &["é1", "Éa"]),
        ("^(?<a>a|ab)+?b{2}$|^c", &["abbb", "c"], &["ab"]),
        (r"(?=.*\d)(?!ab)\w{2,3}", &["a1", "ba1"], &["aa", "ab1"]),
        ("(?i:é[^a])b", &["Écb"], &["éAb", "écB"]),
        (r#"{"a": \d}"#, &[r#"{"a": 1}"#], &[]),
        ("", &[""], &["a"]),
        (r"[[:a:]b", &[":b", "[b"], &["bb"]),
        (r"[^[]+]", &["a]"], &["[]"]),
    ] {
        assert_language(&Shape::Regex(source.into()), accepted, refused);
    }
}

/// JavaScript refuses each of these under the `u` flag.
#[test]
fn what_only_pydantic_reads_has_its_meaning() {
    for (source, accepted, refused) in [
        ("^[[:alpha:]]+$", &["aZ"][..], &["a]", ":", "é"][..]),
        ("[^[:digit:]x]", &["a"], &["1", "x", "a]"]),
        ("[a-z&&[^aeiou]]", &["b"], &["a", "&", "b]"]),
        ("[^]]+[]a]", &["x]", "xa"], &["]]"]),
        ("(?i)[[:upper:]]", &["a"], &["1"]),
        ("a{1, 2}", &["aa"], &["a{1, 2}"]),
    ] {
        assert_language(&Shape::Regex(source.into()), accepted, refused);
    }
}

#[test]
fn many_lookaheads_all_hold() {
    let source = r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[!?])(?!.*ab)(?!.* )(?=.*λ).{6,}";
    assert_language(&Shape::Regex(source.into()), &["aB1!éλ"], &["aB1!éé", "abB1!éλ", "aB1! éλ"]);
    // So many take the form whose derivatives do not multiply.
    let ranges: String = ('c'..='t').map(|last| format!("(?=[a-{last}]*$)")).collect();
    assert_language(&Shape::Regex(ranges + "[b-z]+"), &["cb"], &["cd", "ab", ""]);
    let schema = serde_json::json!({"pattern": format!("^{source}$")});
    assert_language(&Shape::Json(schema), &[r#""aB1!éλ""#], &[r#""aB1!éé""#]);
}

#[test]
fn a_mistake_is_named_with_its_offset() {
    for (source, words) in [
        ("(ab", &["offset 3", "`)` is missing"][..]),
        ("ab)", &["offset 2"]),
        ("a**", &["nothing to repeat"]),
        ("a{3,2}", &["out of order"]),
        ("[b-a]", &["range"]),
        (r"(a)\1", &["backreferences"]),
        (r"\bx", &["word boundaries"]),
        ("(?<=a)b", &["lookbehind"]),
        ("((?!ab).)*", &["repeated group"]),
        (r"\p{Nope}", &["Unicode property"]),
        ("a{,3}", &["least value"]),
        ("[[z-a]]", &["class"]),
        ("a$b", &["Nothing can satisfy"]),
    ] {
        assert_refused(&Shape::Regex(source.into()), words);
    }
}

#[test]
fn a_choice_that_starts_another_is_reachable() {
    let choice = |texts: &[&str]| Shape::Choice(texts.iter().map(|text| text.to_string()).collect());
    assert_language(&choice(&["Yes", "Yes, but", "a.*"]), &["Yes", "Yes, but", "a.*"], &["Yes,", "ab", ""]);
    assert_refused(&choice(&[]), &["empty"]);
    assert_language(&choice(&[""]), &[""], &["a"]);
}
