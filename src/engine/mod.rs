//! Sequences, the step loop and the prefix cache.
