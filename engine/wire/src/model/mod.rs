//! What A2A clients and agents say to each other, whatever the version and the binding.

mod error;

use std::borrow::Cow;

pub use error::{ErrorCode, WireError};
use projections::{
    Artifact, Binding, ContextId, MessageId, Part, Protocol, TaskId, TaskState, Timestamp, hosted::Role,
};
use serde_json::{Map, Value};

/// A method of A2A.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
    /// Any of the four methods on a task's push configurations.
    PushConfig,
    ExtendedCard,
}

impl Operation {
    pub fn streams(self) -> bool {
        matches!(self, Self::Stream | Self::Subscribe)
    }
}

/// A method with its parameters. Each `history` is how many of a task's last messages the reply is to show.
#[derive(Clone, Debug, PartialEq)]
pub enum AgentCall<'a> {
    Send(SendParams<'a>),
    /// A2A has no `context` here. It is written only for Agno, which finds a task within its context.
    Get {
        task: TaskId,
        context: Option<ContextId>,
        history: Option<usize>,
    },
    List(TaskQuery),
    Cancel(TaskId),
    Subscribe(TaskId),
}

/// A message, and how its sender wants to be answered.
#[derive(Clone, Debug, PartialEq)]
pub struct SendParams<'a> {
    pub message: WireMessage,
    pub mode: ReplyMode,
    pub history: Option<usize>,
    pub output_modes: Cow<'a, [String]>,
    /// The request's own `metadata`, as against its message's.
    pub metadata: Map<String, Value>,
    pub push: Option<&'a Push>,
}

/// When the sender of a message is answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyMode {
    /// Once the task asks or ends.
    Blocking,
    /// As soon as there is a task.
    Immediate,
    /// With each event, as it happens.
    Streaming,
}

/// Where the agent is to send notifications about a message's task, and the token to send with them.
#[derive(Debug, PartialEq)]
pub struct Push {
    pub url: String,
    pub token: String,
}

/// Which tasks to list, and how much to show of each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskQuery {
    pub context: Option<ContextId>,
    pub state: Option<TaskState>,
    pub since: Option<Timestamp>,
    pub page_size: usize,
    pub page_token: Option<String>,
    pub history: Option<usize>,
    pub artifacts: bool,
}

/// The reply to a message, or one event of a stream.
#[derive(Clone, Debug)]
pub enum WireEvent {
    Task(WireTask),
    Message(WireMessage),
    Status { task: TaskId, context: ContextId, status: WireStatus, metadata: Map<String, Value> },
    Artifact { task: TaskId, context: ContextId, chunk: WireChunk },
}

/// Parts that replace an artifact, or are appended to it.
#[derive(Clone, Debug)]
pub struct WireChunk {
    pub artifact: Artifact,
    pub append: bool,
    /// Whether the artifact is whole with this chunk.
    pub last: bool,
    pub metadata: Map<String, Value>,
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

/// What an agent says about itself. A text that a card leaves out is empty.
#[derive(Debug, PartialEq)]
pub struct AgentCard<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub version: &'a str,
    /// In the agent's order of preference.
    pub interfaces: Vec<Interface<'a>>,
    pub streaming: bool,
    pub push: bool,
    pub skills: Vec<Skill<'a>>,
}

/// One way to call an agent. A binding or a version that we do not speak is None.
#[derive(Debug, PartialEq)]
pub struct Interface<'a> {
    pub url: &'a str,
    pub binding: Option<Binding>,
    pub protocol: Option<Protocol>,
    pub tenant: Option<&'a str>,
}

impl<'a> Interface<'a> {
    pub fn new(url: &'a str, binding: Binding, protocol: Protocol) -> Self {
        Self { url, binding: Some(binding), protocol: Some(protocol), tenant: None }
    }
}

#[derive(Debug, PartialEq)]
pub struct Skill<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub description: &'a str,
    pub tags: Vec<&'a str>,
}
