//! What constraints accept, token by token and without a model.

mod calls;
mod fuzz;
mod gbnf;
mod json;
mod lark;
mod limits;
mod matcher;
mod plain_grammar;
mod prefix;
mod regex;
mod support;
mod tags;
