//! What came of an attempt: a reply, a failure, or a crash.

use std::time::Duration;

use super::{Step, address::may_leave, ids};
use crate::projections::{
    AnomalyKind, ContextId, Ending, Event, Failure, FailureKind, Phase, Reason, Reply, Seed, TaskReport, Turn,
    TurnNumber,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

impl Step<'_> {
    pub(super) fn take_reply(&mut self, number: TurnNumber, reply: &Reply) -> Option<()> {
        self.state.turn(number).filter(|turn| turn.phase == Phase::Sending)?;
        match reply {
            Reply::Task(report) => self.adopt(number, report, true),
            Reply::Message { context, message, usage } => {
                self.name_context(number, context.as_ref());
                if let Some(usage) = *usage {
                    self.emit(Event::TokensReported { turn: number, usage });
                }
                let reply = message.parts.clone();
                self.emit(Event::TurnSettled { turn: number, ending: Ending::Replied, reply, error: None });
                Some(())
            }
        }
    }

    /// Ties a turn to the task that has its message, and takes in that task's state.
    pub(super) fn adopt(&mut self, number: TurnNumber, report: &TaskReport, confirmed: bool) -> Option<()> {
        self.close_escalation(number);
        self.name_context(number, report.context.as_ref());
        let turn = self.state.turn(number)?;
        let (agent, id) = (turn.agent.clone(), &report.task);
        if turn.task.as_ref() != Some(id) {
            let known = self.state.task(&agent, id).map(|task| task.state);
            if turn.task.is_some() || known.is_some() {
                self.note_anomaly(&agent, Some(id), AnomalyKind::TaskMismatch);
            }
            // An ended task stays ended, so an agent that uses its id again has started another.
            if known.is_none_or(|state| state.is_ended()) {
                self.emit(Event::TaskOpened { turn: number, task: id.clone(), context_id: report.context.clone() });
            }
        }
        self.emit(Event::TurnLinked { turn: number, task: id.clone(), confirmed });
        self.absorb(&agent, report);
        self.rest_on_open_question(number)
    }

    /// For a turn that ran before a restore, if the one that it waited behind has since been given its question.
    fn rest_on_open_question(&mut self, number: TurnNumber) -> Option<()> {
        let turn = self.state.turn(number).filter(|turn| turn.phase == Phase::Following)?;
        let question = self.state.question(turn.question?)?;
        let ending = if question.authorization { Ending::AuthRequired } else { Ending::InputRequired };
        self.emit(Event::TurnSettled { turn: number, ending, reply: Vec::new(), error: None });
        Some(())
    }

    fn name_context(&mut self, number: TurnNumber, id: Option<&ContextId>) -> Option<()> {
        let (turn, id) = (self.state.turn(number)?, id?);
        let (agent, envelope) = (turn.agent.clone(), turn.envelope.as_ref()?);
        let context = envelope.context;
        let named = self.state.threads.get(&agent)?.contexts.get(context)?.named;
        if envelope.context_id.as_ref().is_some_and(|sent| sent != id) {
            self.note_anomaly(&agent, None, AnomalyKind::ContextChanged);
        }
        (!named).then(|| self.emit(Event::ContextNamed { agent, context, id: id.clone() }))
    }

    pub(super) fn take_failure(&mut self, number: TurnNumber, failure: &Failure) -> Option<()> {
        let turn = self.state.turn(number)?;
        let kind = match failure.kind {
            kind if turn.phase == Phase::Sending => kind,
            _ if !may_leave(self.state, turn, self.now) => return None,
            // No attempt had started: what failed was finding the agent, which proves that the message did not leave.
            FailureKind::Unsendable => FailureKind::Unsendable,
            _ => FailureKind::Unreachable,
        };
        let may_have_run = turn.task.is_some() || turn.doubts() > 0;
        self.emit(Event::AttemptFailed { turn: number, failure: Failure { kind, ..failure.clone() } });
        match kind {
            FailureKind::Unknown => self.emit(Event::DoubtRaised { turn: number, refused: false }),
            // Agents report the state of a task with all manner of errors, and some run the message regardless.
            FailureKind::Refused if may_have_run => self.emit(Event::DoubtRaised { turn: number, refused: true }),
            FailureKind::Refused => self.reject(number),
            FailureKind::Unsendable => self.withdraw(number, failure.detail.clone()),
            FailureKind::Unreachable | FailureKind::Busy => self.back_off(number, failure)?,
        }
        Some(())
    }

    fn back_off(&mut self, number: TurnNumber, failure: &Failure) -> Option<()> {
        let turn = self.state.turn(number)?;
        let failures = turn.attempts.iter().rev().take_while(|it| it.failure_kind() != Some(FailureKind::Unknown));
        let failures = u32::try_from(failures.count()).unwrap_or(u32::MAX);
        // A fallback or a renewed token has removed the cause, so it earns an attempt even where that was the last.
        let remedied = u32::from(failure.retry_after == Some(Duration::ZERO));
        if failures >= self.state.policy(&turn.agent).attempts.saturating_add(remedied) {
            self.withdraw(number, failure.detail.clone());
            return Some(());
        }
        let full = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_BACKOFF);
        let jittered = full / 2 + full * u32::from(ids::jitter(self.state.seed, number, turn.attempts.len())) / 512;
        let not_before = self.now + jittered.max(failure.retry_after.unwrap_or_default());
        self.emit(Event::TurnRequeued { turn: number, not_before });
        Some(())
    }

    /// Settles a turn that the agent refused and did not run.
    pub(super) fn reject(&mut self, turn: TurnNumber) {
        let error = self.state.turn(turn).and_then(|turn| Some(turn.attempts.last()?.failure.as_ref()?.detail.clone()));
        self.settle_unrun(turn, Ending::Rejected, error);
    }

    pub(super) fn recover(&mut self) -> Option<()> {
        self.interrupt_hosted();
        for turn in self.turns_where(|turn| turn.phase == Phase::Sending) {
            self.cast_doubt(turn, "the engine stopped before a reply was stored");
        }
        for turn in self.turns_where(|turn| turn.phase == Phase::Following && !turn.taken_up) {
            self.emit(Event::TurnTakenUp { turn });
        }
        Some(())
    }

    /// The ledger that was backed up may have gone on to send any of these turns, and to use the next message ids.
    pub(super) fn restore(&mut self, seed: Seed) -> Option<()> {
        self.state.exists().then(|| self.emit(Event::Restored { seed }))?;
        self.interrupt_hosted();
        let unfinished =
            |turn: &Turn| matches!(turn.phase, Phase::Queued { .. } | Phase::Sending | Phase::Doubt { .. });
        for turn in self.turns_where(unfinished) {
            if self.state.turn(turn)?.envelope.is_none() {
                self.address(turn);
            }
            if self.escalation(turn) != Some(Reason::InDoubt) {
                self.close_escalation(turn);
            }
            self.cast_doubt(turn, "the ledger was restored from a backup, and the turn may have been sent since");
        }
        Some(())
    }

    fn cast_doubt(&mut self, turn: TurnNumber, why: &str) {
        self.emit(Event::AttemptFailed { turn, failure: Failure::new(FailureKind::Unknown, why) });
        self.emit(Event::DoubtRaised { turn, refused: false });
    }
}
