//! What a script can do with a message.

use std::time::Duration;

use projections::{Part, TaskState};

use super::Gate;

/// What the agent does with one message, in order.
///
/// The task shows as working before the first step. If the steps run out without asking or ending, it works forever.
/// A cancel, or another message to the same task, drops the steps that remain.
#[derive(Clone, Debug, Default)]
#[must_use = "steps do nothing until a script returns them"]
pub struct Steps {
    pub(super) unseen_until: Option<Gate>,
    pub(super) reply: Option<Part>,
    pub(super) steps: Vec<ScriptStep>,
}

#[derive(Clone, Debug)]
pub(super) enum ScriptStep {
    Status(TaskState, Option<Part>),
    Artifact { name: String, parts: Vec<Part>, append: bool },
    Wait(Gate),
    Sleep(Duration),
}

impl Steps {
    /// No steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A direct message in place of a task. Such a reply leaves nothing that a query could find.
    pub fn reply(message: impl Into<Part>) -> Self {
        Self { reply: Some(message.into()), ..Self::default() }
    }

    /// Says something while it works.
    pub fn progress(self, message: impl Into<Part>) -> Self {
        self.status(TaskState::Working, message)
    }

    /// Adds an artifact, or replaces the one with this name. The name is also its id.
    pub fn artifact(self, name: impl Into<String>, parts: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        let parts = parts.into_iter().map(Into::into).collect();
        self.then(ScriptStep::Artifact { name: name.into(), parts, append: false })
    }

    /// Appends to an artifact, opening it if need be.
    pub fn chunk(self, name: impl Into<String>, part: impl Into<Part>) -> Self {
        self.then(ScriptStep::Artifact { name: name.into(), parts: vec![part.into()], append: true })
    }

    /// Waits at a gate.
    pub fn wait(self, gate: &Gate) -> Self {
        self.then(ScriptStep::Wait(gate.clone()))
    }

    /// Lets time pass.
    pub fn sleep(self, time: Duration) -> Self {
        self.then(ScriptStep::Sleep(time))
    }

    /// Asks for input.
    pub fn ask(self, question: impl Into<Part>) -> Self {
        self.status(TaskState::InputRequired, question)
    }

    /// Asks for authorization. Later steps go on without a message, as when a user signs in elsewhere.
    pub fn authorize(self, request: impl Into<Part>) -> Self {
        self.status(TaskState::AuthRequired, request)
    }

    /// Completes the task.
    pub fn complete(self) -> Self {
        self.then(ScriptStep::Status(TaskState::Completed, None))
    }

    /// Fails the task.
    pub fn fail(self, reason: impl Into<Part>) -> Self {
        self.status(TaskState::Failed, reason)
    }

    /// Rejects the task.
    pub fn reject(self, reason: impl Into<Part>) -> Self {
        self.status(TaskState::Rejected, reason)
    }

    /// Puts other steps after these: `Steps::new().wait(&gate).followed_by(script(message))`.
    pub fn followed_by(mut self, later: Self) -> Self {
        self.steps.extend(later.steps);
        Self {
            unseen_until: self.unseen_until.or(later.unseen_until),
            reply: self.reply.or(later.reply),
            steps: self.steps,
        }
    }

    /// Shows nothing, to the sender or to a query, until the gate opens. The message has run all the same.
    pub fn unseen_until(mut self, gate: &Gate) -> Self {
        self.unseen_until = Some(gate.clone());
        self
    }

    fn status(self, state: TaskState, message: impl Into<Part>) -> Self {
        self.then(ScriptStep::Status(state, Some(message.into())))
    }

    fn then(mut self, step: ScriptStep) -> Self {
        self.steps.push(step);
        self
    }
}
