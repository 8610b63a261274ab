//! An agent says that it did not run a message. No error proves that, so the verdict waits for a query.

use std::time::Duration;

use super::{Step, tasks::has_moved_on};
use crate::projections::{
    AnomalyKind, Ending, Failure, FailureKind, Finding, Origin, Receipt, TaskReport, TaskState, Timestamp, Turn,
    TurnNumber,
};

/// How long queries that show nothing are repeated, before the agent is taken at its word.
const PATIENCE: Duration = Duration::from_millis(500);
const TASK_NOT_FOUND: i64 = -32001;

impl Step<'_> {
    /// `since` is when the error came.
    pub(super) fn weigh_refusal(
        &mut self,
        number: TurnNumber,
        since: Timestamp,
        asked_at: Timestamp,
        finding: &Finding,
    ) -> Option<()> {
        let turn = self.state.turn(number)?;
        let failure = last_failure(turn)?.clone();
        let agent = turn.agent.clone();
        let task = turn.task.clone();
        match finding {
            // Some agents file an answer in the history before their code turns it down.
            Finding::Found(report) if task.is_some() && !has_moved_on(self.state, &agent, report) => {
                self.reject(number);
                self.absorb(&agent, report)
            }
            Finding::Found(report) => self.adopt(number, report, true),
            Finding::Absent(Some(report)) => self.weigh_refused_answer(number, &failure, report),
            Finding::TaskGone => {
                let task = task?;
                let wanted = self.state.task(&agent, &task)?.cancel.is_none();
                self.reject(number);
                self.lose_task(&agent, &task);
                // With any other error, the task may have run the message and been lost since.
                (wanted && failure.code == Some(TASK_NOT_FOUND)).then(|| self.redirect(number)).map(drop)
            }
            _ if failure.kind == FailureKind::Busy => self.back_off(number),
            Finding::Inconclusive(_) if asked_at < since + PATIENCE => None,
            _ => {
                self.reject(number);
                Some(())
            }
        }
    }

    /// The task does not show the answer. If it had ended before that came, the message starts a new one.
    fn weigh_refused_answer(&mut self, number: TurnNumber, failure: &Failure, report: &TaskReport) -> Option<()> {
        let turn = self.state.turn(number)?;
        let agent = turn.agent.clone();
        let from_caller = turn.origin == Origin::Caller;
        let status = report.status()?;
        let state = status.state;
        let says_ended = failure.detail.to_lowercase().contains("terminal");
        let left_out = report.receipt() == Receipt::Missing;
        let is_undone = state.is_ended() && state != TaskState::Completed;
        let moved_on = has_moved_on(self.state, &agent, report);
        if moved_on && !left_out && !says_ended && !is_undone {
            // Only the answer can have moved it on, but that is inference.
            return self.adopt(number, report, false);
        }
        if failure.kind == FailureKind::Busy && !moved_on {
            return self.back_off(number);
        }
        self.reject(number);
        self.absorb(&agent, report);
        let turn = self.state.turn(number)?;
        let task = self.state.task_of(turn).filter(|task| task.state.is_ended() && task.cancel.is_none())?.id.clone();
        // Where an agent's code raises before its first event, its SDK fails the task without a word, and may leave the
        // message out of it.
        let may_have_raised = state == TaskState::Failed && status.message.is_none() && !says_ended;
        (left_out && !may_have_raised).then_some(())?;
        self.note_anomaly(&agent, Some(&task), AnomalyKind::MessageToEndedTask);
        from_caller.then(|| self.redirect(number)).map(drop)
    }

    fn reject(&mut self, turn: TurnNumber) {
        let error = self.state.turn(turn).and_then(last_failure).map(|failure| failure.detail.clone());
        self.settle_unrun(turn, Ending::Rejected, error);
    }
}

pub(super) fn last_failure(turn: &Turn) -> Option<&Failure> {
    turn.attempts.last()?.failure.as_ref()
}
