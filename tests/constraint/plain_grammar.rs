//! Random grammars, and a recognizer for them that follows the definition and nothing else.

use fastrand::Rng;

pub enum Expression {
    Literal(&'static str),
    /// The class as GBNF writes it, and its members among the characters that are tried.
    Class(&'static str, &'static str),
    Rule(usize),
    Sequence(Vec<Expression>),
    Choice(Vec<Expression>),
    Repeat(Box<Expression>, usize, Option<usize>),
}

use Expression::*;

pub const ALPHABET: [char; 3] = ['a', 'b', 'é'];

impl Expression {
    pub fn random(rng: &mut Rng, rules: usize, depth: usize) -> Self {
        let several = |rng: &mut Rng| (0..rng.usize(2..4)).map(|_| Self::random(rng, rules, depth - 1)).collect();
        match rng.usize(if depth == 0 { 0..5 } else { 2..11 }) {
            0 | 2 => Literal(rng.choice(["a", "b", "é", "ab", "aba", "bé", "aa", ""]).unwrap()),
            1 => rng
                .choice([("[ab]", "ab"), ("[^a]", "bé"), (".", "abé")])
                .map(|(it, members)| Class(it, members))
                .unwrap(),
            3 | 4 => Rule(rng.usize(..rules)),
            5 | 6 => Sequence(several(rng)),
            7 | 8 => Choice(several(rng)),
            _ => {
                let (min, max) = rng.choice([(0, None), (1, None), (0, Some(1)), (2, Some(3)), (2, None)]).unwrap();
                Repeat(Box::new(Self::random(rng, rules, depth - 1)), min, max)
            }
        }
    }

    fn write(&self) -> String {
        let joined = |parts: &[Self], joint| parts.iter().map(Self::write).collect::<Vec<_>>().join(joint);
        match self {
            Literal(text) => format!("\"{text}\""),
            Class(written, _) => written.to_string(),
            Rule(0) => "root".into(),
            Rule(index) => format!("rule_{index}"),
            Sequence(parts) => format!("({})", joined(parts, " ")),
            Choice(options) => format!("({})", joined(options, " | ")),
            Repeat(item, min, max) => {
                format!("{}{{{min},{}}}", item.write(), max.map_or("".into(), |max| max.to_string()))
            }
        }
    }

    /// Where a match that begins at one of `starts` can end, given what is `known` of each rule at each place.
    fn ends(&self, text: &str, starts: Places, known: &[Vec<Places>]) -> Places {
        let from_each = |ends: &dyn Fn(usize) -> Places| {
            (0..=text.len()).filter(|at| starts >> at & 1 == 1).fold(0, |all, at| all | ends(at))
        };
        match self {
            _ if starts == 0 => 0,
            Literal(literal) => from_each(&|at| Places::from(text[at..].starts_with(literal)) << (at + literal.len())),
            Class(_, members) => from_each(&|at| {
                text[at..].chars().next().filter(|&c| members.contains(c)).map_or(0, |c| 1 << (at + c.len_utf8()))
            }),
            Rule(index) => from_each(&|at| known[*index][at]),
            Sequence(parts) => parts.iter().fold(starts, |starts, part| part.ends(text, starts, known)),
            Choice(options) => options.iter().fold(0, |all, option| all | option.ends(text, starts, known)),
            Repeat(item, min, max) => {
                let rounds = std::iter::successors(Some(starts), |&starts| Some(item.ends(text, starts, known)));
                rounds.take(max.unwrap_or(min + text.len()) + 1).skip(*min).fold(0, |all, ends| all | ends)
            }
        }
    }
}

/// A set of offsets in a short text, a bit for each.
type Places = u64;

pub fn write(rules: &[Expression]) -> String {
    rules.iter().enumerate().map(|(index, rule)| format!("{} ::= {}\n", Rule(index).write(), rule.write())).collect()
}

/// Whether the first rule derives the text: the least solution of the rules as equations.
pub fn derives(rules: &[Expression], text: &str) -> bool {
    let mut known = vec![vec![0; text.len() + 1]; rules.len()];
    for at in (0..=text.len()).rev().filter(|&at| text.is_char_boundary(at)) {
        let mut grew = true;
        while std::mem::take(&mut grew) {
            for (index, rule) in rules.iter().enumerate() {
                let ends = rule.ends(text, 1 << at, &known);
                grew |= ends != known[index][at];
                known[index][at] = ends;
            }
        }
    }
    known[0][0] >> text.len() & 1 == 1
}
