//! A hosted task, as a worker may see it.

use projections::{Artifact, TaskId, TaskState, hosted::HostedTask};

use super::Message;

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
