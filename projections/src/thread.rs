//! A conversation's link to one agent: its contexts, tasks and their questions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    AgentName, Artifact, CancelReply, ContextId, Message, Part, QuestionId, Route, TaskId, Timestamp, TurnNumber,
    Usage,
    memo::{Memo, QuestionIndex},
    reading, spelled,
    untold::UntoldFacts,
};

/// A conversation's link to one agent. Ids live here and nowhere else, so none crosses to another agent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    /// Oldest first. New tasks go to the last.
    pub contexts: Vec<ThreadContext>,
    /// Oldest first.
    pub tasks: Vec<Task>,
    /// The task that ended or was lost most recently.
    pub last_ended: Option<TaskId>,
    /// How the agent was last reached.
    pub route: Option<Route>,
    /// The place of each task but the newest, by its id. Most threads have one task, and so allocate nothing here.
    task_places: BTreeMap<TaskId, usize>,
    /// The places of the tasks that have not ended or are being canceled, in order.
    open_places: Vec<usize>,
    /// How often an earlier turn may have turned out to be in another context.
    pub(crate) setbacks: usize,
    pub(crate) untold: Memo<UntoldFacts>,
}

impl Thread {
    /// The id of the context that new tasks go to.
    pub fn context_id(&self) -> Option<&ContextId> {
        self.contexts.last()?.id.as_ref()
    }

    /// The latest task with this id.
    pub fn task(&self, id: &str) -> Option<&Task> {
        self.tasks.get(self.place_of(id)?)
    }

    /// The tasks that have not ended or are being canceled, oldest first.
    pub fn open_tasks(&self) -> impl Iterator<Item = &Task> {
        self.open_places.iter().map(|place| &self.tasks[*place])
    }

    pub(crate) fn place_of(&self, id: &str) -> Option<usize> {
        if self.tasks.last()?.id == id { Some(self.tasks.len() - 1) } else { self.task_places.get(id).copied() }
    }

    pub(crate) fn add_task(&mut self, task: Task) {
        self.setbacks += usize::from(self.place_of(&task.id).is_some());
        if let Some(last) = self.tasks.last() {
            self.task_places.insert(last.id.clone(), self.tasks.len() - 1);
        }
        self.open_places.push(self.tasks.len());
        self.tasks.push(task);
    }

    /// Notes whether a task is open, after a change of its state or of its cancel.
    pub(crate) fn review_task(&mut self, id: &str) -> Option<()> {
        let place = self.place_of(id)?;
        let task = &self.tasks[place];
        match (self.open_places.binary_search(&place), !task.state.is_ended() || task.is_canceling()) {
            (Ok(at), false) => drop(self.open_places.remove(at)),
            (Err(at), true) => self.open_places.insert(at, place),
            _ => {}
        }
        Some(())
    }
}

/// One of the agent's contexts.
#[derive(Clone, Debug, PartialEq)]
pub struct ThreadContext {
    /// None until the agent gives one, unless we chose it.
    pub id: Option<ContextId>,
    /// Whether the agent has used the id. Until then it is only our proposal.
    pub named: bool,
    /// When the agent was last seen to do anything in it.
    pub last_used: Timestamp,
    /// A task in it was lost, so the agent has probably forgotten the rest.
    pub lost: bool,
}

/// A task, as we last knew it.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "internal to a2a-ledger")]
pub struct Task {
    pub id: TaskId,
    /// An index into the thread's contexts.
    pub context: usize,
    /// The context that the agent has it in.
    pub context_id: Option<ContextId>,
    pub state: TaskState,
    /// The time of that state, by the agent's clock.
    pub state_time: Option<Timestamp>,
    /// When we learned of that state.
    pub changed_at: Timestamp,
    /// What its agent has added to it, if it is a task of the gateway.
    pub metadata: Map<String, Value>,
    /// The last thing that the agent said while it worked.
    pub progress: Vec<Part>,
    pub artifacts: Vec<Artifact>,
    /// The turns that reached it, in order.
    pub turns: Vec<TurnNumber>,
    /// The questions that it has asked, in order.
    pub questions: Vec<QuestionId>,
    /// How many of them asked for input, and not for authorization.
    pub input_rounds: u64,
    pub usage: Option<Usage>,
    /// When reading it began to fail, if it still does.
    pub unreachable_since: Option<Timestamp>,
    /// Our latest request that it be canceled.
    pub cancel: Option<Cancel>,
    /// The place of each artifact but the newest, by its id.
    pub(crate) artifact_places: BTreeMap<String, usize>,
    pub(crate) question_index: Memo<QuestionIndex>,
}

