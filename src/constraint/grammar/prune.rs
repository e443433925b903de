//! Takes out the nodes that no text matches. Left in, they would lead a reply into a dead end.

use std::collections::HashSet;

use super::oracle::Oracle;
use super::{Count, Grammar, Node, NodeId};
use crate::Result;
use crate::constraint::invalid;

impl Grammar {
    /// Leaves only satisfiable nodes below `root`, or names the place that makes it unsatisfiable.
    pub(super) fn prune(&mut self, root: NodeId) -> Result<()> {
        let satisfiable = self.satisfiable()?;
        if let Some(&node) = self.required.iter().chain([&root]).find(|&&node| !satisfiable[node]) {
            let place = self.blame(node, &satisfiable).unwrap_or("the constraint");
            return Err(invalid(format!(
                "Nothing can satisfy {place}: it is empty, contradicts itself or never ends."
            )));
        }
        for node in &mut self.nodes {
            match node {
                Node::Choice(options) => options.retain(|&option| satisfiable[option]),
                Node::Repeat(item, Count { min: 0, .. }) if !satisfiable[*item] => *node = Node::Sequence(vec![]),
                _ => {}
            }
        }
        Ok(())
    }

    fn satisfiable(&self) -> Result<Vec<bool>> {
        let mut oracle = Oracle::new(&self.regexes);
        let needs = self.nodes.iter().map(|node| match node {
            Node::Lexeme(regex) => oracle.is_satisfiable(*regex).map(|satisfiable| usize::from(!satisfiable)),
            Node::Sequence(parts) => Ok(parts.len()),
            Node::Choice(_) => Ok(1),
            Node::Repeat(_, count) => Ok(usize::from(count.min > 0)),
        });
        let mut satisfiable = vec![false; self.size()];
        self.bottom_up(needs.collect::<Result<_>>()?).into_iter().for_each(|node| satisfiable[node] = true);
        Ok(satisfiable)
    }

    /// The innermost place on a path of unsatisfiable nodes.
    fn blame(&self, node: NodeId, satisfiable: &[bool]) -> Option<&str> {
        let mut seen = HashSet::from([node]);
        let path = std::iter::successors(Some(node), |&node| {
            self.nodes[node].children().iter().copied().find(|&child| !satisfiable[child] && seen.insert(child))
        });
        path.filter_map(|node| self.places.get(&node)).last().map(String::as_str)
    }
}
