//! Writes a grammar as llguidance's rules and lexemes.

use llguidance::derivre::RegexAst;
use llguidance::earley::lexerspec::LexerSpec;
use llguidance::earley::{self, SymIdx, SymbolProps};

use super::{Count, Grammar, Node, NodeId, Regex};
use crate::Result;
use crate::constraint::limits::SYMBOLS;
use crate::constraint::refused;

/// A grammar as llguidance takes it.
pub struct Rules {
    pub grammar: earley::Grammar,
    pub lexer: LexerSpec,
}

impl Grammar {
    /// The rules for the text that `root` matches.
    pub fn emit(mut self, root: NodeId) -> Result<Rules> {
        self.regexes.check_fuel()?;
        self.prune(root)?;
        let mut lexer = LexerSpec::new().map_err(refused)?;
        lexer.regex_builder = self.regexes.builder;
        lexer.setup_lexeme_class(RegexAst::NoMatch).map_err(refused)?;
        let (rules, symbols) = (earley::Grammar::new(None), vec![None; self.nodes.len()]);
        let mut emitter = Emitter { rules, lexer, symbols, pending: Vec::new() };

        // The first symbol is the start.
        let start = emitter.fresh();
        let root = emitter.symbol(root);
        emitter.rule(start, vec![root])?;
        while let Some((node, symbol)) = emitter.pending.pop() {
            emitter.define(symbol, &self.nodes[node])?;
            SYMBOLS.ensure(emitter.rules.num_symbols())?;
        }
        Ok(Rules { grammar: emitter.rules, lexer: emitter.lexer })
    }
}

struct Emitter {
    rules: earley::Grammar,
    lexer: LexerSpec,
    symbols: Vec<Option<SymIdx>>,
    pending: Vec<(NodeId, SymIdx)>,
}

impl Emitter {
    fn symbol(&mut self, node: NodeId) -> SymIdx {
        self.symbols[node].unwrap_or_else(|| {
            let symbol = self.fresh();
            self.symbols[node] = Some(symbol);
            self.pending.push((node, symbol));
            symbol
        })
    }

    fn define(&mut self, symbol: SymIdx, node: &Node) -> Result<()> {
        let children: Vec<_> = node.children().iter().map(|&child| self.symbol(child)).collect();
        match node {
            Node::Lexeme(Regex::EMPTY_STRING) => self.rule(symbol, vec![]),
            Node::Lexeme(regex) => self.terminal(symbol, *regex),
            Node::Sequence(_) => self.rule(symbol, children),
            Node::Choice(_) => children.into_iter().try_for_each(|option| self.rule(symbol, vec![option])),
            Node::Repeat(_, count) => self.repeat(symbol, children[0], *count),
        }
    }

    fn terminal(&mut self, symbol: SymIdx, regex: Regex) -> Result<()> {
        let lexeme = self.lexer.add_greedy_lexeme(String::new(), RegexAst::ExprRef(regex), false, None, usize::MAX);
        self.rules.make_terminal(symbol, lexeme.map_err(refused)?, &self.lexer).map_err(refused)
    }

    /// Counts in pairs, and pairs of pairs, so that a large count makes few rules, and each text has one parse.
    fn repeat(&mut self, symbol: SymIdx, item: SymIdx, count: Count) -> Result<()> {
        if count.min == 0 {
            self.rule(symbol, vec![])?;
        }
        match (count.min, count.max) {
            (_, Some(0)) => Ok(()),
            (_, Some(1)) => self.rule(symbol, vec![item]),
            (0, None) => self.rule(symbol, vec![symbol, item]),
            (min, max) => {
                let pair = self.fresh();
                self.rule(pair, vec![item, item])?;
                let mut body = Vec::new();
                for (item, count) in Self::halve(Count { min: min.max(1), max }, item, pair) {
                    let part = self.fresh();
                    self.repeat(part, item, count)?;
                    body.push(part);
                }
                self.rule(symbol, body)
            }
        }
    }

    /// A count of at least one item, as a sequence of smaller counts of items and pairs.
    fn halve(count: Count, item: SymIdx, pair: SymIdx) -> Vec<(SymIdx, Count)> {
        let exactly = |times| Count::between(times, times);
        let mut parts = vec![(pair, exactly(count.min / 2)), (item, exactly(count.min % 2))];
        match count.after(count.min).max {
            Some(spare) if spare % 2 == 1 => {
                parts.extend([(pair, Count::between(0, spare / 2)), (item, Count::OPTIONAL)])
            }
            spare => parts.push((item, Count { min: 0, max: spare })),
        }
        parts.retain(|(_, count)| count.max != Some(0));
        parts
    }

    fn fresh(&mut self) -> SymIdx {
        self.rules.fresh_symbol_ext("", SymbolProps::default())
    }

    fn rule(&mut self, symbol: SymIdx, body: Vec<SymIdx>) -> Result<()> {
        self.rules.add_rule(symbol, body).map_err(refused)
    }
}
