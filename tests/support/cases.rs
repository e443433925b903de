//! The length of property tests.

/// How many cases a property is tried on. `INCIPIT_FUZZ=N` multiplies them by N.
pub fn cases(usual: u64) -> u64 {
    usual * std::env::var("INCIPIT_FUZZ").map_or(1, |factor| factor.parse().unwrap())
}
