//! Turns a rule that starts or ends with itself into a repetition, which can become one lexeme.

use super::{Count, Grammar, Node, NodeId};

#[derive(Clone, Copy)]
enum Edge {
    Start,
    End,
}

impl Grammar {
    /// Defines a declared rule. `rule = before rule | rule after | core` is the same as `before* core after*`.
    pub fn define_rule(&mut self, rule: NodeId, body: NodeId) {
        let (before, body) = self.peel(body, rule, Edge::End);
        let (after, core) = self.peel(body, rule, Edge::Start);
        let [before, after] = [before, after].map(|side| side.map(|side| self.repeat(side, Count::ANY)));
        let whole = self.sequence(Vec::from_iter(before.into_iter().chain([core]).chain(after)));
        self.define(rule, [whole]);
    }

    /// Splits a node into what stands beside `rule` where that is at the edge, and the cases in which it is not.
    fn peel(&mut self, node: NodeId, rule: NodeId, edge: Edge) -> (Option<NodeId>, NodeId) {
        if node == rule {
            return (Some(self.sequence([])), self.choice([]));
        }
        let peeled = match self.nodes[node].clone() {
            _ if self.places.contains_key(&node) => None,
            Node::Choice(options) => {
                let (besides, others): (Vec<_>, Vec<_>) = options.iter().map(|&it| self.peel(it, rule, edge)).unzip();
                let besides: Vec<_> = besides.into_iter().flatten().collect();
                (!besides.is_empty()).then(|| [self.choice(besides), self.choice(others)])
            }
            Node::Sequence(mut parts) if !parts.is_empty() => {
                let at = if let Edge::Start = edge { 0 } else { parts.len() - 1 };
                let (beside, other) = self.peel(parts[at], rule, edge);
                beside.map(|beside| {
                    [beside, other].map(|part| {
                        parts[at] = part;
                        self.sequence(parts.clone())
                    })
                })
            }
            Node::Repeat(item, Count::OPTIONAL) => {
                let (beside, other) = self.peel(item, rule, edge);
                beside.map(|beside| [beside, self.repeat(other, Count::OPTIONAL)])
            }
            _ => None,
        };
        peeled.map_or((None, node), |[beside, other]| (Some(beside), other))
    }
}
