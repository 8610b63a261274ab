//! What an agent answers with.

use projections::{Artifact, ContextId, MessageId, Part, TaskId, TaskState, Timestamp, hosted::Role};
use serde_json::{Map, Value};

/// The reply to a message, or one event of a stream.
#[derive(Clone, Debug)]
pub enum WireEvent {
    Task(WireTask),
    Message(WireMessage),
    Status { task: TaskId, context: ContextId, status: WireStatus },
    Artifact { task: TaskId, context: ContextId, artifact: Artifact, append: bool },
}

/// A message in either direction.
#[derive(Clone, Debug, PartialEq)]
pub struct WireMessage {
    pub id: MessageId,
    pub role: Role,
    pub context: Option<ContextId>,
    pub task: Option<TaskId>,
    pub parts: Vec<Part>,
    pub references: Vec<TaskId>,
    pub metadata: Map<String, Value>,
    pub extensions: Vec<String>,
}

impl WireMessage {
    /// A message with nothing but its parts.
    pub fn new(id: impl Into<MessageId>, role: Role, parts: Vec<Part>) -> Self {
        let (references, metadata, extensions) = Default::default();
        Self { id: id.into(), role, context: None, task: None, parts, references, metadata, extensions }
    }
}

/// A task. Its history and its artifacts are None where they are not shown.
#[derive(Clone, Debug)]
pub struct WireTask {
    pub id: TaskId,
    pub context: Option<ContextId>,
    pub status: WireStatus,
    pub history: Option<Vec<WireMessage>>,
    pub artifacts: Option<Vec<Artifact>>,
    pub metadata: Map<String, Value>,
}

#[derive(Clone, Debug)]
pub struct WireStatus {
    pub state: TaskState,
    pub message: Option<WireMessage>,
    pub time: Option<Timestamp>,
}

/// One page of a listing. Its tasks stay JSON, since a search reads only a few fields of each.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskPage {
    pub tasks: Vec<Value>,
    pub next_token: Option<String>,
    /// How many tasks all the pages have, if the agent says.
    pub total: Option<u64>,
}
