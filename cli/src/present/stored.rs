//! Inputs and events as they are stored, a line each. They come as JSON, so that they can be masked first.

use serde_json::Value;

use crate::output::{Line, accent, dim};

/// An event's name, then its fields.
pub fn event(event: &Value) -> Line {
    let (name, fields) = variant(event);
    let fields = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.fold(accent(name), |line, (key, value)| line + dim(format!(" {key}=")) + value)
}

/// An input in a word or a few: "heard", "send by alice".
pub fn cause(input: &Value) -> String {
    match variant(input) {
        ("command", order) => format!("{} by {}", variant(&order["command"]).0, order["actor"].as_str().unwrap_or("?")),
        (name, _) => name.to_owned(),
    }
}

/// The tag and the fields of a stored enum.
fn variant(value: &Value) -> (&str, &Value) {
    match value.as_object().and_then(|tagged| tagged.iter().next()) {
        Some((name, fields)) => (name, fields),
        None => (value.as_str().unwrap_or_default(), &Value::Null),
    }
}
