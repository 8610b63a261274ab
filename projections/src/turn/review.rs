//! What must be said of a turn before it may leave: the policy's verdict, and people's approvals.
//!
//! Both are given to a [`Draft`], and not to the turn. A new draft starts with neither.

use serde::{Deserialize, Serialize};

use crate::{ContextId, Extras, Part, TaskId, Timestamp, is_default};

/// What a policy says of a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The policy has nothing against it. If it is held for approval, it stays held.
    Allow,
    /// It ends as `not_sent`, for this reason.
    Deny(String),
    /// It waits for approval.
    Hold(ApprovalTerms),
}

impl Verdict {
    /// Ends the turn as `not_sent`, for this reason.
    pub fn deny(why: impl Into<String>) -> Self {
        Self::Deny(why.into())
    }

    /// Holds the turn until one person approves it, who may be its sender.
    pub fn hold(why: impl Into<String>) -> Self {
        Self::hold_for(0, why)
    }

    /// Holds the turn until this many different people approve it, none of them its sender.
    pub fn hold_for(approvers: u32, why: impl Into<String>) -> Self {
        Self::Hold(ApprovalTerms::new(approvers, why))
    }
}

/// Why a turn needs approval, and whose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalTerms {
    /// For the approver.
    pub why: String,
    /// How many people other than the sender must approve. With none, any one person may.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approvers: u32,
}

impl ApprovalTerms {
    /// Terms that ask for this many people other than the sender.
    pub fn new(approvers: u32, why: impl Into<String>) -> Self {
        Self { why: why.into(), approvers }
    }
}

/// All that would go with a turn's own parts and metadata, which never change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Draft {
    /// The agent's address, as it is configured.
    pub url: String,
    /// None if the agent is to open a new context.
    #[serde(skip_serializing_if = "is_default")]
    pub context_id: Option<ContextId>,
    /// The task to continue.
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<TaskId>,
    /// The ended tasks that a new one follows on from.
    #[serde(skip_serializing_if = "is_default")]
    pub references: Vec<TaskId>,
    /// The last part of the message, if there is anything to tell.
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Option<Part>,
    /// The headers and extensions that the agent's settings add.
    #[serde(skip_serializing_if = "is_default")]
    pub extras: Extras,
}

/// One person's yes or no to a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ApprovalDecision {
    /// Who gave it.
    pub by: String,
    /// Why.
    pub reason: Option<String>,
    /// When.
    pub time: Timestamp,
    /// Whether it was an approval, as against a denial.
    pub granted: bool,
    /// The id of the draft that it was given to. An approval counts for no other.
    pub draft: Option<String>,
}

/// What a turn needs before it may leave, and how much of that it has. Its needs only ever grow.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Review {
    /// Who gave the turn, or the turn that it follows from. None if the review began after the turn was accepted.
    pub sender: Option<String>,
    /// Whether each draft needs the policy's verdict.
    pub needs_verdict: bool,
    /// Set if each draft needs approval.
    pub terms: Option<ApprovalTerms>,
    /// None until it is known what would go, and again once the turn is restored or has ended unsent.
    pub current: Option<ReviewedDraft>,
    /// How many drafts there have been.
    pub drafts: u32,
    /// When the wait for approval runs out, for as long as there is one.
    pub expires_at: Option<Timestamp>,
    /// On any of its drafts, oldest first.
    pub decisions: Vec<ApprovalDecision>,
}

/// A draft, and what the policy has made of it.
#[derive(Clone, Debug, PartialEq)]
pub struct ReviewedDraft {
    /// What an approval names it by.
    pub id: String,
    /// What would go.
    pub draft: Draft,
    /// Whether the policy has given its verdict.
    pub has_verdict: bool,
    /// Why it has not, if it has been asked.
    pub policy_failure: Option<String>,
}

/// The next thing that a turn under review needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// What would go depends on a turn ahead of it.
    Draft,
    /// The policy's verdict.
    Verdict,
    /// One more person's approval.
    Approval,
}

impl Review {
    /// None once the draft may leave.
    pub fn awaited(&self) -> Option<Awaited> {
        let Some(current) = &self.current else { return Some(Awaited::Draft) };
        if self.needs_verdict && !current.has_verdict {
            return Some(Awaited::Verdict);
        }
        let needed = self.terms.as_ref().map_or(0, |terms| terms.approvers.max(1));
        (self.approved_by().count() < needed as usize).then_some(Awaited::Approval)
    }

    /// The id of the present draft.
    pub fn draft_id(&self) -> Option<&str> {
        Some(&self.current.as_ref()?.id)
    }

    /// The people who have approved the present draft.
    pub fn approved_by(&self) -> impl Iterator<Item = &str> {
        let counts = |it: &&ApprovalDecision| it.granted && it.draft.as_deref() == self.draft_id();
        self.decisions.iter().filter(counts).map(|it| it.by.as_str())
    }
}
