//! The counts of a repetition.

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
