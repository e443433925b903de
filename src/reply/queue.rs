//! Bytes on their way through a reply.

/// Bytes in order, of which the first may be the prefix's. Those are parsed with the rest, but no token wrote them.
#[derive(Clone, Default)]
pub(super) struct Queue {
    pub bytes: Vec<u8>,
    from_prefix: usize,
}

impl Queue {
    pub fn of_prefix(bytes: &[u8]) -> Self {
        Self { bytes: bytes.into(), from_prefix: bytes.len() }
    }

    pub fn new_bytes(&self) -> &[u8] {
        &self.bytes[self.from_prefix..]
    }

    /// Takes the first bytes, or all if there are fewer.
    pub fn take(&mut self, length: usize) -> Self {
        let from_prefix = length.min(self.from_prefix);
        self.from_prefix -= from_prefix;
        Self { bytes: self.bytes.drain(..length.min(self.bytes.len())).collect(), from_prefix }
    }

    pub fn append(&mut self, more: Self) {
        self.from_prefix += more.from_prefix;
        self.bytes.extend(more.bytes);
    }
}
