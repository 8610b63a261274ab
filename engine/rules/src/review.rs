//! Holding a turn until the policy has allowed, and people have approved, exactly what would go.
//!
//! The draft is worked out again before each attempt. So whatever changes the message, by whatever path, voids the
//! verdict and the approvals.

use std::cmp::Reverse;

use projections::{
    ApprovalTerms, Awaited, ConversationState, Draft, Event, Lookup, Origin, Phase, Reason, Review, ReviewEvent,
    Timestamp, Turn, TurnNumber, Verdict,
};

use super::{Decider, address, ids};

/// What would go with a turn if it left now. None while that depends on a turn ahead of it.
fn draft_of(state: &ConversationState, turn: &Turn, now: Timestamp) -> Option<Draft> {
    let url = state.policy(&turn.agent).url.clone()?;
    let envelope = address::envelope_if_it_left(state, turn, now)?;
    Some(Draft {
        url,
        context_id: envelope.context_id,
        task: envelope.task,
        references: envelope.references,
        summary: envelope.summary,
        extras: envelope.extras,
    })
}

impl Decider<'_> {
    pub(super) fn emit_review(&mut self, turn: TurnNumber, event: ReviewEvent) {
        self.emit(Event::Review { turn, event });
    }

    pub(super) fn review_of(&self, turn: TurnNumber) -> Option<&Review> {
        self.state.turn(turn)?.review.as_deref()
    }

    /// Puts a turn that the engine wrote under review, with the sender of the turn that led to it. A message that is
    /// repeated in a new task also keeps that turn's terms.
    pub(super) fn inherit_review(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.state.turn(number)?;
        let (earlier, is_repeat) = match turn.submission.origin {
            Origin::Caller => return None,
            Origin::Redirected(earlier) => (earlier, true),
            _ => (self.state.question(turn.answers()?)?.turn, false),
        };
        let earlier = self.review_of(earlier)?;
        self.require_review(number, earlier.sender.clone(), earlier.terms.clone().filter(|_| is_repeat))
    }

    /// Raises what a turn needs to these terms, and to whatever its agent's settings ask. Nothing ever lowers it.
    pub(super) fn require_review(
        &mut self,
        number: TurnNumber,
        sender: Option<String>,
        terms: Option<ApprovalTerms>,
    ) -> Option<()> {
        let turn = self.state.turn(number)?;
        let policy = self.state.policy(&turn.agent);
        let old = turn.review.as_deref();
        let old_terms = old.and_then(|old| old.terms.as_ref());
        let needed_verdict = old.is_some_and(|old| old.needs_verdict);

        // The approver gets the reason of whoever asked for the most, and the settings' only if there is no other.
        let by_settings = (policy.approval || policy.approvers > 0)
            .then(|| ApprovalTerms::new(policy.approvers, format!("every message to {} needs approval", turn.agent)));
        let all = Vec::from_iter(old_terms.into_iter().chain(&terms).chain(&by_settings));
        let is_general = |terms: &ApprovalTerms| by_settings.as_ref().is_some_and(|general| general.why == terms.why);
        let most = all.iter().map(|terms| terms.approvers).max().unwrap_or_default();
        let telling = all.iter().min_by_key(|terms| (is_general(terms), Reverse(terms.approvers)));
        let terms = telling.map(|telling| ApprovalTerms::new(most, &telling.why));
        let needs_verdict = needed_verdict || policy.needs_verdict;
        let sender = old.and_then(|old| old.sender.clone()).or(sender);
        (terms.as_ref() != old_terms || needs_verdict != needed_verdict)
            .then(|| self.emit_review(number, ReviewEvent::Required { sender, needs_verdict, terms }))
    }

    /// Brings a queued turn's draft and escalation up to date. It runs after every change, and again before each
    /// attempt and approval, since a context can also expire with time alone.
    pub(super) fn review(&mut self, number: TurnNumber) -> Option<()> {
        self.state.turn(number).filter(|turn| matches!(turn.phase, Phase::Queued { .. }) && self.state.is_open())?;
        self.require_review(number, None, None);
        self.redraft(number);

        let turn = self.state.turn(number)?;
        let review = turn.review.as_ref()?;
        let has_failed = review.current.as_ref().is_some_and(|current| current.policy_failure.is_some());
        match review.awaited() {
            Some(Awaited::Approval) => {
                if review.expires_at.is_none() {
                    let expires_at = self.now + self.state.policy(&turn.agent).approval_limit;
                    self.emit_review(number, ReviewEvent::ApprovalRequested { expires_at });
                }
                self.escalate(number, Reason::Approval);
            }
            Some(Awaited::Verdict) if has_failed => self.escalate(number, Reason::Policy),
            None if !matches!(self.escalation(number), Some(Reason::Approval | Reason::Policy)) => {}
            _ => self.close_escalation(number),
        }
        Some(())
    }

    fn redraft(&mut self, number: TurnNumber) -> Option<()> {
        let review = self.review_of(number)?;
        let draft = draft_of(self.state, self.state.turn(number)?, self.now)?;
        let id = ids::draft(self.state.seed(), number, review.drafts);
        (review.current.as_ref().is_none_or(|current| current.draft != draft))
            .then(|| self.emit_review(number, ReviewEvent::Drafted { id, draft }))
    }

    /// A verdict on a draft that has since changed decides nothing, and the policy is asked again.
    pub(super) fn on_verdict(
        &mut self,
        number: TurnNumber,
        draft: &str,
        verdict: &Result<Verdict, String>,
    ) -> Option<()> {
        self.state.turn(number).filter(|turn| turn.awaits_verdict())?;
        let current = self.review_of(number)?.current.as_ref().filter(|current| current.id == draft)?;
        let verdict = match verdict {
            Ok(verdict) => verdict,
            // Recording each failure of a policy that is being retried would grow the log while nothing happens.
            Err(_) if current.policy_failure.is_some() => return None,
            Err(why) => {
                self.emit_review(number, ReviewEvent::PolicyFailed { why: why.clone() });
                return Some(());
            }
        };
        self.emit_review(number, ReviewEvent::Judged { verdict: verdict.clone() });
        match verdict {
            Verdict::Hold(terms) => self.require_review(number, None, Some(terms.clone()))?,
            Verdict::Deny(why) => self.withdraw(number, format!("the policy denied it: {why}")),
            _ => {}
        }
        Some(())
    }

    /// A turn that is given up on loses its verdict and its approvals, so sending it again starts from nothing.
    pub(super) fn withdraw_from_review(&mut self, number: TurnNumber) {
        if self.review_of(number).is_some_and(|review| review.current.is_some() || review.expires_at.is_some()) {
            self.emit_review(number, ReviewEvent::Withdrawn);
        }
    }
}
