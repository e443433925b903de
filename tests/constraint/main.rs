//! What constraints accept, token by token and without a model.

mod call_support;
mod calls;
#[path = "../support/cases.rs"]
mod cases;
mod fuzz;
mod gbnf;
mod json;
mod lark;
mod limits;
mod matcher;
mod notations;
mod plain_grammar;
mod prefix;
mod regex;
mod support;
mod tags;
