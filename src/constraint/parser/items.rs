//! Earley items: a node of the grammar that has been partly read, what it waits for, and what it then becomes.

use super::interner::Interner;
use crate::constraint::grammar::{Freedom, Members, Node, Progress, Rules, Stage};
use crate::constraint::work::{self, Metered};

/// A row of the chart, by its number.
pub type RowId = u32;

/// The origin of an item that begins in the row that holds it.
pub const HERE: RowId = RowId::MAX;
/// The origin of the item that stands for the whole text.
pub const TOP: RowId = RowId::MAX - 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Item {
    pub node: u32,
    /// How far it has come: the parts of a sequence, the items of a repetition, one more than the option that a choice
    /// took, or the number of a [`Progress`]. It starts at zero.
    pub dot: u32,
    /// The row in which it began.
    pub origin: RowId,
}

/// An item, and one of the symbols that can move it on.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Waiting {
    pub symbol: u32,
    pub item: Item,
    /// Which option or entry the symbol is.
    option: u32,
}

impl Waiting {
    pub fn with_item(self, item: Item) -> Self {
        Self { item, ..self }
    }
}

/// What has just been read.
#[derive(Clone, Copy)]
pub struct Read {
    /// The option that it took, if it is a choice.
    pub option: u32,
    /// The hash of its text, if it is a key that the schema does not name.
    pub key: Option<u64>,
}

/// The states of the items that count members.
pub struct Items {
    pub progress: Interner<Progress>,
}

impl Items {
    pub fn new() -> Self {
        let mut progress = Interner::default();
        progress.intern(Progress::default(), 0);
        Self { progress }
    }

    /// Adds what an item waits for, and says whether it may also end here.
    pub fn expand(&self, rules: &Rules, item: Item, freedom: Freedom, out: &mut Vec<Waiting>) -> Metered<bool> {
        let mut wait =
            |node, option: usize| out.push(Waiting { symbol: rules.symbol(node), item, option: option as u32 });
        Ok(match &rules.nodes[item.node as usize] {
            Node::Sequence(parts) => {
                let next = parts.get(item.dot as usize);
                next.into_iter().for_each(|&part| wait(part, 0));
                next.is_none()
            }
            Node::Choice(options) if item.dot == 0 => {
                options.iter().enumerate().for_each(|(index, &option)| wait(option, index));
                false
            }
            Node::Repeat(part, count) => {
                if count.max.is_none_or(|max| item.dot < max) {
                    wait(*part, 0);
                }
                item.dot >= count.min || rules.is_nullable(rules.symbol(*part))
            }
            Node::Members(members) => {
                let progress = self.progress.get(item.dot);
                work::spend(members.scan_cost(freedom))?;
                match progress.stage {
                    Stage::Value(entry) => wait(members.entries[entry].value, 0),
                    Stage::Separator if members.has_room(progress, freedom) => wait(members.separator, 0),
                    Stage::Separator => {}
                    Stage::First | Stage::Key if freedom == Freedom::Prefix => wait(members.any_key, 0),
                    Stage::First | Stage::Key => {
                        let offered = members.offered(progress, freedom);
                        offered.into_iter().for_each(|entry| wait(members.entries[entry].key, entry));
                    }
                }
                members.may_end(progress)
            }
            _ => true,
        })
    }

    /// The item after its symbol, which it waited for in a row with this `freedom`.
    pub fn advance(&mut self, rules: &Rules, waiting: Waiting, freedom: Freedom, read: Read) -> Option<Item> {
        let item = waiting.item;
        let dot = match &rules.nodes[item.node as usize] {
            Node::Choice(_) => waiting.option + 1,
            // Past its least count, an endless repetition is the same after every item.
            Node::Repeat(_, count) if count.max.is_none() => count.min.min(item.dot + 1),
            Node::Members(members) => {
                let entry = if freedom == Freedom::Prefix { read.option } else { waiting.option };
                self.advance_members(members, item.dot, entry as usize, freedom, read.key)?
            }
            _ => item.dot + 1,
        };
        Some(Item { dot, ..item })
    }

    pub fn intern(&mut self, progress: Progress) -> u32 {
        let bytes = progress.heap_bytes();
        self.progress.intern(progress, bytes)
    }

    fn advance_members(
        &mut self,
        members: &Members,
        dot: u32,
        entry: usize,
        freedom: Freedom,
        key: Option<u64>,
    ) -> Option<u32> {
        let mut progress = Progress::clone(self.progress.get(dot));
        match progress.stage {
            Stage::Value(_) => progress.stage = Stage::Separator,
            Stage::Separator => progress.stage = Stage::Key,
            Stage::First | Stage::Key => progress = members.after_key(progress, entry, freedom, key)?,
        }
        Some(self.intern(progress))
    }
}
