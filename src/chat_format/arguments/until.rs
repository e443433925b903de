//! Reads text up to a marker.

/// Holds back the bytes that may be the start of the marker.
#[derive(Clone)]
pub struct Until {
    marker: &'static str,
    held: Vec<u8>,
}

impl Until {
    pub fn new(marker: &'static str) -> Self {
        Self { marker, held: Vec::new() }
    }

    /// Takes a byte, and returns those that are now known to come before the marker.
    pub fn push(&mut self, byte: u8) -> Vec<u8> {
        self.held.push(byte);
        let may_start = |at: &usize| self.marker.as_bytes().starts_with(&self.held[*at..]);
        let clear = (0..self.held.len()).find(may_start).unwrap_or(self.held.len());
        self.held.drain(..clear).collect()
    }

    pub fn is_reached(&self) -> bool {
        self.held.len() == self.marker.len()
    }
}
