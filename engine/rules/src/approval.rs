//! People's word on a held turn, and how long it is waited for.

use std::time::Duration;

use projections::{
    Awaited, ConversationState, Event, IssuedCommand, Lookup, Phase, Reason, ReviewEvent, StoredCommand, Turn,
    TurnNumber, typed::actor::may_be_same,
};

use super::{Ack, CommandResult, Decider, Refusal, named_turn};

/// The least that is left of a conversation's time once a turn is approved.
const TIME_TO_FINISH: Duration = Duration::from_secs(60 * 60);

/// Makes an approval that names no draft name the one on record. Call it before recording any change of settings, so
/// that the approval cannot cover a draft that nobody has been shown.
pub fn name_draft(state: &ConversationState, issued: &mut IssuedCommand) {
    if let StoredCommand::Approve { turn, draft: draft @ None } = &mut issued.command {
        *draft = state.turn(*turn).and_then(|turn| turn.review.as_ref()?.draft_id()).map(str::to_owned);
    }
}

fn not_held(turn: &Turn) -> Refusal {
    Refusal::NotHeld { turn: turn.number, state: turn.state() }
}

impl Decider<'_> {
    pub(super) fn approve(&mut self, number: TurnNumber, seen: Option<&str>, issued: &IssuedCommand) -> CommandResult {
        self.review(number);
        let turn = named_turn(self.state, number)?;
        let review = turn.review.as_deref().filter(|review| review.terms.is_some()).ok_or_else(|| not_held(turn))?;
        let has_approved = review.approved_by().any(|earlier| may_be_same(earlier, &issued.actor));
        let is_stale = seen != review.draft_id();
        // An approver who never got the answer may ask again.
        if has_approved && !is_stale && review.awaited().is_none() {
            return Ok(Ack::Turn(number));
        }
        self.require_open()?;
        let is_queued = matches!(turn.phase, Phase::Queued { .. });
        if is_queued && is_stale {
            return Err(Refusal::StaleDraft { turn: number });
        }
        if !is_queued || review.awaited() != Some(Awaited::Approval) {
            return Err(not_held(turn));
        }
        if has_approved {
            return Err(Refusal::SameApprover { turn: number });
        }
        let excludes_sender = review.terms.as_ref().is_some_and(|terms| terms.approvers > 0);
        if excludes_sender && review.sender.as_ref().is_some_and(|sender| may_be_same(sender, &issued.actor)) {
            return Err(Refusal::OwnTurn { turn: number });
        }
        self.record_decision(number, issued, true);
        if self.review_of(number).is_some_and(|review| review.awaited().is_none()) {
            self.emit_review(number, ReviewEvent::Approved);
            self.move_deadline(TIME_TO_FINISH);
        }
        Ok(Ack::Turn(number))
    }

    /// One denial is enough, from anyone, for as long as the turn has not left.
    pub(super) fn deny(&mut self, number: TurnNumber, issued: &IssuedCommand) -> CommandResult {
        let turn = named_turn(self.state, number)?;
        if turn.is_denied() {
            return Ok(Ack::Turn(number));
        }
        self.require_open()?;
        let needs_approval = turn.review.as_ref().is_some_and(|review| review.terms.is_some());
        if !needs_approval || !matches!(turn.phase, Phase::Queued { .. }) {
            return Err(not_held(turn));
        }
        self.record_decision(number, issued, false);
        let reason = issued.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        self.withdraw(number, format!("{} denied it{reason}", issued.actor));
        Ok(Ack::Turn(number))
    }

    fn record_decision(&mut self, turn: TurnNumber, issued: &IssuedCommand, granted: bool) {
        self.emit_review(
            turn,
            ReviewEvent::Decided { by: issued.actor.clone(), reason: issued.reason.clone(), granted },
        );
    }

    pub(super) fn expire_approvals(&mut self) {
        if self.state.clock_stopped_until().is_none() {
            return;
        }
        for number in self.turns_where(|turn| turn.approval_expires_at().is_some_and(|limit| limit <= self.now)) {
            self.emit_review(number, ReviewEvent::ApprovalExpired);
            // After a restore it may be in doubt instead, which a person is asked about already.
            if self.state.turn(number).is_some_and(|turn| matches!(turn.phase, Phase::Queued { .. })) {
                self.withdraw(number, "nobody approved it in time".to_owned());
                if self.escalation(number).is_none() {
                    self.escalate(number, Reason::ApprovalExpired);
                }
            }
        }
    }

    /// Stops the conversation's clock while any turn waits for approval, and starts it again afterwards.
    ///
    /// The deadline always says when the conversation expires if nobody acts. So it moves out by the whole of a wait's
    /// limit, and back by what the wait did not use.
    pub(super) fn move_deadline(&mut self, least_left: Duration) {
        let was_stopped_until = self.state.clock_stopped_until();
        let stopped_until = self.state.unsettled().filter_map(Turn::approval_expires_at).max();
        if !self.state.is_open() || (stopped_until == was_stopped_until && least_left.is_zero()) {
            return;
        }
        let left = self.state.deadline.since(was_stopped_until.map_or(self.now, |until| until.max(self.now)));
        let deadline = stopped_until.unwrap_or(self.now) + left.max(least_left);
        self.emit(Event::DeadlineMoved { deadline, stopped_until });
    }
}
