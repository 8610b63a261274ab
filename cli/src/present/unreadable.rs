//! The conversations that a listing had to leave out.

use a2a_ledger::Unreadable;
use serde_json::json;

use crate::{
    error::Error,
    output::{Output, words},
};

/// Adds them to a command's result. If there are any the command fails, though it still shows the rest.
pub fn noted(output: Output, unreadable: &[Unreadable]) -> Output {
    let output = output.merged(Output::json(&json!({"unreadable": unreadable})));
    let Some(first) = unreadable.first() else { return output };
    let ids = words::list(unreadable.iter().map(|one| format!("#{}", one.stream)));
    let message = match unreadable.len() {
        1 => format!("Conversation {ids} cannot be read, and is left out: {}", first.error),
        _ => format!("Conversations {ids} cannot be read, and are left out. In the first, {}", first.error),
    };
    let error = Error::failed(first.error.reason(), message).hint(first.error.hint());
    output.failing(error)
}
