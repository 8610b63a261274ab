//! The marks that tell an answer from the reasoning and the tool calls around it. A2A defines none of them.

use serde_json::{Value, json};

use crate::{Artifact, Part};

/// Whether this `metadata` marks what it is on as a model's reasoning.
///
/// Frameworks prefix their keys with their own name, as in `adk_thought` and `agno_content_category`.
pub fn is_marked_as_reasoning(metadata: &Value) -> bool {
    metadata.as_object().into_iter().flatten().any(|(key, value)| {
        let is_set = *value == true || value.as_str().is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        let is_kind = ["type", "kind", "category"].iter().any(|word| word.eq_ignore_ascii_case(last_word(key)));
        let named = if is_set { Some(key.as_str()) } else { value.as_str().filter(|_| is_kind) };
        named.is_some_and(|name| is_word_for_reasoning(last_word(name)))
    })
}

impl Part {
    /// Whether it is meant for the caller: it is not blank, not the agent's reasoning, and not the trace of a tool's use.
    pub fn is_content(&self) -> bool {
        !self.as_text().is_some_and(|text| text.trim().is_empty()) && !is_reasoning(self) && tool_use(self).is_none()
    }
}

/// Whether a part is data or a file for the caller.
pub fn is_attachment(part: &Part) -> bool {
    part.as_text().is_none() && part.is_content()
}

pub(super) fn is_reasoning(part: &Part) -> bool {
    metadata(part).is_some_and(is_marked_as_reasoning)
}

pub(super) fn is_reasoning_artifact(artifact: &Artifact) -> bool {
    artifact.name.as_deref().is_some_and(is_word_for_reasoning)
        || artifact.extra.get("metadata").is_some_and(is_marked_as_reasoning)
}

/// The data of a call to a tool.
pub(super) fn tool_call(part: &Part) -> Option<&Value> {
    (tool_use(part) == Some("function_call")).then(|| part.as_data())?
}

fn tool_use(part: &Part) -> Option<&str> {
    const USES: [&str; 6] =
        ["function_call", "function_response", "executable_code", "code_execution_result", "tool_call", "tool_result"];
    let kinds = metadata(part)?.as_object()?.iter().filter(|(key, _)| last_word(key) == "type");
    kinds.filter_map(|(_, kind)| kind.as_str()).find(|kind| USES.contains(kind))
}

pub(super) fn metadata(part: &Part) -> Option<&Value> {
    part.field("metadata")
}

fn last_word(key: &str) -> &str {
    let word = key.rsplit(['_', '-', '.', '/', ':']).next().unwrap_or(key);
    let is_camel_case = word.starts_with(char::is_lowercase);
    &word[word.rfind(char::is_uppercase).filter(|_| is_camel_case).unwrap_or(0)..]
}

fn is_word_for_reasoning(word: &str) -> bool {
    ["thought", "thoughts", "thinking", "reasoning"].iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// The note that stands in for the parts of an artifact which is too large to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Omission {
    /// The limit that the artifact passed, in bytes.
    pub limit: u64,
}

impl Omission {
    /// The note in this artifact, if that is all that it holds.
    pub fn of(artifact: &Artifact) -> Option<Self> {
        let [part] = &artifact.parts[..] else { return None };
        // Large data is no such note, and looking would fetch it.
        (part.size() < 256).then_some(())?;
        let omission = Self { limit: part.as_data()?.get("limit")?.as_u64()? };
        (omission.part() == *part).then_some(omission)
    }

    /// The note as a part.
    pub fn part(self) -> Part {
        Part::data(json!({ "omitted": format!("this artifact {self}"), "limit": self.limit }))
    }
}

impl std::fmt::Display for Omission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "is over the limit of {} set by `limits.artifact`", self.limit)
    }
}
