//! Estimates how many bytes of the log an agent's output takes, so that a turn can be held to its limit.

use serde_json::Value;

use crate::{Artifact, Part};

/// What a part, a status and an artifact take beside their content: their framing on the wire and in a record, and
/// for an artifact, its place in the task's list.
const PART: u64 = 256;
pub(super) const STATUS: u64 = 256;
const ARTIFACT: u64 = 2048;

pub(super) fn of_artifact(artifact: &Artifact) -> u64 {
    let names = artifact.id.len() + artifact.name.as_ref().map_or(0, String::len);
    ARTIFACT + names as u64 + artifact.extra.values().map(of_value).sum::<u64>() + of_parts(&artifact.parts)
}

pub(super) fn of_parts(parts: &[Part]) -> u64 {
    let content = |part: &Part| match part.fields() {
        Some(fields) => fields.values().map(of_value).sum(),
        None => part.as_text().map_or(0, str::len) as u64,
    };
    parts.iter().map(|part| PART + content(part)).sum()
}

fn of_value(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(|item| 1 + of_value(item)).sum(),
        Value::Object(fields) => fields.iter().map(|(key, inner)| key.len() as u64 + of_value(inner)).sum(),
        _ => 8,
    }
}
