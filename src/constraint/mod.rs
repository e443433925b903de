//! Says which tokens keep an answer in its required shape.
//!
//! Each kind of constraint becomes a grammar, which a parser follows byte by byte. A [`Compiler`] puts together those
//! that a request calls for and moves them past the prefix. The result is a [`Matcher`].

mod budget;
mod calls;
mod compiler;
mod cursor;
pub(crate) mod exact_json;
mod gbnf;
mod grammar;
mod grammar_cache;
mod json;
mod lark;
pub mod limits;
mod matcher;
mod mismatch;
mod omission;
mod parser;
mod regex;
mod tags;

pub use budget::{Budget, TurnBudget};
pub use compiler::Compiler;
pub use json::normalize as normalize_schema;
pub use matcher::Matcher;

/// The keyword by which a custom tool's schema gives a Lark grammar for the text of a string.
pub const LARK_KEYWORD: &str = "$incipit:lark";

use crate::{Code, Error};

/// A constraint that is malformed, unsatisfiable or unsupported.
fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidConstraint, message)
}

/// A grammar that llguidance would not take.
fn refused(cause: impl std::fmt::Display) -> Error {
    invalid(format!("The grammar cannot be compiled: {cause}"))
}

/// A place where the text can neither end nor go on.
fn dead_end() -> Error {
    invalid("The constraint leads to a place where no token of this model can follow. Loosen it.")
}
