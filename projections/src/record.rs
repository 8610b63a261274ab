//! The unit of the log.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AgentChange, AgentName, ContextId, Delivery, Event, Input, TaskId, Timestamp, is_default};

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

impl Record {
    /// Who gave the command that caused it. None if an agent, a timer or a restart did.
    pub fn actor(&self) -> Option<&str> {
        self.author().map(|(actor, _)| actor)
    }

    /// Why that command was given, if its actor said.
    pub fn reason(&self) -> Option<&str> {
        self.author()?.1
    }

    fn author(&self) -> Option<(&str, Option<&str>)> {
        if let [Event::Erased { by, reason }] = &self.events[..] {
            return Some((by, reason.as_deref()));
        }
        self.inputs.iter().find_map(|input| match input {
            Input::Command(issued) => Some((issued.actor.as_str(), issued.reason.as_deref())),
            _ => None,
        })
    }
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
    /// These agents changed at once, while the ledger ran.
    AgentsChanged { changes: Vec<AgentChange> },
    /// A backup was opened for writing.
    Restored,
    /// From now on, every turn needs the verdict of the service's policy, or no longer does.
    PolicyRequired { required: bool, actor: String },
    /// The minimum retention is now this. It covers every conversation opened before, whatever is set later.
    RetentionSet {
        #[serde(with = "crate::time::millis")]
        at_least: std::time::Duration,
    },
    /// A conversation was erased. This is the last record of its chain.
    Erased(Epitaph),
}

/// All that is kept of an erased conversation. Its receipt is read again from this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Epitaph {
    /// The keyed hash of the caller's id, so that it stays refused after the indexes are rebuilt.
    pub name: String,
    /// Who erased it, or asked for that.
    pub actor: String,
    /// The agents that were or may have been told anything.
    pub told: Vec<AgentName>,
    /// Why it was erased.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    /// When the erasure was asked for, if it had to wait.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asked_at: Option<Timestamp>,
    /// The keyed hashes of its subjects, by which the receipt is found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subjects: Vec<String>,
    /// The keyed hashes of its labels, so that its own confined callers learn of the erasure, and no others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Vec<String>,
    /// Where each agent can find its own copy. Format 1 has only the names in `told`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recipients: Vec<Recipient>,
}

/// An agent that has had a conversation's data, with the ids by which it can find its own copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Recipient {
    /// The name that it is configured under.
    pub agent: AgentName,
    /// Confirmed if any message is known to have reached it.
    pub delivery: Delivery,
    /// Where they went.
    pub endpoints: BTreeSet<String>,
    /// The contexts that they were in.
    pub contexts: BTreeSet<ContextId>,
    /// The tasks that they started or continued.
    pub tasks: BTreeSet<TaskId>,
}

impl Recipient {
    /// An agent with none of its ids.
    pub fn named(agent: AgentName, delivery: Delivery) -> Self {
        Self { agent, delivery, endpoints: BTreeSet::new(), contexts: BTreeSet::new(), tasks: BTreeSet::new() }
    }
}
