//! An agent says that it did not run a message. No error proves that, so the verdict waits for a query.

use std::time::Duration;

use projections::{
    AnomalyKind, Ending, Event, Failure, FailureKind, Finding, Origin, Reason, Receipt, TaskReport, TaskState,
    Timestamp, Turn, TurnNumber,
};

use super::{Step, tasks::has_moved_on};

/// How long queries that show nothing are repeated, before the agent is taken at its word.
const PATIENCE: Duration = Duration::from_millis(500);
/// How far an agent's clock may be behind ours, for its times to show that one thing came before another.
const CLOCK_SKEW: Duration = Duration::from_secs(300);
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
        let failure = turn.last_failure()?.clone();
        let agent = turn.agent.clone();
        let task = turn.task.clone();
        match finding {
            // Some agents file an answer in the history before their code turns it down.
            Finding::Found(report) if task.is_some() && !has_moved_on(self.state, &agent, report) => {
                self.emit(Event::TurnLinked { turn: number, task: report.task.clone(), confirmed: true });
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
            // Only a `Retry-After` is believed while queries fail. The turn still goes once one of them succeeds.
            Finding::Inconclusive(_) if failure.kind == FailureKind::Busy && failure.retry_after.is_none() => {
                let is_overdue = asked_at >= since + self.state.policy(&agent).settle || !self.state.is_open();
                is_overdue.then(|| self.escalate(number, Reason::InDoubt))
            }
            _ if failure.kind == FailureKind::Busy => self.try_again(number),
            Finding::Inconclusive(_) | Finding::NotRecent if asked_at < since + PATIENCE => None,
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
        let from_caller = turn.submission.origin == Origin::Caller;
        let status = report.status()?;
        let state = status.state;
        // Some SDKs find only open tasks for a message. A task whose own code raises that error fails without a word.
        let may_have_raised = state == TaskState::Failed && status.message.is_none();
        let says_ended = says_ended(failure) || (failure.code == Some(TASK_NOT_FOUND) && !may_have_raised);
        let ended_before = status.time.zip(turn.attempts.last()).is_some_and(|(end, sent)| end + CLOCK_SKEW < sent.at);
        let left_out = report.receipt() == Receipt::Missing;
        let is_undone = state.is_ended() && state != TaskState::Completed;
        let moved_on = has_moved_on(self.state, &agent, report);
        if moved_on && !left_out && !says_ended && !is_undone {
            // Only the answer can have moved it on, but that is inference.
            return self.adopt(number, report, false);
        }
        if failure.kind == FailureKind::Busy && !moved_on {
            return self.try_again(number);
        }
        self.reject(number);
        self.absorb(&agent, report);
        let turn = self.state.turn(number)?;
        let task = self.state.task_of(turn).filter(|task| task.state.is_ended() && task.cancel.is_none())?.id.clone();
        // Otherwise the message may be what ended it: an SDK can leave one out of a task whose code raised on it.
        (left_out && (says_ended || ended_before)).then_some(())?;
        self.note_anomaly(&agent, Some(&task), AnomalyKind::MessageToEndedTask);
        from_caller.then(|| self.redirect(number)).map(drop)
    }

    fn try_again(&mut self, turn: TurnNumber) -> Option<()> {
        if self.escalation(turn) == Some(Reason::InDoubt) {
            self.close_escalation(turn);
        }
        self.back_off(turn)
    }

    fn reject(&mut self, turn: TurnNumber) {
        let error = self.state.turn(turn).and_then(Turn::last_failure).map(|failure| failure.detail.clone());
        self.settle_unrun(turn, Ending::Rejected, error);
    }
}

/// A2A gives a message to an ended task the same code as much else, so the SDKs' words are what tells it.
fn says_ended(failure: &Failure) -> bool {
    let said = failure.detail.to_lowercase();
    let ends = ["has ended", "already ended", "already completed", "already finished", "already cancel"];
    said.contains("terminal") || (said.contains("task") && ends.iter().any(|words| said.contains(words)))
}
