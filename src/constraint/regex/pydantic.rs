//! Character classes that JavaScript refuses under the `u` flag, and that Pydantic reads as Rust's `regex` crate does.
//!
//! Both `[[:alpha:]]` and `[^]]` are one class there. JavaScript ends the class at the first `]`, and is left with another.

/// The class that `source` starts with, if it is one of those.
pub fn class(source: &str) -> Option<&str> {
    let class = &source[..nested_length(source)?];
    let (mut bytes, mut inside) = (class.bytes(), false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'[' => inside = true,
            b']' if inside => inside = false,
            b']' => return Some(class),
            _ => {}
        }
    }
    None
}

/// The length of a class in which classes nest, and in which a `]` that comes first is a member.
fn nested_length(source: &str) -> Option<usize> {
    let (bytes, mut at, mut depth) = (source.as_bytes(), 0, 0);
    loop {
        match bytes.get(at)? {
            b'\\' => at += 1,
            b'[' => {
                depth += 1;
                at += usize::from(bytes.get(at + 1) == Some(&b'^'));
                at += usize::from(bytes.get(at + 1) == Some(&b']'));
            }
            b']' if depth == 1 => return Some(at + 1),
            b']' => depth -= 1,
            _ => {}
        }
        at += 1;
        if at > LONGEST {
            return None;
        }
    }
}

/// How far the end of such a class is looked for, so that many open brackets cost little.
const LONGEST: usize = 1000;
