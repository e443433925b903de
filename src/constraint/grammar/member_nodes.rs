//! Adds a list of members to a grammar, with the nodes that let it be analysed like any other.

use super::{Count, Grammar, Members, Node, NodeId};

impl Grammar {
    /// The node for a list of members, with nothing around it.
    pub fn members(&mut self, mut members: Members) -> NodeId {
        members.required = members.slots.iter().filter(|slot| slot.required).count();
        if members.size.and(Count { min: members.required as u32, max: None }).is_impossible() {
            return self.choice([]);
        }
        let mut ways = vec![Vec::new(); members.slots.len() + 1];
        for entry in &members.entries {
            ways[entry.slot.unwrap_or(members.slots.len())].push(self.sequence([entry.key, entry.value]));
        }
        let mut slots: Vec<_> = ways.into_iter().map(|ways| self.choice(ways)).collect();
        let any = self.choice(slots.clone());
        let another = self.sequence([members.separator, any]);
        let list = [any, self.repeat(another, Count::ANY)];
        let list = self.sequence(list);
        members.outline = self.repeat(list, Count::OPTIONAL);

        let required = slots.iter().zip(&members.slots).filter(|(_, slot)| slot.required).map(|(&node, _)| node);
        let required = self.add(Node::AtLeast(members.required, required.collect()));
        slots.truncate(members.slots.len() + usize::from(members.open));
        let parts = [
            required,
            self.add(Node::AtLeast(members.size.min as usize, slots)),
            self.add(Node::Members(members.into())),
        ];
        self.sequence(parts)
    }
}
