//! Errors inside a template, and what a caller is told of them.

use minijinja::ErrorKind;

use crate::{Code, Error, limits};

pub fn invalid(detail: impl Into<String>) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, detail.into())
}

pub fn failure(error: minijinja::Error) -> Error {
    let error = match error.kind() {
        ErrorKind::OutOfFuel => limits::TEMPLATE_FUEL.exceeded(),
        ErrorKind::WriteFailure => limits::TEMPLATE_OUTPUT.exceeded(),
        kind => {
            let cause = error.detail().map_or_else(|| kind.to_string(), String::from);
            let message = format!(
                "The chat template refused the messages, at its line {}: {}. Change them, or pass another `chatTemplate`.",
                error.line().unwrap_or(1),
                cause.trim_end_matches(['.', '!']),
            );
            Error::new(Code::TemplateError, message)
        }
    };
    error.at("messages")
}
