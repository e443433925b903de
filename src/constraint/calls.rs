//! The grammar of tool calls. It agrees with the reply's parser on what begins one: [`CallSyntax::head_words`].

use std::fmt::Write;

use super::grammar::{Count, Grammar, NodeId, Regex, Regexes};
use super::{json, limits};
use crate::Result;
use crate::prompt::CallSyntax;
use crate::request::{Tool, ToolChoice, Tools};

/// The calls that a reply may make.
#[derive(Clone, Copy)]
pub struct Calls<'a> {
    pub syntax: CallSyntax,
    pub tools: &'a Tools,
    /// Whether the request also has a constraint, so that no text is free.
    pub beside_constraint: bool,
}

impl Calls<'_> {
    pub fn are_forced(self) -> bool {
        self.tools.choice != ToolChoice::Auto
    }

    /// All that the grammar depends on.
    pub fn describe(self) -> Result<String> {
        let mut text = format!("{:?}", (self.syntax, &self.tools.choice, self.tools.parallel, self.beside_constraint));
        for tool in &self.tools.list {
            limits::check_depth(&tool.parameters)?;
            let _ = write!(text, "{:?}{}", tool.name, tool.parameters);
        }
        Ok(text)
    }

    /// One or more calls. Where a tag marks them and the model may choose, also free text, alone or before them.
    pub fn reply(self, grammar: &mut Grammar) -> Result<NodeId> {
        let call = self.call(grammar)?;
        let tag = grammar.regexes.literal(self.syntax.tag().unwrap_or_default());
        let opener = grammar.lexeme(tag);
        let several = self.tools.parallel && !matches!(self.tools.choice, ToolChoice::Named(_));
        let calls = match self.syntax.separator.filter(|_| several) {
            Some(separator) => {
                let separator = grammar.literal(separator);
                let another = grammar.sequence([separator, opener, call]);
                let others = grammar.repeat(another, Count::ANY);
                grammar.sequence([call, others])
            }
            None => call,
        };
        if self.syntax.tag().is_none() || self.are_forced() || self.beside_constraint {
            return Ok(grammar.sequence([opener, calls]));
        }
        let [text, lead] = [grammar.regexes.text_without(tag), grammar.regexes.text_through(tag, tag)]
            .map(|regex| grammar.lexeme(regex));
        let led = grammar.sequence([lead, calls]);
        Ok(grammar.choice([text, led]))
    }

    /// Any text in which the reply's parser finds no call.
    pub fn text_without_call(self, grammar: &mut Grammar) -> NodeId {
        let regexes = &mut grammar.regexes;
        let heads: Vec<_> = self.tools.list.iter().map(|tool| self.loose_head(regexes, tool)).collect();
        let head = regexes.or(&heads);
        let text = match self.syntax.tag() {
            Some(tag) => {
                let tag = regexes.literal(tag);
                let tagged = regexes.concat(&[tag, head]);
                regexes.text_without(tagged)
            }
            None => {
                let text = regexes.any_text();
                let call = regexes.concat(&[head, text]);
                regexes.except(text, call)
            }
        };
        grammar.lexeme(text)
    }

    /// One call, from after its tag. Where nothing has told the model how to space a call, it may choose.
    fn call(self, grammar: &mut Grammar) -> Result<NodeId> {
        let loose = self.syntax.tag().is_none() && !self.are_forced();
        let mut options = Vec::new();
        for (index, tool) in self.tools.list.iter().enumerate() {
            let arguments = json::arguments(grammar, &tool.parameters, &format!("tools[{index}].function.parameters"))?;
            if matches!(&self.tools.choice, ToolChoice::Named(name) if *name != tool.name) {
                continue;
            }
            let regexes = &mut grammar.regexes;
            let (head, tail) = if loose {
                let (head, gap) = (self.loose_head(regexes, tool), gap(regexes));
                let (space, tail) = (regexes.fixed(" ?"), regexes.literal(self.syntax.tail()));
                (regexes.concat(&[head, space]), regexes.concat(&[gap, tail]))
            } else {
                let head = self.syntax.head(&tool.name);
                (regexes.literal(&head[self.syntax.tag().map_or(0, str::len)..]), regexes.literal(self.syntax.tail()))
            };
            let parts = [grammar.lexeme(head), arguments, grammar.lexeme(tail)];
            options.push(grammar.sequence(parts));
        }
        Ok(grammar.choice(options))
    }

    fn loose_head(self, regexes: &mut Regexes, tool: &Tool) -> Regex {
        let gap = gap(regexes);
        let words = self.syntax.head_words(&tool.name);
        let parts: Vec<_> = words.iter().flat_map(|word| [gap, regexes.literal(word)]).collect();
        regexes.concat(&parts)
    }
}

fn gap(regexes: &mut Regexes) -> Regex {
    let space = regexes.byte(CallSyntax::SPACES);
    regexes.repeat(space, Count::between(0, CallSyntax::LONGEST_GAP.into()))
}
