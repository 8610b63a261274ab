//! The agent's own account of what happened.

use std::collections::{BTreeMap, BTreeSet};

use projections::{Part, TaskState};
use serde_json::Value;

/// What a [`TestAgent`](super::TestAgent) has seen and done. Forgetting its tasks does not clear this.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Journal {
    /// Every call that arrived, in order, whether or not a fault then struck it.
    pub calls: Vec<Call>,
    /// Every message that was given to the script, in order.
    pub ran: Vec<Received>,
    /// The last state of every task, by its id.
    pub tasks: BTreeMap<String, TaskState>,
}

impl Journal {
    /// The calls of one method.
    pub fn calls_of(&self, method: Method) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |call| call.method == method)
    }

    /// How many calls of one method arrived.
    pub fn count(&self, method: Method) -> usize {
        self.calls_of(method).count()
    }

    /// Whether no `messageId` ran twice.
    pub fn ran_each_once(&self) -> bool {
        let mut seen = BTreeSet::new();
        self.ran.iter().all(|message| seen.insert(&message.message_id))
    }
}

/// A kind of call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// A request for the agent's card.
    Card,
    /// `SendMessage` or `SendStreamingMessage`.
    Send,
    /// `SubscribeToTask`.
    Subscribe,
    /// `GetTask`.
    Get,
    /// `ListTasks`.
    List,
    /// `CancelTask`.
    Cancel,
}

/// A call, as it arrived.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// What was called.
    pub method: Method,
    /// The HTTP headers, by their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The JSON-RPC parameters.
    pub params: Value,
}

/// A message that the agent runs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Received {
    /// The sender's id for it.
    pub message_id: String,
    /// The context that it runs in: the sender's, or a new one.
    pub context_id: String,
    /// The task that it continues or starts.
    pub task_id: String,
    /// Its `referenceTaskIds`.
    pub references: Vec<String>,
    /// Its content.
    pub parts: Vec<Part>,
    /// How many messages its task had before this one.
    pub round: usize,
}

impl Received {
    /// Whether it continues a task.
    pub fn is_answer(&self) -> bool {
        self.round > 0
    }

    /// Its text parts, one to a line.
    pub fn text(&self) -> String {
        Part::joined_text(&self.parts)
    }
}
