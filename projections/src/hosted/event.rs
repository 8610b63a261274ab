//! What happened in a hosted context. Tags and fields are the stored format: add variants, and never change one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Conclusion, HostedMessage};
use crate::{AgentName, Artifact, ContextId, Part, TaskId, Timestamp, is_default};

/// One thing that happened in a hosted context.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum HostEvent {
    /// A caller has a new context with a hosted agent.
    ContextOpened { agent: AgentName, caller: Option<String>, context: ContextId },
    /// The message starts or continues the task, and a run of the worker begins.
    MessageReceived {
        task: TaskId,
        message: HostedMessage,
        /// A digest of the agent, the caller and the message's id, by which a repeat is found.
        key: String,
        bytes: u64,
        /// The context now expires at this time.
        deadline: Timestamp,
        #[serde(default, skip_serializing_if = "is_default")]
        rerunnable: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        tentative: bool,
        /// The replica that has the run, if the ledger has replicas.
        #[serde(default, skip_serializing_if = "is_default")]
        replica: Option<u64>,
    },
    /// The run was cut short and the turn waits for another. What the run did to the artifacts is undone.
    RunInterrupted { task: TaskId },
    /// The worker was started again on an interrupted turn.
    RunRestarted {
        task: TaskId,
        #[serde(default, skip_serializing_if = "is_default")]
        replica: Option<u64>,
    },
    /// The worker said something while it worked.
    Progressed { task: TaskId, parts: Vec<Part> },
    /// An artifact was opened or replaced.
    ArtifactSet { task: TaskId, artifact: Artifact },
    /// Parts were appended to an artifact.
    ArtifactExtended { task: TaskId, artifact: String, parts: Vec<Part> },
    /// The context's state is now this.
    StateSet { task: TaskId, value: Value },
    /// The worker opened a conversation of its own for the task.
    ConversationOpened { task: TaskId, conversation: String },
    /// The task has ended, and so has the conversation that was held for it.
    ConversationClosed { task: TaskId },
    /// The task now waits for its caller, or has ended.
    Concluded { task: TaskId, conclusion: Conclusion },
}
