//! The CPU backend and its kernels, against plain references.

#[allow(dead_code)]
#[path = "../support/reference.rs"]
mod reference;