impl Task {
    /// The artifact with this id.
    pub fn artifact(&self, id: &str) -> Option<&Artifact> {
        self.artifacts.get(self.place_of_artifact(id)?)
    }

    pub(crate) fn artifact_mut(&mut self, id: &str) -> Option<&mut Artifact> {
        self.place_of_artifact(id).map(|place| &mut self.artifacts[place])
    }

    fn place_of_artifact(&self, id: &str) -> Option<usize> {
        let is_newest = self.artifacts.last()?.id == id;
        if is_newest { Some(self.artifacts.len() - 1) } else { self.artifact_places.get(id).copied() }
    }

    /// Adds an artifact, or replaces the one that has its id.
    pub(crate) fn set_artifact(&mut self, artifact: Artifact) {
        if let Some(known) = self.artifact_mut(&artifact.id) {
            *known = artifact;
            return;
        }
        if let Some(last) = self.artifacts.last() {
            self.artifact_places.insert(last.id.clone(), self.artifacts.len() - 1);
        }
        self.artifacts.push(artifact);
    }

    /// How many of its questions the next search among them has to read.
    pub fn unfiled_questions(&self) -> usize {
        self.questions.len() - self.question_index.0.count()
    }

    /// Whether this turn is among those that reached it.
    pub fn was_reached_by(&self, turn: TurnNumber) -> bool {
        self.place_of_turn(turn).is_some()
    }

    /// It searches from the end, where the turns that a step is about are.
    pub(crate) fn place_of_turn(&self, turn: TurnNumber) -> Option<usize> {
        self.turns.iter().rposition(|known| *known == turn)
    }

    /// Whether a cancel has been asked for and has no result yet.
    pub fn is_canceling(&self) -> bool {
        self.cancel.as_ref().is_some_and(|cancel| cancel.result.is_none())
    }
}

/// The state of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskState {
    /// Submitted or working.
    Working,
    /// The task waits for an answer.
    InputRequired,
    /// The task waits for authorization.
    AuthRequired,
    /// The task's work is done.
    Completed,
    /// The task ended in an error.
    Failed,
    /// The task was canceled.
    Canceled,
    /// The agent would not do it.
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

    /// Whether the task waits or has ended.
    pub fn is_at_rest(self) -> bool {
        self.is_waiting() || self.is_ended()
    }

    /// Whether the task can take no more messages.
    pub fn is_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected | Self::Lost)
    }
}

/// Our request that a task be canceled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cancel {
    /// When it was first tried. The time limit runs from here, so that a crash cannot use it up.
    pub tried_at: Option<Timestamp>,
    /// What the agent last said to it.
    pub reply: Option<CancelReply>,
    /// None while it is being followed up.
    pub result: Option<CancelResult>,
}

/// What came of a cancel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
spelled!(CancelResult {
    Confirmed => "confirmed": "the task is canceled",
    Refused => "refused": "the agent declined, or the task had already ended",
    Unconfirmed => "unconfirmed": "the task was not seen canceled in time, and may still be running",
});

/// A task's request for input or authorization.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "internal to a2a-ledger")]
pub struct AskedQuestion {
    pub id: QuestionId,
    pub agent: AgentName,
    pub task: TaskId,
    /// The turn in reply to which it was asked.
    pub turn: TurnNumber,
    pub message: Message,
    /// Whether it asks for authorization, as against input.
    pub authorization: bool,
    /// When we learned of it.
    pub asked_at: Timestamp,
    /// Whether it has been handed to the caller.
    pub surfaced: bool,
    /// The answered question that it repeats.
    pub repeats: Option<QuestionId>,
    /// The turn that answers it. An answer that never ran leaves the question open again.
    pub answered_by: Option<TurnNumber>,
}

impl AskedQuestion {
    /// What was asked.
    pub fn text(&self) -> String {
        reading::question_text(&self.message.parts)
    }
}
