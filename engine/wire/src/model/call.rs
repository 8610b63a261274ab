//! What a client asks of an agent.

use std::borrow::Cow;

use projections::{ContextId, TaskId, TaskState, Timestamp};

use super::WireMessage;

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
