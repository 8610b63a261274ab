//! The unit of the log.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AgentName, Event, Input, Timestamp, is_default};

/// One step of a conversation: what came in, what was decided from it, and the bytes that went with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Record {
    /// Its place in the whole log, from 1, gapless and in commit order.
    pub position: u64,
    /// The conversation's internal id.
    pub stream: u64,
    /// Its place in the conversation, from 1.
    pub seq: u64,
    /// When it was decided. It never runs backwards in a conversation.
    pub time: Timestamp,
    /// The version of the rules that decided it.
    pub rules: u32,
    /// What came in, as stored. The first is the cause. The rest could be supplied at once, so they share its commit.
    #[cfg_attr(feature = "schema", schemars(with = "Vec<Value>"))]
    pub(crate) inputs: Vec<Input>,
    /// What happened, in order and as stored.
    #[cfg_attr(feature = "schema", schemars(with = "Vec<Value>"))]
    pub events: Vec<Event>,
    /// The bytes sent and received.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wire: Vec<Evidence>,
}

/// What a [`Record`] was decided from. `a2a-ledger` does not export this trait, so it may change in any release.
pub trait WithInputs {
    /// The first is the cause. The rest could be supplied at once, so they share its commit.
    fn inputs(&self) -> &[Input];
    /// For whoever puts a record together.
    fn inputs_mut(&mut self) -> &mut Vec<Input>;
}

impl WithInputs for Record {
    fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    fn inputs_mut(&mut self) -> &mut Vec<Input> {
        &mut self.inputs
    }
}

/// Bytes exchanged with an agent, with secrets replaced by placeholders.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Evidence {
    /// Which way they went.
    pub direction: Direction,
    /// For a request, the HTTP method and URL. For a response, the HTTP status and the call that it answers.
    pub head: String,
    /// The body. Bytes that are not UTF-8 are written as `\xNN`.
    pub body: String,
}

impl Evidence {
    /// Bytes that went this way.
    pub fn new(direction: Direction, head: String, body: String) -> Self {
        Self { direction, head, body }
    }
}

/// Which way bytes went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Direction {
    /// To the agent.
    Sent,
    /// From the agent.
    Received,
}

/// Something that happened to the ledger itself. None of it is personal data, so it outlives every erasure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum LedgerEvent {
    /// An agent's card, under the digest by which routes name it.
    CardSeen { agent: AgentName, digest: String, card: Value },
    /// A backup was opened for writing.
    Restored,
    /// From now on, every turn needs the verdict of the service's policy, or no longer does.
    PolicyRequired { required: bool, actor: String },
    /// A conversation was erased. This is the last record of its chain.
    Erased {
        /// The keyed hash of the caller's id, so that it stays refused after the indexes are rebuilt.
        name: String,
        actor: String,
        /// The agents that were or may have been told anything.
        told: Vec<AgentName>,
    },
}
