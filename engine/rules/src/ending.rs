//! Ending a conversation, and cancelling its tasks.

use std::mem::discriminant;

use projections::{
    AgentName, Cancel, CancelReply, CancelResult, Ending, Event, Lookup, Phase, Reason, Status, TaskId, TaskReport,
};

use super::{Ack, CommandResult, Decider, Refusal, accept, destination::needs_nothing_more};

impl Decider<'_> {
    pub(super) fn end(&mut self, status: Status) -> CommandResult {
        if self.state.status == status {
            return Ok(Ack::Done);
        }
        self.require_open()?;
        if status == Status::Done {
            self.require_hosted_ended()?;
            let open_tasks =
                self.state.open_tasks().filter(|(agent, task)| !needs_nothing_more(self.state, agent, task));
            let asking = open_tasks.filter_map(|(_, task)| self.state.last_turn_in(task));
            if let Some(turn) = self.state.unsettled().chain(asking).next() {
                return Err(Refusal::StillOpen { agent: turn.agent.clone(), turn: turn.number });
            }
        }
        self.close(status);
        Ok(Ack::Done)
    }

    pub(super) fn expire_if_due(&mut self) {
        if self.state.exists() && self.state.is_open() && self.now >= self.state.deadline {
            self.close(Status::Expired);
            self.stop_work_if_ended();
            self.report_unfinished();
        } else if self.state.is_open() && self.state.goes_idle_at().is_some_and(|time| self.now >= time) {
            self.emit(Event::WentIdle);
            self.close(Status::Done);
        }
    }

    /// Tells a person of an expiry that cut no turn or task short, unless the work looks finished: the last turn
    /// succeeded or was settled by a person, and nothing has been recorded since for a next step.
    fn report_unfinished(&mut self) -> Option<()> {
        let is_reported = self.state.escalations().next().is_some() || self.state.unsettled().next().is_some();
        let last = self.state.turns().last().filter(|_| !is_reported)?;
        let has_failed = matches!(last.phase, Phase::Settled(Ending::Failed | Ending::Rejected | Ending::NotSent));
        let facts = self.state.recorded_facts().values().filter_map(|fact| Some(fact.versions.last()?.recorded_at));
        let went_on = facts.chain(self.state.notes().last().map(|note| note.time)).any(|time| time > last.accepted_at);
        let number = last.number;
        ((has_failed && !last.is_denied()) || went_on).then(|| self.escalate(number, Reason::Deadline))
    }

    fn close(&mut self, status: Status) {
        self.emit(Event::Ended { status });
        self.cancel_hosted(status);
        // A task that would not be canceled earlier is asked once more.
        self.cancel_open_tasks(|cancel| cancel.is_some_and(|cancel| cancel.result.is_some()));
    }

    /// Runs after every change, since a task can turn up, or a turn fall back into the queue, after the end.
    pub(super) fn stop_work_if_ended(&mut self) {
        if self.state.is_open() {
            return;
        }
        let status = self.state.status;
        for turn in self.turns_where(|turn| matches!(turn.phase, Phase::Queued { .. })) {
            self.withdraw(turn, Refusal::Ended { status }.to_string());
            if status == Status::Expired && self.escalation(turn).is_none() {
                self.escalate(turn, Reason::Deadline);
            }
        }
        self.cancel_open_tasks(|cancel| cancel.is_none());
        let uncanceled = self.turns_where(|turn| {
            turn.phase == Phase::Following
                && turn.escalation.is_none()
                && self.state.task_of(turn).is_some_and(|task| !task.is_canceling())
        });
        for turn in uncanceled {
            self.escalate(turn, Reason::NotCanceled);
        }
    }

    fn cancel_open_tasks(&mut self, wanted: impl Fn(Option<&Cancel>) -> bool) {
        let open = self.state.open_tasks().filter(|(_, task)| !task.state.is_ended() && wanted(task.cancel.as_ref()));
        for (agent, task) in open.map(|(agent, task)| (agent.clone(), task.id.clone())).collect::<Vec<_>>() {
            // The user is told once for each task, on its latest turn.
            let mut latest_first = self.state.turns().iter().rev();
            let latest = latest_first.find(|turn| turn.is_in_task(&agent, &task));
            if let Some(turn) = latest.filter(|turn| matches!(turn.phase, Phase::Following | Phase::Settled(_)))
                && self.state.status == Status::Expired
            {
                self.escalate(turn.number, Reason::Deadline);
            }
            self.emit(Event::CancelRequested { agent, task });
        }
    }

    pub(super) fn cancel(&mut self, agent: &AgentName, id: &TaskId) -> CommandResult {
        let task = accept::task(self.state, agent, id)?;
        if task.state.is_ended() && task.cancel.is_none() {
            return Err(Refusal::TaskEnded { agent: agent.clone(), task: id.clone() });
        }
        if !task.state.is_ended() && !task.is_canceling() {
            self.emit(Event::CancelRequested { agent: agent.clone(), task: id.clone() });
        }
        Ok(Ack::Done)
    }

    /// Only the task's own state confirms a cancel. Some agents accept a cancel and carry on, and some refuse one that
    /// took effect.
    pub(super) fn on_cancel_round(
        &mut self,
        agent: &AgentName,
        id: &TaskId,
        reply: Option<&CancelReply>,
        report: Option<&TaskReport>,
    ) -> Option<()> {
        let known = self.pending_cancel(agent, id)?.reply.as_ref().map(discriminant);
        if let Some(reply) = reply.filter(|reply| known != Some(discriminant(reply))) {
            self.emit(Event::CancelAnswered { agent: agent.clone(), task: id.clone(), reply: reply.clone() });
        }
        if let Some(report) = report {
            self.on_task_report(agent, report);
        }
        let cancel = self.pending_cancel(agent, id)?;
        if matches!(cancel.reply, Some(CancelReply::Refused(_))) && report.is_some() {
            self.settle_cancel(agent, id, CancelResult::Refused);
        } else if self.now >= cancel.tried_at? + self.state.policy(agent).cancel_timeout {
            self.settle_cancel(agent, id, CancelResult::Unconfirmed);
        }
        Some(())
    }

    fn pending_cancel(&self, agent: &AgentName, id: &TaskId) -> Option<&Cancel> {
        self.state.task(agent, id).filter(|task| task.is_canceling())?.cancel.as_ref()
    }

    pub(super) fn settle_cancel(&mut self, agent: &AgentName, id: &TaskId, result: CancelResult) {
        self.emit(Event::CancelSettled { agent: agent.clone(), task: id.clone(), result });
    }
}
