//! What an approver or a policy is shown of a turn.

use serde::{Deserialize, Serialize};

use crate::{ContextId, Extras, Part, Reason, TaskId, Timestamp, Turn};

/// A message exactly as it would go, and where to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct DraftView {
    /// What an approval names it by. If any other field changes, the turn has a new draft with another id.
    pub id: String,
    /// The agent's address, as it is configured. A query is given only as a digest, since it may hold a secret.
    pub url: String,
    /// None if the agent is to open a new context.
    pub context_id: Option<ContextId>,
    /// The task that it continues. None if it starts one.
    pub task_id: Option<TaskId>,
    /// The ended tasks that a new one follows on from.
    pub references: Vec<TaskId>,
    /// The sender's parts, and then the summary of facts if there is one.
    pub parts: Vec<Part>,
    /// What goes beside the parts, from the sender and from the agent's settings.
    #[serde(flatten)]
    pub extras: Extras,
}

impl DraftView {
    /// Its text parts, one to a line.
    pub fn text(&self) -> String {
        Vec::from_iter(self.parts.iter().filter_map(Part::as_text)).join("\n")
    }
}

/// A turn's wait for approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// Why it needs approval.
    pub why: String,
    /// How many people other than the sender must approve. With 0, any one person may.
    pub approvers: u32,
    /// Those who have approved this draft so far.
    pub approved_by: Vec<String>,
    /// Who sent the turn, or the one that it follows from, if that is known.
    pub sender: Option<String>,
    /// When it ends unsent, unless it is approved first.
    pub expires_at: Timestamp,
    /// What would go.
    pub draft: DraftView,
}

impl ApprovalRequest {
    /// Whose approval it waits for, in words for people.
    pub fn wanted(&self) -> String {
        let other_than = self.sender.as_deref().unwrap_or("its sender");
        let needs = match self.approvers {
            0 => "It needs one person's approval".to_owned(),
            1 => format!("It needs the approval of someone other than {other_than}"),
            count => format!("It needs the approval of {count} people other than {other_than}"),
        };
        let so_far = (!self.approved_by.is_empty()).then(|| format!(" So far: {}.", self.approved_by.join(", ")));
        format!("{needs}, by {}.{}", self.expires_at.readable(), so_far.unwrap_or_default())
    }
}

impl Turn {
    /// Its present draft, if it is under review and has one.
    pub fn draft_view(&self) -> Option<DraftView> {
        let current = self.review.as_ref()?.current.as_ref()?;
        let draft = &current.draft;
        Some(DraftView {
            id: current.id.clone(),
            url: draft.url.clone(),
            context_id: draft.context_id.clone(),
            task_id: draft.task.clone(),
            references: draft.references.clone(),
            parts: self.submission.parts.iter().chain(&draft.summary).cloned().collect(),
            extras: draft.extras.clone().with(&self.submission.extras),
        })
    }

    pub(super) fn approval_request(&self) -> Option<Box<ApprovalRequest>> {
        self.escalation.filter(|open| open.reason == Reason::Approval)?;
        let review = self.review.as_ref()?;
        let terms = review.terms.as_ref()?;
        Some(Box::new(ApprovalRequest {
            why: terms.why.clone(),
            approvers: terms.approvers,
            approved_by: review.approved_by().map(str::to_owned).collect(),
            sender: review.sender.clone(),
            expires_at: review.expires_at?,
            draft: self.draft_view()?,
        }))
    }
}
