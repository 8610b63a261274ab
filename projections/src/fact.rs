//! Facts, who may know them, and the record that a turn carried one.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AgentName, ArtifactRef, FactName, Timestamp, is_default};

/// The agents that may know a fact.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Release {
    /// These get it in their summary.
    #[serde(default, skip_serializing_if = "is_default")]
    pub share: BTreeSet<AgentName>,
    /// These get it only when they ask.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_request: BTreeSet<AgentName>,
}

impl Release {
    /// Whether `agent` is on either list.
    pub fn allows(&self, agent: &str) -> bool {
        self.share.contains(agent) || self.on_request.contains(agent)
    }
}

/// For people: "shared with flights; on request to hotels".
impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |agents: &BTreeSet<AgentName>| Vec::from_iter(agents.iter().map(AgentName::as_str)).join(", ");
        match (self.share.is_empty(), self.on_request.is_empty()) {
            (true, true) => write!(f, "released to no one"),
            (false, true) => write!(f, "shared with {}", names(&self.share)),
            (true, false) => write!(f, "on request to {}", names(&self.on_request)),
            (false, false) => {
                write!(f, "shared with {}; on request to {}", names(&self.share), names(&self.on_request))
            }
        }
    }
}

/// Where a fact's value came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The caller stated it.
    #[default]
    Caller,
    /// The caller took it from this artifact.
    Artifact(ArtifactRef),
}

/// A named JSON value, with every version that it has had.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredFact {
    /// Oldest first. A version's number is its place here, counted from 1.
    pub versions: Vec<FactVersion>,
    /// Who may know it now.
    pub release: Release,
    /// Once set it stays set, and covers every version.
    pub sensitive: bool,
}

impl StoredFact {
    /// The number of the newest version.
    pub fn version(&self) -> u32 {
        u32::try_from(self.versions.len()).unwrap_or(u32::MAX)
    }

    /// Who has recorded the newest value and why, oldest first.
    pub fn statements(&self) -> &[Statement] {
        self.versions.last().map_or(&[], |newest| &newest.statements)
    }

    /// The newest value.
    pub fn value(&self) -> &Value {
        self.versions.last().map_or(&Value::Null, |newest| &newest.value)
    }
}

/// One value that a fact has had.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "internal to a2a-ledger")]
pub struct FactVersion {
    pub value: Value,
    pub source: Source,
    pub recorded_at: Timestamp,
    pub statements: Vec<Statement>,
}

/// Someone's word for the value of a fact.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Statement {
    /// Who recorded the value.
    pub by: String,
    /// Why, if they said.
    pub reason: Option<String>,
    /// When.
    pub time: Timestamp,
}

/// Something that the engine put into a message on purpose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Disclosure {
    /// One version of a fact.
    Fact { name: FactName, version: u32 },
    /// An artifact, whole or by reference.
    Artifact(ArtifactRef),
}
