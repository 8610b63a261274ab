//! Notes: what people said and what the service decided. No agent is ever sent one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Timestamp, is_default, typed};

/// Something for the trail alone, such as what a customer said or what a model decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Note {
    /// What sort of note it is, in a word of the caller's choosing.
    pub kind: String,
    /// What it says.
    pub text: String,
    /// What it says to programs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub data: Value,
}

impl Note {
    /// The most bytes in a note's kind.
    pub const LONGEST_KIND: usize = 64;
    /// The most bytes in a note's text, and the most in the JSON of its data.
    pub const LONGEST_CONTENT: usize = 256 << 10;

    /// A note of this kind, such as `customer` or `decision`.
    pub fn new(kind: impl AsRef<str>, text: impl Into<String>) -> Self {
        Self { kind: typed::composed(kind.as_ref()), text: text.into(), data: Value::Null }
    }

    /// Adds any JSON. The text may then be empty.
    pub fn data(self, data: impl Into<Value>) -> Self {
        Self { data: data.into(), ..self }
    }
}

/// A note, with who added it and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct NoteView {
    /// Its number in the conversation, from 1.
    pub note: usize,
    /// What sort of note it is.
    pub kind: String,
    /// What it says.
    pub text: String,
    /// What it says to programs, or null.
    pub data: Value,
    /// Who added it.
    pub by: String,
    /// Why, if they said.
    pub reason: Option<String>,
    /// When.
    pub time: Timestamp,
}
