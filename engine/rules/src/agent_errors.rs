//! An agent answered a message with an error. That does not prove that the message did not run, so the agent is queried
//! before the turn is settled.

use std::time::Duration;

use projections::{
    AnomalyKind, Attempt, Ending, Event, Failure, FailureKind, Finding, HistoryMatch, Lookup, Origin, Phase, Reason,
    TaskReport, TaskState, Timestamp, Turn, TurnGroup, TurnNumber,
};

use super::{Decider, gateway, tasks::has_advanced};

/// How long inconclusive queries are repeated before the refusal is believed.
const RECHECK_PERIOD: Duration = Duration::from_millis(500);
/// How far an agent's clock may be behind ours, for its times to show that one thing came before another.
const CLOCK_SKEW: Duration = Duration::from_secs(300);
const TASK_NOT_FOUND: i64 = -32001;

impl Decider<'_> {
    pub(super) fn check_refusal(&mut self, number: TurnNumber, asked_at: Timestamp, finding: &Finding) -> Option<()> {
        let turn = self.state.turn(number)?;
        let Phase::Doubt { since, .. } = turn.phase else { return None };
        let failure = turn.last_failure()?.clone();
        let agent = turn.agent.clone();
        let task = turn.task.clone();
        match finding {
            // Some agents add an answer to the history before their code refuses it.
            Finding::Found(report) if task.is_some() && !has_advanced(self.state, &agent, report) => {
                self.emit(Event::TurnLinked { turn: number, task: report.task.clone(), confirmed: true });
                self.reject(number);
                self.on_task_report(&agent, report)
            }
            Finding::Found(report) => self.adopt(number, report, true),
            Finding::Absent(Some(report)) => self.check_refused_answer(number, &failure, report),
            Finding::TaskGone => {
                let task = task?;
                let wanted = self.state.task(&agent, &task)?.cancel.is_none();
                self.reject(number);
                self.on_task_gone(&agent, &task);
                // With any other error, the task may have run the message and been lost since.
                (wanted && failure.code == Some(TASK_NOT_FOUND)).then(|| self.redirect_unasked(number)).map(drop)
            }
            // While queries fail, "busy" is believed only with a `Retry-After`. Without one, the turn goes again once a
            // query succeeds.
            Finding::Inconclusive(_) if failure.kind == FailureKind::Busy && failure.retry_after.is_none() => {
                let is_overdue = asked_at >= since + self.state.policy(&agent).settle || !self.state.is_open();
                is_overdue.then(|| self.escalate(number, Reason::InDoubt))
            }
            _ if failure.kind == FailureKind::Busy => self.try_again(number),
            Finding::Inconclusive(_) | Finding::NotRecent if asked_at < since + RECHECK_PERIOD => None,
            _ => {
                self.reject(number);
                Some(())
            }
        }
    }

    /// The history lacks the answer. If the task had ended before the answer came, the message starts a new task.
    fn check_refused_answer(&mut self, number: TurnNumber, failure: &Failure, report: &TaskReport) -> Option<()> {
        let turn = self.state.turn(number)?;
        let agent = turn.agent.clone();
        let from_caller = turn.submission.origin == Origin::Caller;
        let status = report.status()?;
        let state = status.state;
        // Some SDKs answer "task not found" for a task that has ended. But if the agent's own code raised that error,
        // the task is failed and has no status message.
        let may_have_raised = state == TaskState::Failed && status.message.is_none();
        let says_task_ended = says_task_ended(failure) || (failure.code == Some(TASK_NOT_FOUND) && !may_have_raised);
        // The answer itself may have failed the task, and either clock may be off by hours.
        let end = status.time.filter(|_| state != TaskState::Failed);
        let ended_before = end.zip(turn.attempts.last()).is_some_and(|(end, sent)| end + CLOCK_SKEW < sent.at);
        let left_out = report.history_match() == HistoryMatch::Missing;
        let is_unfinished = state.is_ended() && state != TaskState::Completed;
        let advanced = has_advanced(self.state, &agent, report);
        if advanced && !left_out && !says_task_ended && !is_unfinished {
            // Only the answer can have advanced the task, so the turn is linked to it, though not as confirmed.
            return self.adopt(number, report, false);
        }
        if failure.kind == FailureKind::Busy && !advanced {
            return self.try_again(number);
        }
        self.reject(number);
        self.on_task_report(&agent, report);
        let turn = self.state.turn(number)?;
        let task = self.state.task_of(turn).filter(|task| task.state.is_ended() && task.cancel.is_none())?.id.clone();
        // Without this evidence the message itself may have ended the task, since an SDK can leave out of the history a
        // message on which the agent's code raised.
        (left_out && (says_task_ended || ended_before)).then_some(())?;
        self.note_anomaly(&agent, Some(&task), AnomalyKind::MessageToEndedTask);
        from_caller.then(|| self.redirect_unasked(number)).map(drop)
    }

    /// A caller of the gateway chose its task, and would never hear of another. After a restore, the original ledger
    /// may have given this very answer, and so ended the task. So may an earlier attempt.
    fn redirect_unasked(&mut self, number: TurnNumber) -> Option<TurnNumber> {
        let turn = self.state.turn(number)?;
        let is_from_backup = self.state.turns_in(TurnGroup::RestoredIn(turn.task.clone())).next().is_some();
        let is_resent = turn.attempts.iter().rev().skip(1).any(Attempt::may_have_run);
        let must_stay = is_from_backup || is_resent || gateway::is_served(self.state, turn);
        if must_stay { None } else { self.redirect(number) }
    }

    fn try_again(&mut self, turn: TurnNumber) -> Option<()> {
        if self.escalation(turn) == Some(Reason::InDoubt) {
            self.close_escalation(turn);
        }
        self.back_off(turn)
    }

    fn reject(&mut self, turn: TurnNumber) {
        let error = self.state.turn(turn).and_then(Turn::last_failure).map(|failure| failure.detail.clone());
        self.settle_as_not_run(turn, Ending::Rejected, error);
    }
}

/// A2A has no error code of its own for a message to an ended task, so the wording that the SDKs use is matched.
fn says_task_ended(failure: &Failure) -> bool {
    let said = failure.detail.to_lowercase();
    let ends = ["has ended", "already ended", "already completed", "already finished", "already cancel"];
    said.contains("terminal") || (said.contains("task") && ends.iter().any(|words| said.contains(words)))
}
