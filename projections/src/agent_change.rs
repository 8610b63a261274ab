//! The record that a running ledger's agents changed.

use serde::{Deserialize, Serialize};

use crate::{AgentName, Timestamp, spelled};

/// An agent that was added, replaced or removed while the ledger ran. It holds no credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AgentChange {
    /// The agent's name.
    pub agent: AgentName,
    /// What became of it.
    pub change: AgentChangeKind,
    /// Its URL from then on, or the last that it had if it was removed. The query is left out.
    pub url: String,
    /// Where calls go, if that was set apart from its URL. The query is left out.
    pub endpoint: Option<String>,
    /// Who changed it.
    pub by: String,
    /// Why, if they said.
    pub reason: Option<String>,
    /// When.
    pub time: Timestamp,
}

/// What became of an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentChangeKind {
    /// No agent had its name.
    Added,
    /// Its address, its credentials or another setting changed.
    Replaced,
    /// It is called no more.
    Removed,
}
spelled!(AgentChangeKind { Added => "added", Replaced => "replaced", Removed => "removed" });
