//! A message that may have run: adopt it, send it again, or ask a person.

use projections::{
    Ending, Event, FailureKind, Finding, HistoryMatch, Lookup, OnDoubt, Phase, Reason, Resolution, TaskReport,
    Timestamp, Turn, TurnNumber, TurnTarget,
};

use super::{
    Ack, CommandResult, Decider, Refusal,
    address::{is_repeat, may_have_run},
    gateway, named_turn,
    tasks::has_advanced,
};

/// A message that gets no reply this many times is probably what crashes the agent, so a person is asked whatever
/// `on_doubt` says.
const MOST_RESENDS: usize = 3;

impl Decider<'_> {
    pub(super) fn on_finding(&mut self, number: TurnNumber, asked_at: Timestamp, finding: &Finding) -> Option<()> {
        let turn = self.state.turn(number)?;
        let Phase::Doubt { since, refused, no_trace_found } = turn.phase else { return None };
        if asked_at < since {
            return None;
        }
        // A refusal covers only the last attempt, so it decides nothing if an earlier one may have run.
        if refused && turn.doubts() == 0 {
            return self.check_refusal(number, asked_at, finding);
        }
        let was_busy = refused && turn.last_failure().is_some_and(|failure| failure.kind == FailureKind::Busy);
        let agent = turn.agent.clone();
        let task = turn.task.clone();
        match finding {
            Finding::Found(report) => return self.adopt(number, report, true),
            Finding::TaskGone if task.is_some() => self.on_task_gone(&agent, &task?),
            // Some agents keep no history. Only our answer can have advanced the task, so the turn is linked to it,
            // though not as confirmed.
            Finding::Absent(Some(report)) if has_advanced(self.state, &agent, report) => {
                return self.adopt(number, report, false);
            }
            Finding::Inconclusive(_) if was_busy => None,
            // The agent was too busy for a resend that a person or `on_doubt` allowed, so that resend is tried again.
            _ if was_busy => return self.back_off(number),
            Finding::Absent(_) => (!no_trace_found).then(|| self.emit(Event::NoTraceFound { turn: number })),
            _ => None,
        };
        self.apply_on_doubt(number, asked_at, finding)
    }

    fn apply_on_doubt(&mut self, number: TurnNumber, asked_at: Timestamp, finding: &Finding) -> Option<()> {
        let turn = self.state.turn(number).filter(|turn| turn.escalation.is_none())?;
        let Phase::Doubt { since, refused, .. } = turn.phase else { return None };
        let policy = self.state.policy(&turn.agent);
        let settled = asked_at >= since + policy.settle;
        let called_off = !self.state.is_open() || self.state.task_of(turn).is_some_and(|task| task.cancel.is_some());
        let permitted = match (policy.on_doubt, finding) {
            // Absence is proven only by a history that shows our earlier message and lacks this one.
            (OnDoubt::ResendIfAbsent, Finding::Absent(Some(report))) => {
                settled && report.history_match() == HistoryMatch::Missing
            }
            (OnDoubt::Resend, Finding::Inconclusive(_)) | (OnDoubt::ResendIfAbsent, Finding::Absent(_)) => settled,
            (OnDoubt::Resend, Finding::Absent(_) | Finding::Unsupported) => true,
            _ => false,
        };
        if permitted && !called_off && !refused && turn.doubts() <= MOST_RESENDS {
            self.emit(Event::TurnRequeued { turn: number, not_before: self.now });
        } else if settled || permitted || !self.state.is_open() || *finding == Finding::Unsupported {
            self.escalate(number, Reason::InDoubt);
        }
        Some(())
    }

    pub(super) fn resolve(&mut self, number: TurnNumber, resolution: &Resolution) -> CommandResult {
        let turn = named_turn(self.state, number)?;
        match (resolution, turn.phase) {
            (Resolution::Resend, Phase::Doubt { .. }) => {
                self.require_open()?;
                self.close_escalation(number);
                self.emit(Event::TurnRequeued { turn: number, not_before: self.now });
            }
            (Resolution::Resend, Phase::Settled(Ending::NotSent)) => return self.reopen(number),
            (Resolution::Resend, Phase::Lost) if turn.submission.secret => {
                return Err(Refusal::SecretNotStored { turn: number });
            }
            (Resolution::Resend, Phase::Lost) if gateway::is_served(self.state, turn) => {
                return Err(Refusal::CallersTask { turn: number });
            }
            (Resolution::Resend, Phase::Lost) => {
                self.require_open()?;
                self.drop_turn(number);
                self.redirect(number);
            }
            (Resolution::Adopt(report), Phase::Doubt { .. }) => {
                if !self.may_be_task_of(report, turn) {
                    return Err(Refusal::ForeignTask { turn: number, task: report.task.clone() });
                }
                self.adopt(number, report, true);
            }
            (Resolution::Drop, Phase::Queued { .. }) if !may_have_run(turn) && !is_repeat(self.state, turn) => {
                self.withdraw(number, "a person dropped it".to_owned());
            }
            (Resolution::Drop, Phase::Queued { .. } | Phase::Doubt { .. } | Phase::Lost) => self.drop_turn(number),
            (Resolution::Drop, Phase::Following) if turn.escalation.is_some() => self.drop_turn(number),
            (Resolution::Drop, Phase::Settled(_)) if turn.escalation.is_some() => self.close_escalation(number),
            (Resolution::Drop, Phase::Settled(Ending::Dropped)) => {}
            (_, Phase::Settled(Ending::Dropped)) => return Err(Refusal::AlreadyDropped { turn: number }),
            _ => return Err(Refusal::NotInDoubt { turn: number, state: turn.state() }),
        }
        Ok(Ack::Turn(number))
    }

    /// Guards against a mistyped task id, which would link the turn to someone else's task.
    fn may_be_task_of(&self, report: &TaskReport, turn: &Turn) -> bool {
        let sent_in = turn.envelope().and_then(|envelope| envelope.context_id.as_ref());
        match &turn.task {
            Some(task) => *task == report.task,
            None if matches!(report.history_match(), HistoryMatch::Missing | HistoryMatch::Others) => false,
            None if self.state.task(&turn.agent, &report.task).is_some() => {
                turn.may_be_in_any_context()
                    && matches!(&turn.submission.target, TurnTarget::After(task) if *task == report.task)
            }
            None => {
                turn.may_be_in_any_context()
                    || sent_in.zip(report.context.as_ref()).is_none_or(|(ours, theirs)| ours == theirs)
            }
        }
    }

    fn drop_turn(&mut self, turn: TurnNumber) {
        self.close_escalation(turn);
        self.emit(Event::TurnSettled { turn, ending: Ending::Dropped, reply: Vec::new(), error: None });
    }
}
