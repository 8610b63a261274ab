//! What an agent's author writes.

use projections::{Part, hosted::Conclusion};

use super::Turn;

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
