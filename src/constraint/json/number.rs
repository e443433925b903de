//! Numbers, and the keywords that bound them, as regular expressions.

use serde_json::Number;

use crate::constraint::grammar::{Count, Regex, Regexes};

pub const INTEGER: &str = "-?(0|[1-9][0-9]*)";
/// The exponent stays in the range of a double.
pub const NUMBER: &str = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE](-[0-9]{1,3}|\+?[0-2]?[0-9]{1,2}))?";
const MAGNITUDE: &str = r"(0|[1-9][0-9]*)(\.[0-9]+)?";

/// Stands for the number next to zero, which has hundreds of digits.
const TINY: f64 = 1e-30;

/// A number in plain digits, with no fraction if it is whole.
pub fn decimal(number: &Number) -> String {
    match number.as_f64() {
        Some(float) if number.is_f64() => (float + 0.0).to_string(),
        _ => number.to_string(),
    }
}

/// Which side of a bound is allowed.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Above,
    Below,
}

/// The numbers on one side of a bound.
pub fn bounded(regexes: &mut Regexes, bound: &Number, side: Side, exclusive: bool) -> Regex {
    let options = [in_plain_digits(regexes, bound, side, exclusive), with_exponent(regexes, bound, side)];
    regexes.or(&options)
}

/// JavaScript and Python give very small and very large numbers an exponent. Each such range is allowed if all of it is.
fn with_exponent(regexes: &mut Regexes, bound: &Number, side: Side) -> Regex {
    const SMALL: &str = r"[1-9](\.[0-9]+)?e-(0?[5-9]|[1-9][0-9]|[12][0-9]{2})";
    const LARGE: &str = r"[1-9](\.[0-9]+)?e\+?(1[6-9]|[2-9][0-9]|[12][0-9]{2})";
    let ranges = [
        ("-", LARGE, -1e301, -9e15),
        ("-", SMALL, -2e-4, -1e-300),
        ("", SMALL, 1e-300, 2e-4),
        ("", LARGE, 9e15, 1e301),
    ];
    let bound = bound.as_f64().unwrap_or(f64::NAN);
    let allowed =
        ranges.into_iter().filter(|&(.., low, high)| if side == Side::Above { bound < low } else { bound > high });
    let options: Vec<_> = allowed.map(|(sign, magnitude, ..)| regexes.fixed(&format!("{sign}{magnitude}"))).collect();
    regexes.or(&options)
}

fn in_plain_digits(regexes: &mut Regexes, bound: &Number, side: Side, exclusive: bool) -> Regex {
    // 0.99999999999999999 is below 1 but is read as 1, so an exclusive bound moves to the next double.
    let bound = match (bound.as_f64().filter(|_| exclusive), side) {
        (None, _) => decimal(bound),
        (Some(0.0), Side::Above) => TINY.to_string(),
        (Some(0.0), Side::Below) => (-TINY).to_string(),
        (Some(bound), Side::Above) => bound.next_up().min(f64::MAX).to_string(),
        (Some(bound), Side::Below) => bound.next_down().max(f64::MIN).to_string(),
    };
    let negative = bound.starts_with('-');
    let (larger, equal) = compare(regexes, bound.trim_start_matches('-'));
    let any = regexes.fixed(MAGNITUDE);
    let (same_sign, other_sign) = if negative == (side == Side::Below) {
        (regexes.or(&[larger, equal]), Regex::NO_MATCH)
    } else {
        (regexes.except(any, larger), any)
    };
    let (unsigned, signed) = if negative { (other_sign, same_sign) } else { (same_sign, other_sign) };
    let minus = regexes.literal("-");
    let signed = regexes.concat(&[minus, signed]);
    regexes.or(&[unsigned, signed])
}

/// The magnitudes that are larger than `bound`, and those that equal it.
fn compare(regexes: &mut Regexes, bound: &str) -> (Regex, Regex) {
    let (whole, fraction) = bound.split_once('.').unwrap_or((bound, ""));
    let [digit, point, any_fraction] = ["[0-9]", r"\.", r"(\.[0-9]+)?"].map(|source| regexes.fixed(source));
    // Larger at this digit, whatever `free` holds, or the same here and larger `later`.
    let step = |regexes: &mut Regexes, byte: u8, free: Regex, later: Regex| {
        let (higher, same) = (regexes.byte(byte + 1..=b'9'), regexes.literal([byte]));
        let options = [regexes.concat(&[higher, free]), regexes.concat(&[same, later])];
        regexes.or(&options)
    };

    let (digits, nonzero) = (regexes.repeat(digit, Count::ANY), regexes.fixed("0*[1-9][0-9]*"));
    let larger = fraction.bytes().rfold(nonzero, |later, byte| step(regexes, byte, digits, later));
    let mut larger = regexes.concat(&[point, larger]);
    for (place, byte) in (0..).zip(whole.bytes().rev()) {
        let digits = regexes.repeat(digit, Count::between(place, place));
        let free = regexes.concat(&[digits, any_fraction]);
        larger = step(regexes, byte, free, larger);
    }
    let longer = regexes.fixed(&format!(r"[1-9][0-9]{{{},}}(\.[0-9]+)?", whole.len()));
    let equal = [regexes.literal(bound), regexes.fixed(if fraction.is_empty() { r"(\.0+)?" } else { "0*" })];
    (regexes.or(&[longer, larger]), regexes.concat(&equal))
}

/// The multiples of a positive step, if it has few enough digits for llguidance's arithmetic.
pub fn multiples(regexes: &mut Regexes, step: &Number) -> Option<Regex> {
    let step = decimal(step);
    let (whole, fraction) = step.split_once('.').unwrap_or((&step, ""));
    let digits = format!("{whole}{fraction}").parse().ok().filter(|digits| (1..100_000).contains(digits))?;
    let scale = u32::try_from(fraction.len()).ok().filter(|&scale| scale <= 8)?;
    // llguidance takes 0.50 for a multiple of 0.25 but not 0.5, so each number of decimal places gets a step of its own.
    let coarser = |digits: &u32| [10, 5, 2, 1].into_iter().find(|&it| digits.is_multiple_of(it)).map(|it| digits / it);
    let steps = std::iter::successors(Some(digits), coarser).zip((0..=scale).rev());
    let steps: Vec<_> = steps.map(|(digits, scale)| regexes.multiples(digits, scale)).collect();
    let multiples = [regexes.fixed(MAGNITUDE), regexes.or(&steps)];
    let parts = [regexes.fixed("-?"), regexes.and(&multiples)];
    Some(regexes.concat(&parts))
}
