//! What the engine gives the client for a call, and what it gets back.

use std::{sync::Arc, time::Duration};

use projections::{ContextId, Evidence, Extras, Failure, MessageId, Part, Route, TaskId, Timestamp};
use serde_json::Value;

use crate::{codec::history::About, model::Push, secrets::Watchlist};

/// What one call needs to know about the conversation that it is made for.
#[derive(Clone, Default)]
pub struct CallContext {
    /// A cap on the agent's timeout.
    pub within: Option<Duration>,
    pub traceparent: Option<String>,
    /// Empty for a call that is made for nobody.
    pub conversation: Arc<str>,
    pub subjects: Arc<[String]>,
    /// To be concealed, beside the credentials, wherever the agent repeats them.
    pub secrets: Arc<Watchlist>,
    pub about: About,
    pub clearance: Option<Clearance>,
}

/// Asked at the last moment at which a message can still be kept from its agent. The message leaves only on a yes.
pub type Clearance = Arc<dyn Fn() -> bool + Send + Sync>;

/// A result and the bytes that show it, with credentials and secrets concealed in both.
#[derive(Debug)]
pub struct Observed<T> {
    pub value: T,
    pub wire: Vec<Evidence>,
}

impl<T> Observed<T> {
    pub(super) fn bare(value: T) -> Self {
        Self { value, wire: Vec::new() }
    }

    pub(super) fn map<U>(self, f: impl FnOnce(T) -> U) -> Observed<U> {
        Observed { value: f(self.value), wire: self.wire }
    }
}

/// How an agent is reached, the card that says so, and what harmless calls have shown of it.
#[derive(Debug)]
pub struct Located {
    pub route: Route,
    pub card: Value,
    /// Whether its tasks can be read. If not, a message's stream is the only way to hear of one.
    pub shows_tasks: bool,
    /// Whether its tasks are known to go on when their stream is closed. A2A promises that only since 1.0.
    pub outlives_streams: bool,
}

/// A message to be sent.
pub struct Outgoing<'a> {
    pub message_id: &'a MessageId,
    pub context: Option<&'a ContextId>,
    pub task: Option<&'a TaskId>,
    pub references: &'a [TaskId],
    pub parts: Vec<&'a Part>,
    pub extras: &'a Extras,
    /// Whether to ask for a stream, where the route has them.
    pub streams: bool,
    pub push: Option<Push>,
}

/// A message in doubt, and where it was sent.
#[derive(Clone, Debug)]
pub struct SoughtMessage {
    pub message_id: MessageId,
    pub task: Option<TaskId>,
    pub context: Option<ContextId>,
    pub first_sent: Timestamp,
    /// Whether to account for every task, however old, so that the search can show the message to be absent.
    pub exhaustive: bool,
}

/// Why a task could not be read.
#[derive(Debug, PartialEq)]
pub enum ReadError {
    /// The agent itself says that there is no such task.
    Gone,
    Failed(Failure),
}
