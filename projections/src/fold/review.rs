//! Applies the events of a turn's review.

use crate::{ApprovalDecision, Review, ReviewEvent, ReviewedDraft, Timestamp};

impl Review {
    pub(super) fn apply(&mut self, event: ReviewEvent, now: Timestamp) -> Option<()> {
        match event {
            ReviewEvent::Required { sender, needs_verdict, terms } => {
                self.sender = sender;
                self.needs_verdict = needs_verdict;
                self.terms = terms;
            }
            ReviewEvent::Drafted { id, draft } => {
                self.drafts += 1;
                self.current = Some(ReviewedDraft { id, draft, has_verdict: false, policy_failure: None });
            }
            ReviewEvent::Judged { .. } => {
                let current = self.current.as_mut()?;
                current.has_verdict = true;
                current.policy_failure = None;
            }
            ReviewEvent::PolicyFailed { why } => self.current.as_mut()?.policy_failure = Some(why),
            ReviewEvent::ApprovalRequested { expires_at } => self.expires_at = Some(expires_at),
            ReviewEvent::Decided { by, reason, granted } => {
                let draft = self.draft_id().map(str::to_owned);
                self.decisions.push(ApprovalDecision { by, reason, time: now, granted, draft });
            }
            ReviewEvent::Approved => self.expires_at = None,
            ReviewEvent::Withdrawn | ReviewEvent::ApprovalExpired => {
                self.expires_at = None;
                self.current = None;
            }
        }
        Some(())
    }
}
