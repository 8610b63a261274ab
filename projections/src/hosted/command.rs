//! What callers and workers ask of a hosted context.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{HostedMessage, Relayed};
use crate::{AgentName, Artifact, ContextId, Part, Seed, TaskId, TaskState, is_default, time};

/// A request from a caller, or a report from a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostCommand {
    Receive(Box<Arrival>),
    Cancel {
        caller: Option<String>,
        task: TaskId,
    },
    /// A worker offers to take up an interrupted turn.
    Rerun {
        task: TaskId,
        #[serde(default, skip_serializing_if = "is_default")]
        replica: Option<u64>,
    },
    /// The replica that had this run no longer has it.
    Interrupt {
        task: TaskId,
        run: u32,
    },
    /// The conversation that was held for an ended task has been ended too.
    Closed {
        task: TaskId,
    },
    Report {
        task: TaskId,
        run: u32,
        report: WorkerReport,
    },
}

/// A message, addressed as its caller addressed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub agent: AgentName,
    pub caller: Option<String>,
    pub context: Option<ContextId>,
    pub task: Option<TaskId>,
    pub message: HostedMessage,
    /// The size of the request.
    pub bytes: u64,
    /// Whether the caller is shown nothing until the worker acts, so that it can be given a direct reply.
    pub patient: bool,
    pub terms: Terms,
    /// The W3C trace id, if this opens the context.
    pub trace: Seed,
    /// The replica that will run the worker, if the ledger has replicas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replica: Option<u64>,
}

/// The host's settings that the rules consult.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// How long after its last message a context expires.
    #[serde(with = "time::millis")]
    pub context_ttl: Duration,
    pub context_bytes: u64,
    pub tasks_per_context: u32,
    pub messages_per_task: u32,
    /// Whether a turn that a crash cut short may run again.
    pub rerunnable: bool,
}

/// Something that a worker does during its turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerReport {
    Progress(Vec<Part>),
    Artifact(Artifact),
    Chunk {
        artifact: String,
        parts: Vec<Part>,
    },
    /// Sets the context's state, if it is still at the version that the worker read.
    State {
        read: u64,
        value: Value,
    },
    /// The context holds this person's data.
    Subject(String),
    /// The worker holds this conversation for the task.
    Conversation(String),
    Conclusion(Conclusion),
}

/// How a turn ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    /// The state that the task is left in.
    pub state: TaskState,
    /// What the agent says with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parts: Vec<Part>,
    /// Whether the parts are a direct reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub direct: bool,
    /// The other agent's question that it puts to the caller.
    #[serde(default, skip_serializing_if = "is_default")]
    pub relayed: Option<Relayed>,
    /// For the operator, and not for the caller.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

impl Conclusion {
    /// A state, and what is said with it.
    pub fn new(state: TaskState, parts: impl IntoIterator<Item = Part>) -> Self {
        Self { state, parts: parts.into_iter().collect(), direct: false, relayed: None, error: None }
    }
}
