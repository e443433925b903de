//! Stop strings.

/// What a stretch of new text allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scan {
    /// No stop string is whole, and none can start in this many bytes.
    Clear(usize),
    /// The first stop string to be completed lies here.
    Found { start: usize, end: usize },
}

/// Looks for stop strings. The earliest end wins, so that the result does not depend on where tokens begin.
pub(super) fn scan(text: &[u8], stops: &[String]) -> Scan {
    let found = stops.iter().filter(|stop| stop.len() <= text.len()).filter_map(|stop| {
        let start = memchr::memmem::find(text, stop.as_bytes())?;
        Some((start + stop.len(), start))
    });
    if let Some((end, start)) = found.min() {
        return Scan::Found { start, end };
    }
    let may_start = |at: &usize| stops.iter().any(|stop| stop.as_bytes().starts_with(&text[*at..]));
    Scan::Clear((0..text.len()).find(may_start).unwrap_or(text.len()))
}
