//! The regular expressions of one grammar, over bytes, with intersection and complement.

use std::collections::{HashMap, HashSet};

use llguidance::derivre::{ExprRef, RegexAst, RegexBuilder};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir};

use super::Count;
use crate::Result;
use crate::constraint::limits::LEXER_FUEL;

/// A regular expression in a [`Regexes`].
pub type Regex = ExprRef;

/// A byte that is in no UTF-8 and no mask. What a grammar puts after it can stand in a prefix, but is never generated.
pub const PREFIX_ONLY: u8 = 0xFE;

/// The characters in these ranges.
pub fn characters(ranges: &[(char, char)]) -> ClassUnicode {
    ClassUnicode::new(ranges.iter().map(|&(first, last)| ClassUnicodeRange::new(first, last)))
}

/// Every character.
pub fn any_character() -> ClassUnicode {
    characters(&[('\0', char::MAX)])
}

/// Builds regular expressions, sharing equal parts.
#[derive(Default)]
pub struct Regexes {
    pub(super) builder: RegexBuilder,
    classes: HashMap<Vec<(char, char)>, Regex>,
    prefix_free: HashSet<Regex>,
}

impl Regexes {
    pub fn literal(&mut self, text: impl AsRef<[u8]>) -> Regex {
        self.make(RegexAst::ByteLiteral(text.as_ref().to_vec()))
    }

    /// Any one of these bytes.
    pub fn byte(&mut self, bytes: impl IntoIterator<Item = u8>) -> Regex {
        let mut words = vec![0; 8];
        for byte in bytes {
            words[usize::from(byte / 32)] |= 1 << (byte % 32);
        }
        self.make(RegexAst::ByteSet(words))
    }

    /// Any one of these characters.
    pub fn class(&mut self, class: &ClassUnicode) -> Regex {
        if let Some(bytes) = class.literal() {
            return self.literal(bytes);
        }
        let key: Vec<_> = class.iter().map(|range| (range.start(), range.end())).collect();
        if let Some(&regex) = self.classes.get(&key) {
            return regex;
        }
        let regex = self.fixed(&Hir::class(Class::Unicode(class.clone())).to_string());
        self.classes.insert(key, regex);
        regex
    }

    /// An expression that is written in this crate, in the syntax of the `regex` crate.
    pub fn fixed(&mut self, source: &str) -> Regex {
        self.make(RegexAst::Regex(source.into()))
    }

    /// Decimal numbers, without a sign, that are multiples of `digits / 10^scale`.
    pub fn multiples(&mut self, digits: u32, scale: u32) -> Regex {
        self.make(RegexAst::MultipleOf(digits, scale))
    }

    pub fn concat(&mut self, parts: &[Regex]) -> Regex {
        self.make(RegexAst::Concat(references(parts)))
    }

    pub fn or(&mut self, options: &[Regex]) -> Regex {
        self.make(RegexAst::Or(references(options)))
    }

    /// What all of at least one expression match.
    pub fn and(&mut self, all: &[Regex]) -> Regex {
        self.make(RegexAst::And(references(all)))
    }

    /// What `kept` matches and `dropped` does not.
    pub fn except(&mut self, kept: Regex, dropped: Regex) -> Regex {
        let others = self.make(RegexAst::Not(Box::new(RegexAst::ExprRef(dropped))));
        self.and(&[kept, others])
    }

    pub fn repeat(&mut self, item: Regex, count: Count) -> Regex {
        if count.is_impossible() {
            return Regex::NO_MATCH;
        }
        self.make(RegexAst::Repeat(Box::new(RegexAst::ExprRef(item)), count.min, count.max.unwrap_or(u32::MAX)))
    }

    /// Whatever a model may write. Counting bytes, not characters, keeps the lexer in one state, whose mask is cached.
    pub fn any_text(&mut self) -> Regex {
        let byte = self.byte(0..PREFIX_ONLY);
        self.repeat(byte, Count::ANY)
    }

    /// Text in which `marker` does not occur.
    pub fn text_without(&mut self, marker: Regex) -> Regex {
        let text = self.any_text();
        let marked = self.concat(&[text, marker, text]);
        self.except(text, marked)
    }

    /// Text that ends with `marker`, and has no match of `markers` that ends earlier.
    pub fn text_through(&mut self, marker: Regex, markers: Regex) -> Regex {
        let (text, byte) = (self.any_text(), self.byte(0..PREFIX_ONLY));
        let marked = self.concat(&[text, marker]);
        let overrun = self.concat(&[text, markers, byte, text]);
        self.except(marked, overrun)
    }

    /// Fails once the expressions have cost too much to build.
    pub fn check_fuel(&self) -> Result<()> {
        LEXER_FUEL.ensure(self.builder.exprset().cost().try_into().unwrap_or(usize::MAX))
    }

    /// Notes that no match is the start of another, which can be slow to prove.
    pub fn mark_prefix_free(&mut self, regex: Regex) -> Regex {
        self.prefix_free.insert(regex);
        regex
    }

    pub fn is_prefix_free(&self, regex: Regex) -> bool {
        self.prefix_free.contains(&regex)
    }

    /// The builder fails only on foreign references and bad syntax, and is given neither.
    fn make(&mut self, ast: RegexAst) -> Regex {
        let made = self.builder.mk(&ast);
        debug_assert!(made.is_ok(), "{made:?}");
        made.unwrap_or(Regex::NO_MATCH)
    }
}

fn references(regexes: &[Regex]) -> Vec<RegexAst> {
    regexes.iter().map(|&regex| RegexAst::ExprRef(regex)).collect()
}
