//! What goes to an agent beside a message's parts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Part, is_default};

/// HTTP headers, by their names in lower case. They are on record, so none is a secret.
pub type Headers = BTreeMap<String, String>;

/// What goes to an agent beside a message's parts. It is recorded and guarded as they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Extras {
    /// The message's `metadata`.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata: Map<String, Value>,
    /// The `metadata` of the request that carries it.
    #[serde(skip_serializing_if = "is_default")]
    pub request_metadata: Map<String, Value>,
    /// The headers on the turn's calls.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: Headers,
    /// The URIs of the extensions that the message uses.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Vec<String>,
    /// The media types that the answer may have.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted_output_modes: Vec<String>,
}

impl Extras {
    /// These, with `more` added. Where both have a key, `more` wins.
    #[must_use]
    pub fn with(mut self, more: &Self) -> Self {
        self.metadata.extend(more.metadata.clone());
        self.request_metadata.extend(more.request_metadata.clone());
        self.headers.extend(more.headers.clone());
        self.extensions.retain(|uri| !more.extensions.contains(uri));
        self.extensions.extend_from_slice(&more.extensions);
        if !more.accepted_output_modes.is_empty() {
            self.accepted_output_modes.clone_from(&more.accepted_output_modes);
        }
        self
    }

    /// All that they say as one part, to be searched for facts. None if they say nothing.
    pub fn as_part(&self) -> Option<Part> {
        let Self { metadata, request_metadata, headers, extensions, accepted_output_modes } = self;
        (!is_default(self))
            .then(|| Part::data(json!([metadata, request_metadata, headers, extensions, accepted_output_modes])))
    }
}
