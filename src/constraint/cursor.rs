//! A place in the source of a regex or a grammar.

use super::grammar::Count;

/// A grammar without the byte order mark and the line ends that some editors write.
pub fn plain_lines(source: &str) -> String {
    source.trim_start_matches('\u{FEFF}').replace("\r\n", "\n")
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    source: &'a str,
    pub rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, rest: source }
    }

    /// The text that has been passed.
    pub fn passed(&self) -> &'a str {
        &self.source[..self.source.len() - self.rest.len()]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn take(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    /// Passes `text` if it comes next.
    pub fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        taken
    }

    /// Takes exactly so many hexadecimal digits.
    pub fn hex(&mut self, digits: usize) -> Option<u32> {
        (0..digits).try_fold(0, |value, _| Some(value << 4 | self.take()?.to_digit(16)?))
    }

    /// Takes the rest of an escape that regexes and grammars have in common, from after its `letter`.
    pub fn escape(&mut self, letter: char) -> Option<char> {
        match letter {
            't' => Some('\t'),
            'n' => Some('\n'),
            'v' => Some('\u{B}'),
            'f' => Some('\u{C}'),
            'r' => Some('\r'),
            '0' if !self.rest.starts_with(|c: char| c.is_ascii_digit()) => Some('\0'),
            'x' => char::from_u32(self.hex(2)?),
            'u' => self.utf16_escape(),
            _ => Some(letter).filter(|c| !c.is_ascii_alphanumeric()),
        }
    }

    /// Takes the digits of a `\uXXXX` escape, or of two that make a surrogate pair.
    fn utf16_escape(&mut self) -> Option<char> {
        let mut units = vec![self.hex(4)? as u16];
        if (0xD800..0xDC00).contains(&units[0]) && self.eat("\\u") {
            units.push(self.hex(4)? as u16);
        }
        char::decode_utf16(units).next()?.ok()
    }

    /// Takes `*`, `+`, `?`, `{2}`, `{2,}` or `{2,5}`, with `padding` allowed around the numbers.
    pub fn quantifier(&mut self, padding: &[char]) -> Option<Count> {
        let mut ahead = *self;
        let count = match ahead.take()? {
            '*' => Count::ANY,
            '+' => Count::SOME,
            '?' => Count::OPTIONAL,
            '{' => {
                let min = ahead.number(padding)?;
                let max = if ahead.eat(",") { ahead.number(padding) } else { Some(min) };
                ahead.eat("}").then_some(Count { min, max })?
            }
            _ => return None,
        };
        *self = ahead;
        Some(count)
    }

    fn number(&mut self, padding: &[char]) -> Option<u32> {
        self.take_while(|c| padding.contains(&c));
        let digits = self.take_while(|c| c.is_ascii_digit());
        self.take_while(|c| padding.contains(&c));
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX))
    }
}
