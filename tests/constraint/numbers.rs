//! Numbers are exact at any size, and multiples are always finished.

use fastrand::Rng;
use incipit::request::{Endpoint, Shape};
use serde_json::json;

use crate::cases::cases;
use crate::support::*;

/// A schema as it arrives in the text of a request.
fn sent(schema: &str) -> Shape {
    let body = format!(r#"{{"prompt": "a", "temperature": 0.69999999999999996, "guided_json": {schema}}}"#);
    incipit::api::parse(Endpoint::Text, &body).unwrap().constraint.unwrap().shape
}

#[test]
fn numbers_keep_all_their_digits() {
    let big = |last: u8| format!("1{}{last}", "0".repeat(29));
    let [b0, b1, b2, b3] = [0, 1, 2, 3].map(big);
    let huge = format!("1{}", "0".repeat(400));
    for (schema, accepted, refused) in [
        (r#"{"enum": [1234567890123456789]}"#.into(), "1234567890123456789", "1234567890123456800"),
        (format!(r#"{{"enum": [{b1}, {b2}]}}"#), &b2[..], &b0[..]),
        (json!(format!(r#"{{"const": {b1}}}"#)).to_string(), &b1, &b0),
        (
            format!(r#"{{"const": {{"id": [-{b1}]}}}}"#),
            &format!(r#"{{"id": [-{b1}]}}"#),
            &format!(r#"{{"id": [-{b0}]}}"#),
        ),
        (format!(r#"{{"type": "integer", "exclusiveMinimum": {b1}, "exclusiveMaximum": {b3}}}"#), &b2, &b1),
        (format!(r#"{{"type": "integer", "exclusiveMaximum": {b3}}}"#), &b2, &b3),
        (format!(r#"{{"multipleOf": 3, "minimum": {b0}, "maximum": {b3}}}"#), &b2, &b3),
        (r#"{"maximum": 0.12345678901234567890123}"#.into(), "0.12345678901234567890123", "0.12345678901234567890124"),
        (r#"{"const": 1e400, "description": "1e400 \" 1e400"}"#.into(), &huge, "1"),
        (r#"{"multipleOf": 0.10000000000000001}"#.into(), "0.3", "0.35"),
    ] {
        assert_language(&sent(&schema), &[accepted], &[refused]);
    }
}

/// In hundredths, so that integers can say what is right.
#[test]
fn multiples_between_bounds_agree_with_arithmetic() {
    for seed in 0..cases(40) {
        let mut rng = Rng::with_seed(seed);
        let (step, low) = (rng.choice([5, 25, 30, 100, 150, 700, 1300]).unwrap(), rng.i32(-400..400) * 5);
        let (high, exclusive, whole) = (low + rng.i32(..).rem_euclid(600) * 5, rng.bool(), rng.bool());
        let real = |hundredths: i32| f64::from(hundredths) / 100.0;
        let [below, above] = if exclusive { ["exclusiveMinimum", "exclusiveMaximum"] } else { ["minimum", "maximum"] };
        let kind = if whole { "integer" } else { "number" };
        let schema = json!({"type": kind, "multipleOf": real(step), below: real(low), above: real(high)});
        let range = low + i32::from(exclusive)..=high - i32::from(exclusive);
        let valid: Vec<_> = range.filter(|it| it % step == 0 && (!whole || it % 100 == 0)).collect();
        let Ok(matcher) = compile(&Shape::Json(schema.clone())) else {
            assert!(valid.is_empty(), "{schema}");
            continue;
        };
        for value in (low - 200..high + 200).step_by(5) {
            assert_eq!(matches(&matcher, &real(value).to_string()), valid.contains(&value), "{value} in {schema}");
        }
        for _ in 0..5 {
            let (text, ended) = wander(matcher.clone(), &mut rng, 20).unwrap();
            let value: f64 = str::from_utf8(&text).unwrap().parse().unwrap();
            assert!(ended && valid.contains(&((value * 100.0).round() as i32)), "{value} in {schema}");
        }
    }
}

#[test]
fn large_steps_are_finished() {
    let mut rng = Rng::with_seed(0);
    for step in [1000, 1024, 86_400, 99_991, 123_456_789_012] {
        for maximum in [1_000_000, (1_i64 << 53) - 1] {
            let schema = json!({"type": "integer", "multipleOf": step, "minimum": 0, "maximum": maximum});
            for _ in 0..20 {
                let (text, ended) = wander(compile(&Shape::Json(schema.clone())).unwrap(), &mut rng, 20).unwrap();
                let value: i64 = str::from_utf8(&text).unwrap().parse().unwrap();
                assert!(ended && value % step == 0 && (0..=maximum).contains(&value), "{value} in {schema}");
            }
        }
    }
    let both = json!({"allOf": [{"multipleOf": 0.4}, {"multipleOf": 0.06}]});
    assert_language(&Shape::Json(both.clone()), &["1.2", "-6"], &["0.4", "0.6"]);
    assert!(matches(&resume(&Shape::Json(both), "1.200").unwrap(), ""));
}
