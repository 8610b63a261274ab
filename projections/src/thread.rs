//! A conversation's link to one agent: its contexts, tasks and their questions.

use serde::{Deserialize, Serialize};

use crate::{
    AgentName, Artifact, CancelReply, ContextId, Message, Part, QuestionId, Route, TaskId, Timestamp, TurnNumber,
    Usage, spelled,
};

/// A conversation's link to one agent. Ids live here and nowhere else, so none crosses to another agent.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Thread {
    /// Oldest first. New tasks go to the last.
    pub contexts: Vec<Context>,
    pub tasks: Vec<Task>,
    /// The task that ended or was lost most recently.
    pub last_ended: Option<TaskId>,
    pub route: Option<Route>,
}

impl Thread {
    /// The id of the context that new tasks go to.
    pub fn context_id(&self) -> Option<&ContextId> {
        self.contexts.last()?.id.as_ref()
    }

    /// The task with this id.
    pub fn task(&self, id: &str) -> Option<&Task> {
        self.tasks.iter().rfind(|task| task.id == id)
    }
}

/// One of the agent's contexts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Context {
    pub id: Option<ContextId>,
    /// Whether the agent has used the id, as against our having proposed it.
    pub named: bool,
    pub last_used: Timestamp,
    /// A task in it was lost, so the agent has probably forgotten the rest.
    pub lost: bool,
}

/// A task, as we last knew it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Task {
    pub id: TaskId,
    /// An index into the thread's contexts.
    pub context: usize,
    pub context_id: Option<ContextId>,
    pub state: TaskState,
    /// The time of that state, by the agent's clock.
    pub state_time: Option<Timestamp>,
    /// The last thing that the agent said while it worked.
    pub progress: Vec<Part>,
    pub artifacts: Vec<Artifact>,
    /// The turns that reached it, in order.
    pub turns: Vec<TurnNumber>,
    pub questions: Vec<QuestionId>,
    /// Its total so far.
    pub usage: Option<Usage>,
    /// Since when it has not been possible to read it.
    pub unheard_since: Option<Timestamp>,
    pub cancel: Option<Cancel>,
}

impl Task {
    /// The artifact with this id.
    pub fn artifact(&self, id: &str) -> Option<&Artifact> {
        self.artifacts.iter().rfind(|artifact| artifact.id == id)
    }

    /// Whether a cancel has been asked for and has no result yet.
    pub fn is_canceling(&self) -> bool {
        self.cancel.as_ref().is_some_and(|cancel| cancel.result.is_none())
    }
}

/// The state of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskState {
    /// Submitted or working.
    Working,
    InputRequired,
    AuthRequired,
    Completed,
    Failed,
    Canceled,
    Rejected,
    /// A state that we do not know. It is followed like a working task, and never taken for success.
    Unknown,
    /// The agent no longer knows the task.
    Lost,
}
spelled!(TaskState {
    Working => "working",
    InputRequired => "input_required",
    AuthRequired => "auth_required",
    Completed => "completed",
    Failed => "failed",
    Canceled => "canceled",
    Rejected => "rejected",
    Unknown => "unknown",
    Lost => "lost",
});

impl TaskState {
    /// Whether the task waits for input or authorization.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    /// Whether the task can take no more messages.
    pub fn is_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected | Self::Lost)
    }
}

/// Our request that a task be canceled.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cancel {
    /// When it was first tried. The time limit runs from here, so that a crash cannot use it up.
    pub tried_at: Option<Timestamp>,
    pub reply: Option<CancelReply>,
    pub result: Option<CancelResult>,
}

/// What came of a cancel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CancelResult {
    /// The task is canceled.
    Confirmed,
    /// The agent declined, or the task ended in another way first.
    Refused,
    /// The task was not seen canceled in time.
    Unconfirmed,
}
spelled!(CancelResult { Confirmed => "confirmed", Refused => "refused", Unconfirmed => "unconfirmed" });

/// A task's request for input or authorization.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Question {
    pub id: QuestionId,
    pub agent: AgentName,
    pub task: TaskId,
    /// The turn that drew it.
    pub turn: TurnNumber,
    pub message: Message,
    pub authorization: bool,
    pub asked_at: Timestamp,
    /// Whether it has been handed to the caller.
    pub surfaced: bool,
    /// The answered question that it repeats.
    pub repeats: Option<QuestionId>,
    /// The turn that answers it. An answer that never ran leaves the question open again.
    pub answered_by: Option<TurnNumber>,
}

impl Question {
    /// What was asked.
    pub fn text(&self) -> String {
        Part::joined_text(&self.message.parts)
    }
}
