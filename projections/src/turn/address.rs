//! Where a turn is bound for, and what a restore leaves unknown about that.

use serde::{Deserialize, Serialize};

use crate::{ContextId, Disclosure, Extras, Part, QuestionId, TaskId, is_default};

/// The task that a turn is meant for. It becomes an [`Address`] when the turn is about to leave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnTarget {
    /// A new task that references none.
    New,
    /// A new task that the caller declared independent of the others.
    Independent,
    /// Whatever follows this task once it stops working: an answer if it asks, a new task if it has ended or is lost.
    After(TaskId),
    /// The task that asked this question.
    Answer(QuestionId),
}

/// Where a turn is bound for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Address {
    /// It is chosen when the turn is about to leave.
    #[default]
    Pending,
    /// A restore found it not yet fixed, and the original ledger may have chosen one since. The record that holds the
    /// restore goes on to guess it.
    Unknown,
    /// A restore's guess, which serves to look for the message. The turn is addressed afresh if it leaves.
    Guessed(Envelope),
    /// Every attempt carries exactly this.
    Fixed(Envelope),
}

/// What the log cannot know about a turn that was in a backup, since the original ledger may have run on.
///
/// It outlasts the turn's phase: neither a resend nor an outcome shows what the original did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestoreDoubt {
    /// The turn's task may have had later messages.
    LaterMessages,
    /// Besides that, the turn had no fixed address, so the original may have sent it in any context.
    AnyContext,
}

/// The ids and the summary that go with a turn's parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Envelope {
    /// An index into the thread's contexts.
    #[serde(skip_serializing_if = "is_default")]
    pub context: usize,
    /// None if the agent is to choose one.
    #[serde(skip_serializing_if = "is_default")]
    pub context_id: Option<ContextId>,
    /// The task to continue.
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<TaskId>,
    /// The question that the task waits on.
    #[serde(skip_serializing_if = "is_default")]
    pub answers: Option<QuestionId>,
    /// The ended tasks that a new one follows on from.
    #[serde(skip_serializing_if = "is_default")]
    pub references: Vec<TaskId>,
    /// The last part of the message, if there is anything to tell.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Option<Part>,
    /// What the summary carries.
    #[serde(skip_serializing_if = "is_default")]
    pub disclosures: Vec<Disclosure>,
    /// The headers and extensions that the agent's settings add.
    #[serde(skip_serializing_if = "is_default")]
    pub extras: Extras,
}
