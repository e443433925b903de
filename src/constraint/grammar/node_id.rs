//! How the nodes of a grammar refer to one another.

/// A node, by its place in the list of them.
pub type NodeId = usize;
