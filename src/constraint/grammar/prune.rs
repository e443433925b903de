//! Takes out the nodes that no text matches. Left in, they would lead a reply into a dead end.

use std::collections::HashSet;

use super::{Grammar, Node, NodeId};
use crate::api::Result;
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
                Node::Repeat(item, _) if !satisfiable[*item] => *node = Node::Sequence(vec![]),
                _ => {}
            }
        }
        Ok(())
    }

    fn satisfiable(&self) -> Result<Vec<bool>> {
        let mut oracle = self.regexes.oracle();
        // How many more of its children each node needs.
        let mut needs = Vec::new();
        let mut parents = vec![Vec::new(); self.size()];
        for (id, node) in self.nodes.iter().enumerate() {
            needs.push(match node {
                Node::Lexeme(regex) => usize::from(!oracle.is_satisfiable(*regex)?),
                Node::Sequence(parts) => parts.len(),
                Node::Choice(_) => 1,
                Node::Repeat(_, count) => usize::from(count.min > 0),
            });
            node.children().iter().for_each(|&child| parents[child].push(id));
        }
        let mut found: Vec<_> = (0..self.size()).filter(|&node| needs[node] == 0).collect();
        while let Some(node) = found.pop() {
            for &parent in &parents[node] {
                if needs[parent] == 1 {
                    found.push(parent);
                }
                needs[parent] = needs[parent].saturating_sub(1);
            }
        }
        Ok(needs.into_iter().map(|need| need == 0).collect())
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
