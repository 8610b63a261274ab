//! What callers ask of a conversation.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AgentName, ArtifactRef, Budget, Disclosure, Extras, FactName, ItemId, Note, Part, QuestionId, Release, Seed,
    Source, Status, TaskId, TaskReport, TurnNumber, gateway::GatewayRequest, hosted::HostCommand, is_default, time,
};

/// A command, with who gave it and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssuedCommand {
    pub actor: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    /// Makes the command safe to repeat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
    /// The inbox items that it is based on. It is refused unless they all still wait, unchanged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Vec<ItemId>,
    pub command: StoredCommand,
}

impl IssuedCommand {
    /// With no reason, key or condition.
    pub fn new(actor: impl Into<String>, command: StoredCommand) -> Self {
        Self { actor: actor.into(), reason: None, key: None, seen: Vec::new(), command }
    }
}

/// Something that a caller asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredCommand {
    Open {
        id: String,
        #[serde(default, skip_serializing_if = "is_default")]
        subjects: BTreeSet<String>,
        budget: Budget,
        #[serde(with = "time::millis")]
        lifetime: Duration,
        seed: Seed,
        /// The W3C trace id, which agents see. It is apart from the seed, which they must not.
        trace: Seed,
        #[serde(default, skip_serializing_if = "is_default")]
        bounds: Bounds,
    },
    Record(NewFact),
    Note(Note),
    Send(NewMessage),
    Resolve {
        turn: TurnNumber,
        resolution: Resolution,
    },
    Approve {
        turn: TurnNumber,
        /// The id of the draft that is approved.
        draft: Option<String>,
    },
    Deny {
        turn: TurnNumber,
    },
    Extend {
        turns: u32,
        #[serde(with = "time::millis")]
        time: Duration,
    },
    Cancel {
        agent: AgentName,
        task: TaskId,
    },
    End(Status),
    /// Places or lifts a legal hold.
    Hold(bool),
    /// Raises the minimum retention to this.
    Retain(#[serde(with = "time::millis")] Duration),
    /// Asks that it be erased as soon as it may be, or withdraws that.
    AwaitErasure(bool),
    /// Puts on record that the actor is shown the sensitive values.
    Reveal,
    /// Puts on record that the gateway gives this question to a sequential caller.
    ShowQuestion(QuestionId),
    /// As `Reveal`, for the values of this fact alone.
    RevealFact(FactName),
    /// For a hosted context.
    Host(HostCommand),
}

impl StoredCommand {
    pub fn agent(&self) -> Option<&AgentName> {
        match self {
            Self::Send(NewMessage {
                target: SendTarget::Thread(agent) | SendTarget::NewTask(agent) | SendTarget::Task(agent, _),
                ..
            })
            | Self::Cancel { agent, .. } => Some(agent),
            _ => None,
        }
    }
}

/// Whose a conversation is, whom it may talk to, and how long it may be idle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bounds {
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The keys of those labels that the caller is confined to. A conversation that exists must have them already.
    #[serde(skip_serializing_if = "is_default")]
    pub confining: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub agents: Option<BTreeSet<AgentName>>,
    /// It counts only for a conversation that is new.
    #[serde(with = "time::optional_millis", skip_serializing_if = "is_default")]
    pub idle_limit: Option<Duration>,
}

/// A value for a fact.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewFact {
    pub name: FactName,
    pub value: Value,
    /// None keeps the release that the fact already has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<Release>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sensitive: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Source,
    /// Whether the state keeps who states it and why. Commands from format 1 lack this, and so replay as they ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributed: bool,
}

/// A message as the caller gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewMessage {
    pub target: SendTarget,
    pub parts: Vec<Part>,
    /// Artifacts to pass on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifacts: Vec<ArtifactRef>,
    /// Set when `parts` is a placeholder for a secret: the facts that the secret spelled out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub concealed: Option<Vec<Disclosure>>,
    /// Set with `concealed`: what an echo of the secret is recognised by.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprints: Option<Vec<String>>,
    /// The sensitive facts of its subjects' other conversations that it would give away. It is then stored empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withheld: Vec<FactName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub extras: Extras,
    /// A yes or a no to a request to run a tool, in place of parts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confirm: Option<bool>,
    /// Whether the caller is about to leave, so that no stream should be opened for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detached: bool,
    /// Why a person must approve it before it leaves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_approval: Option<String>,
    /// Set if it came from an A2A client.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gateway: Option<Box<GatewayRequest>>,
}

impl NewMessage {
    pub fn new(target: SendTarget, parts: Vec<Part>) -> Self {
        Self {
            target,
            parts,
            artifacts: Vec::new(),
            concealed: None,
            fingerprints: None,
            withheld: Vec::new(),
            extras: Extras::default(),
            confirm: None,
            detached: false,
            needs_approval: None,
            gateway: None,
        }
    }
}

/// Where the caller wants a message to go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SendTarget {
    /// Wherever the state of this agent's thread says.
    Thread(AgentName),
    /// To an independent task.
    NewTask(AgentName),
    /// To answer, refine or queue behind this task.
    Task(AgentName, TaskId),
    /// To the task that asked this.
    Question(QuestionId),
}

/// A person's decision on an escalated turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Resend,
    Drop,
    /// The message did arrive, and this is its task as the agent shows it now.
    Adopt(Box<TaskReport>),
}
