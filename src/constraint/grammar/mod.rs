//! The form that every constraint but Lark is put in: a context-free grammar whose leaves are regular expressions.

mod emit;
mod lexemes;
mod oracle;
mod overruns;
mod prune;
mod recursion;
mod regexes;

use std::collections::{BTreeSet, HashMap};

pub use emit::Rules;
pub use regexes::{PREFIX_ONLY, Regex, Regexes, any_character, characters};

/// A node of a [`Grammar`].
pub type NodeId = usize;

/// How many times something occurs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub min: u32,
    pub max: Option<u32>,
}

impl Count {
    pub const ANY: Self = Self { min: 0, max: None };
    pub const SOME: Self = Self { min: 1, max: None };
    pub const OPTIONAL: Self = Self::between(0, 1);

    pub const fn between(min: u32, max: u32) -> Self {
        Self { min, max: Some(max) }
    }

    pub fn is_impossible(self) -> bool {
        self.max.is_some_and(|max| max < self.min)
    }

    /// The counts that both allow.
    pub fn and(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.into_iter().chain(other.max).min() }
    }

    /// What is left after `done` occurrences.
    pub fn after(self, done: u32) -> Self {
        Self { min: self.min.saturating_sub(done), max: self.max.map(|max| max.saturating_sub(done)) }
    }
}

#[derive(Clone, Debug)]
enum Node {
    Lexeme(Regex),
    Sequence(Vec<NodeId>),
    Choice(Vec<NodeId>),
    Repeat(NodeId, Count),
}

impl Node {
    fn regex(&self) -> Option<Regex> {
        if let Self::Lexeme(regex) = self { Some(*regex) } else { None }
    }

    fn children(&self) -> &[NodeId] {
        match self {
            Self::Lexeme(_) => &[],
            Self::Sequence(children) | Self::Choice(children) => children,
            Self::Repeat(item, _) => std::slice::from_ref(item),
        }
    }
}

/// A grammar under construction. Nodes may be shared, and may form cycles.
#[derive(Default)]
pub struct Grammar {
    pub regexes: Regexes,
    nodes: Vec<Node>,
    lexemes: HashMap<Regex, NodeId>,
    /// Where the caller wrote a node, for errors.
    places: HashMap<NodeId, String>,
    /// Nodes that are a mistake if nothing matches them, even where the grammar has other ways.
    required: Vec<NodeId>,
}

impl Grammar {
    /// A leaf that [`Self::choose_lexemes`] may join to its neighbours.
    pub fn text(&mut self, regex: Regex) -> NodeId {
        self.add(Node::Lexeme(regex))
    }

    /// A leaf that is meant as one lexeme. llguidance's lexer takes the longest match and never backs up.
    pub fn lexeme(&mut self, regex: Regex) -> NodeId {
        if let Some(&node) = self.lexemes.get(&regex) {
            return node;
        }
        let node = self.text(regex);
        self.lexemes.insert(regex, node);
        node
    }

    pub fn literal(&mut self, text: &str) -> NodeId {
        let regex = self.regexes.literal(text);
        self.lexeme(regex)
    }

    pub fn sequence(&mut self, parts: impl Into<Vec<NodeId>>) -> NodeId {
        self.add(Node::Sequence(parts.into()))
    }

    pub fn choice(&mut self, options: impl Into<Vec<NodeId>>) -> NodeId {
        self.add(Node::Choice(options.into()))
    }

    pub fn repeat(&mut self, item: NodeId, count: Count) -> NodeId {
        if count.is_impossible() { self.choice([]) } else { self.add(Node::Repeat(item, count)) }
    }

    /// A node that can be referred to before it is defined.
    pub fn declare(&mut self, place: String) -> NodeId {
        let node = self.choice([]);
        self.places.insert(node, place);
        node
    }

    pub fn define(&mut self, declared: NodeId, options: impl Into<Vec<NodeId>>) {
        self.nodes[declared] = Node::Choice(options.into());
    }

    /// Makes it an error if nothing matches this node.
    pub fn require(&mut self, node: NodeId) {
        self.required.push(node);
    }

    /// The number of nodes.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// The nodes that get as many children as each `needs`, and each after those children.
    fn bottom_up(&self, mut needs: Vec<usize>) -> Vec<NodeId> {
        let mut parents = vec![Vec::new(); self.size()];
        for (id, node) in self.nodes.iter().enumerate() {
            node.children().iter().for_each(|&child| parents[child].push(id));
        }
        let mut ready: Vec<_> = (0..self.size()).filter(|&node| needs[node] == 0).collect();
        let mut order = Vec::new();
        while let Some(node) = ready.pop() {
            order.push(node);
            for &parent in &parents[node] {
                ready.extend((needs[parent] == 1).then_some(parent));
                needs[parent] = needs[parent].saturating_sub(1);
            }
        }
        order
    }

    /// The nodes that can be reached from `root` through those that are `open`.
    fn reachable(&self, root: NodeId, open: impl Fn(NodeId) -> bool) -> BTreeSet<NodeId> {
        let (mut pending, mut reached) = (vec![root], BTreeSet::new());
        while let Some(node) = pending.pop() {
            if reached.insert(node) && open(node) {
                pending.extend(self.nodes[node].children());
            }
        }
        reached
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}
