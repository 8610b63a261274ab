//! A message that provably did not run: when to try it again, and when to tell a person.

use std::time::Duration;

use projections::{Event, Failure, Lookup, Reason, Turn, TurnNumber, TurnTarget};

use super::{Ack, CommandResult, Decider, Refusal, accept::target_for_question, ids, named_turn};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// An agent that is being deployed is back within this time.
const USUAL_OUTAGE: Duration = Duration::from_secs(120);

impl Decider<'_> {
    /// Queues a turn again after its last attempt, unless that used up the agent's `attempts`.
    pub(super) fn back_off(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.state.turn(number)?;
        let failure = turn.last_failure()?;
        let failures = u32::try_from(turn.failed_attempts().len()).unwrap_or(u32::MAX);
        // A `retry_after` of zero means that a token was renewed, which earns one more attempt.
        let remedied = u32::from(failure.retry_after == Some(Duration::ZERO));
        if self.state.policy(&turn.agent).attempts.is_some_and(|most| failures >= most.saturating_add(remedied)) {
            self.withdraw(number, failure.detail.clone());
            return Some(());
        }
        let full = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_BACKOFF);
        let jittered = full / 2 + full * u32::from(ids::jitter(self.state.seed(), number, turn.attempts.len())) / 512;
        let not_before = self.now + jittered.max(failure.retry_after.unwrap_or_default());
        self.emit(Event::TurnRequeued { turn: number, not_before });
        self.escalate_long_outage(number)
    }

    /// Whether a failure to find the agent says nothing new. Recording each would grow the log while nothing happens.
    pub(super) fn is_same_outage(&self, turn: &Turn, failure: &Failure) -> bool {
        let is_known = turn.failed_attempts().last().is_some_and(|attempt| attempt.endpoint.is_none());
        is_known && failure.retry_after.is_none() && self.state.policy(&turn.agent).attempts.is_none()
    }

    /// Tells a person of a long outage. The turn stays queued, and still goes once the agent is back.
    pub(super) fn escalate_long_outage(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.state.turn(number).filter(|turn| self.state.policy(&turn.agent).attempts.is_none())?;
        let asked_to_wait = turn.last_failure()?.retry_after.unwrap_or_default();
        let away = self.now.since(turn.failed_attempts().first()?.at) + asked_to_wait;
        (away >= USUAL_OUTAGE).then(|| self.escalate(number, Reason::Unreachable))
    }

    /// A person's resend of a turn that ended unsent.
    pub(super) fn reopen(&mut self, number: TurnNumber) -> CommandResult {
        self.require_open()?;
        let turn = named_turn(self.state, number)?;
        if turn.submission.secret {
            return Err(Refusal::SecretNotStored { turn: number });
        }
        if let TurnTarget::Answer(id) = turn.submission.target {
            target_for_question(self.state, self.state.question(id).ok_or(Refusal::UnknownQuestion { question: id })?)?;
        }
        self.emit(Event::TurnReopened { turn: number });
        Ok(Ack::Turn(number))
    }
}
