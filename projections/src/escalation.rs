//! What the engine hands to a person instead of deciding it alone.

use serde::{Deserialize, Serialize};

use crate::{Timestamp, TurnNumber, spelled};

/// Something that the engine will not decide alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Escalation {
    /// Why a person is needed.
    pub reason: Reason,
    /// The turn that it is about.
    pub turn: TurnNumber,
    /// When it was raised.
    pub since: Timestamp,
}

/// Why a person is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The message may have run, and no query found it.
    InDoubt,
    /// The turn is held, since the conversation has spent its budget.
    TurnBudget,
    /// The turn is held, since its task has spent its budget.
    TaskTurnBudget,
    /// The conversation expired with its work unfinished.
    Deadline,
    /// The task asks what it was already answered.
    RepeatedQuestion,
    /// The agent no longer knows a task whose work may have been done.
    TaskLost,
    /// The agent has stopped answering while its task works, or has not taken a queued turn for two minutes.
    Unreachable,
    /// The conversation has ended, yet its task still works.
    NotCanceled,
    /// The task has shown no sign of life for a long time. It is still followed.
    Stalled,
    /// Some of the agent's answer could not be kept. The turn's `error` says why.
    Incomplete,
    /// The turn is held until it is approved or denied.
    Approval,
    /// Nobody approved the turn in time, so it was not sent.
    ApprovalExpired,
    /// The turn is held, since the policy has given no verdict on it. The policy is asked again.
    Policy,
    /// A person set the turn going from the inbox, and it was not sent, or was refused, or failed.
    Failed,
}
spelled!(Reason {
    InDoubt => "in_doubt": "the message may have run, and no query found it",
    TurnBudget => "turn_budget": "the conversation has used all its turns",
    TaskTurnBudget => "task_turn_budget": "this task has used all its turns",
    Deadline => "deadline": "the deadline passed before the work was done",
    RepeatedQuestion => "repeated_question": "the agent repeated a question that was already answered",
    TaskLost => "task_lost": "the agent no longer knows the task, and its work may have been done",
    Unreachable => "unreachable": "the agent does not answer, and is still being tried",
    NotCanceled => "not_canceled": "the conversation has ended, yet this task still works",
    Stalled => "stalled": "the task has shown no sign of life for a long time, and is still followed",
    Incomplete => "incomplete": "some of the agent's answer could not be kept",
    Approval => "approval": "the message is not sent until it is approved",
    ApprovalExpired => "approval_expired": "nobody approved the message in time, so it was not sent",
    Policy => "policy": "the policy has given no verdict on the message, and is asked again",
    Failed => "failed": "a person let the message go, and it failed",
});
