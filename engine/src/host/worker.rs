//! What an agent's author writes, and the tasks that it may see.

use projections::{
    Artifact, Part, TaskId, TaskState,
    hosted::{Conclusion, HostedTask},
};

use super::{Message, Turn};

/// What a worker returns. Any error fails the task: its text goes into the ledger, and the caller is not shown it.
pub type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// The logic of a hosted agent. A closure such as `|turn: Turn| async move { … }` is one too.
pub trait Worker: Send + Sync + 'static {
    /// Whether a turn that a crash cut short may run again from its start. If not, its task fails.
    ///
    /// The artifacts of the first run are undone. Whatever else it did stands, context state included.
    const RERUNNABLE: bool = false;

    /// Takes one message of a task. The future is dropped if the task is canceled or runs out of time.
    fn work(&self, turn: Turn) -> impl Future<Output = Result<Done>> + Send;
}

impl<F, Work> Worker for F
where
    F: Fn(Turn) -> Work + Send + Sync + 'static,
    Work: Future<Output = Result<Done>> + Send,
{
    fn work(&self, turn: Turn) -> impl Future<Output = Result<Done>> + Send {
        self(turn)
    }
}

/// The outcome of a turn. It can only be made by giving up the [`Turn`], so each turn has exactly one.
#[derive(Debug)]
#[must_use = "an outcome takes effect when the worker returns it"]
pub struct Done(pub(super) Conclusion);

impl Done {
    /// Adds a part to what the agent says with this outcome.
    pub fn part(mut self, part: impl Into<Part>) -> Self {
        self.0.parts.push(part.into());
        self
    }
}

/// Another task of the same caller, which a message [refers to](super::Turn::references).
#[derive(Clone, Debug)]
pub struct Task(pub(super) HostedTask);

impl Task {
    /// The id that the caller knows it by.
    pub fn id(&self) -> &TaskId {
        &self.0.id
    }

    /// Its state when this turn began.
    pub fn state(&self) -> TaskState {
        self.0.state
    }

    /// The caller's messages, and those with which the agent ended its turns. Oldest first.
    pub fn history(&self) -> &[Message] {
        &self.0.history
    }

    /// What it has produced.
    pub fn artifacts(&self) -> &[Artifact] {
        &self.0.artifacts
    }
}
