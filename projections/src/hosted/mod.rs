//! The other side of a conversation: a context in which a caller deals with an agent that this ledger hosts.
//!
//! A hosted context is stored as a [conversation](crate::ConversationState) whose id starts with [`PREFIX`], so it is
//! chained, sealed, exported, erased and replayed like any other.

#[allow(missing_docs, reason = "only the rules read these")]
mod command;
mod event;
mod fold;

pub use command::{Arrival, Conclusion, HostCommand, Terms, WorkerReport};
pub use event::HostEvent;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{AgentName, Artifact, ContextId, MessageId, Part, QuestionId, TaskId, TaskState, Timestamp, is_default};

/// Starts the id of every hosted context, and of no other conversation.
pub const PREFIX: &str = "hosted:";

/// One caller's tasks with one hosted agent. [`HostedView`](crate::view::HostedView) describes the fields that it shows.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "internal to a2a-ledger")]
pub struct HostedContext {
    pub agent: AgentName,
    pub caller: Option<String>,
    pub context_id: ContextId,
    pub tasks: Vec<HostedTask>,
    pub state: Value,
    pub state_version: u64,
    pub bytes: u64,
    /// The size of all that its worker has reported.
    pub output_bytes: u64,
}

/// What a report, or the event made of it, counts for against a limit: the length of its JSON.
pub fn size(output: &impl Serialize) -> usize {
    serde_json::to_vec(output).map_or(0, |json| json.len())
}

impl HostedContext {
    /// The task with this id.
    pub fn task(&self, id: &str) -> Option<&HostedTask> {
        self.tasks.iter().rfind(|task| task.id == id)
    }

    /// The task that a caller's message started or continued.
    pub fn task_with(&self, message: &MessageId) -> Option<&HostedTask> {
        self.tasks.iter().rfind(|task| task.received().any(|known| known.id == *message))
    }

    /// Whether a turn is running or waits to run again, or an ended task's conversation has yet to be ended.
    pub fn is_busy(&self) -> bool {
        self.tasks.iter().any(|task| task.is_working() || task.left_open().is_some())
    }
}

/// A task of a hosted agent. [`HostedTaskView`](crate::view::HostedTaskView) describes the fields that it shows.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "internal to a2a-ledger")]
pub struct HostedTask {
    pub id: TaskId,
    pub state: TaskState,
    pub status: Option<HostedMessage>,
    pub updated_at: Timestamp,
    pub history: Vec<HostedMessage>,
    pub artifacts: Vec<Artifact>,
    pub error: Option<String>,
    pub conversation: Option<String>,
    pub progress: TaskProgress,
}

/// What the rules and the streams need to know of a task, beyond what is shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskProgress {
    /// How many times a worker has been started on the task. Only the latest run may report.
    pub runs: u32,
    /// How many of them were for its latest message.
    pub tries: u32,
    /// The replica that has the latest run, if the ledger had replicas.
    pub replica: Option<u64>,
    /// Whether its turn was interrupted, and waits to run again.
    pub queued: bool,
    /// Whether its worker declared itself safe to run again.
    pub rerunnable: bool,
    /// Whether the caller has yet to be shown a task, so that a direct reply is still possible.
    pub tentative: bool,
    /// Whether it was answered with a direct reply.
    pub direct: bool,
    /// How many statuses it has had.
    pub statuses: u32,
    /// For each artifact, how many times it has been replaced.
    pub editions: Vec<u32>,
    /// Its artifacts as they were before the turn that is under way.
    pub earlier_artifacts: Vec<Artifact>,
    /// The other agent's question that it last put to its caller.
    pub relayed: Option<Relayed>,
    /// Whether the conversation that was held for it has been ended.
    pub closed: bool,
}

impl HostedTask {
    /// The caller's messages, oldest first.
    pub fn received(&self) -> impl DoubleEndedIterator<Item = &HostedMessage> {
        self.history.iter().filter(|message| message.role == Role::User)
    }

    /// Whether its latest message has no outcome yet.
    pub fn is_working(&self) -> bool {
        self.state == TaskState::Working
    }

    /// The conversation that was held for it, if the task has ended and that has yet to be.
    pub fn left_open(&self) -> Option<&str> {
        self.conversation.as_deref().filter(|_| self.state.is_ended() && !self.progress.closed)
    }

    /// The number of the run that is under way.
    pub fn run(&self) -> Option<u32> {
        (self.is_working() && !self.progress.queued).then_some(self.progress.runs)
    }
}

/// A message to or from a hosted agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct HostedMessage {
    /// Its sender's id for it.
    pub id: MessageId,
    /// Who sent it.
    pub role: Role,
    /// Its content.
    pub parts: Vec<Part>,
    /// The tasks that it refers to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub references: Vec<TaskId>,
    /// Its `metadata` and `extensions`, as received, and under `request_metadata` that of its request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra: Map<String, Value>,
    /// It answered a request for authorization, so its parts are a placeholder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: bool,
}

impl HostedMessage {
    /// A message with nothing but its parts.
    pub fn new(id: impl Into<MessageId>, role: Role, parts: Vec<Part>) -> Self {
        Self { id: id.into(), role, parts, references: Vec::new(), extra: Map::new(), secret: false }
    }

    /// Its text parts, one to a line.
    pub fn text(&self) -> String {
        Part::joined_text(&self.parts)
    }
}

/// Who sent a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The caller.
    User,
    /// The hosted agent.
    Agent,
}

/// A question that another agent asked in one of the worker's conversations.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relayed {
    /// The worker's conversation.
    pub conversation: String,
    /// The question's id in it.
    pub question: QuestionId,
}
