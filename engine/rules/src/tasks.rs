//! Reports on a task: which updates are new, and what they mean for the turns that follow the task.

use std::time::Duration;

use projections::{
    AgentName, AnomalyKind, CancelResult, ConversationState, Ending, Event, Lookup, Message, Part, Phase, Reason,
    Status, Task, TaskId, TaskReport, TaskState, TaskStatus, Turn, TurnNumber, Update, Usage, reading,
};

use super::{Decider, asked, gaps::is_over_output_limit, history::with_question};

/// An agent that is silent for less than this, or than its settle period, is probably only restarting.
pub const RESTART_GRACE: Duration = Duration::from_secs(30);

impl Decider<'_> {
    pub(super) fn on_task_report(&mut self, agent: &AgentName, report: &TaskReport) -> Option<()> {
        let id = &report.task;
        let task = self.state.task(agent, id)?;
        let had_ended = task.state.is_ended();
        let unconfirmed = self.state.unconfirmed_answer(task);
        let was_refused = unconfirmed.is_some_and(|turn| turn.error.is_some());
        let unconfirmed = unconfirmed.map(|turn| turn.number);
        let gave_up = (task.state == TaskState::AuthRequired || was_refused) && ends_unfinished(report);
        if task.unreachable_since.is_some() {
            self.regain_contact(agent, id);
        }
        // An answer got a direct message or an error, yet its task has advanced. The task took the answer after all, so
        // that turn follows it again.
        if let Some(turn) = unconfirmed.filter(|_| has_advanced(self.state, agent, report) && !gave_up) {
            self.emit(Event::TurnLinked { turn, task: id.clone(), confirmed: true });
            self.emit(Event::TurnResumed { turn });
        }
        // While an answer is being sent or is in doubt, a status may be from before or after it. Only the answer's own
        // reply or search can tell.
        let is_on_its_way = |turn: &Turn| matches!(turn.phase, Phase::Sending | Phase::Doubt { .. });
        let answering = self.state.unsettled().any(|turn| turn.is_in_task(agent, id) && is_on_its_way(turn));
        self.fetch_omitted(agent, report);
        let mut final_message = None;
        for update in &report.updates {
            let at_rest = update.status().is_some_and(|status| status.state.is_at_rest());
            if !at_rest && self.last_turn_on(agent, id).is_some_and(|turn| is_over_output_limit(self.state, turn)) {
                continue;
            }
            let (status, artifacts) = match update {
                Update::Chunk { artifact, append, annotation } if !had_ended => {
                    if let Some(annotation) = annotation {
                        self.annotate_chunk((agent, id), &artifact.id, *append, annotation);
                    }
                    self.add_chunk(agent, id, artifact, *append);
                    continue;
                }
                Update::Chunk { .. } => continue,
                Update::Status(status) => (status, None),
                Update::Snapshot { status, artifacts } => (status, Some(artifacts)),
            };
            if answering && !status.state.is_ended() {
                continue;
            }
            let task = self.state.task(agent, id)?;
            if is_stale(self.state, task, status) {
                self.note_anomaly(agent, Some(id), AnomalyKind::StaleStatus);
                continue;
            }
            if let Some(artifacts) = artifacts.filter(|_| !had_ended) {
                self.reconcile_artifacts(agent, id, artifacts);
            }
            let following = self.last_turn_on(agent, id).filter(|turn| turn.phase == Phase::Following);
            let status = with_question(self.state, following, status, report.history.as_ref());
            let task = self.state.task(agent, id)?;
            // A snapshot repeats the last status message, but in a stream the same text twice is two tokens.
            let is_token = artifacts.is_none() && !at_rest && adds_progress(task, &status);
            // The gateway passes on a task's metadata, which may come with a status that says nothing new.
            let is_added = |(key, value)| task.metadata.get(key) != Some(value);
            let adds_metadata = !at_rest
                && task.state == status.state
                && status.annotation.as_ref().is_some_and(|it| it.metadata.iter().any(is_added));
            // A snapshot may show a task that has only dropped its question. An event says that it has stopped again.
            let asks_again = artifacts.is_none()
                && following.is_some()
                && final_message.is_none()
                && is_wordless_wait(task, &status);
            if is_token || adds_metadata || asks_again || is_news(self.state, task, &status, final_message.is_some()) {
                final_message = self.change_task(agent, id, &status);
            }
        }
        let at_rest = report.status().is_some_and(|status| status.state.is_at_rest());
        if at_rest || !self.last_turn_on(agent, id).is_some_and(|turn| is_over_output_limit(self.state, turn)) {
            self.count_tokens(agent, id, report);
        }
        self.settle_turns(agent, report, final_message);
        for turn in self.turns_following(agent, id) {
            self.settle_if_refused(turn, report);
            self.check_progress(turn, report);
        }
        Some(())
    }

    /// If a stream shows the task still waiting and then gives an error, the agent has refused the answer.
    fn settle_if_refused(&mut self, number: TurnNumber, report: &TaskReport) -> Option<()> {
        let error = report.refusal.clone()?;
        self.state.task_of(self.state.turn(number)?).filter(|task| task.state.is_waiting())?;
        self.close_escalation(number);
        self.emit(Event::TurnSettled { turn: number, ending: Ending::Rejected, reply: Vec::new(), error: Some(error) });
        Some(())
    }

    fn last_turn_on(&self, agent: &AgentName, id: &TaskId) -> Option<&Turn> {
        self.state.last_turn_in(self.state.task(agent, id)?)
    }

    /// Returns the question or the closing message, if the task now waits or has ended.
    fn change_task(&mut self, agent: &AgentName, id: &TaskId, status: &TaskStatus) -> Option<Message> {
        let TaskStatus { state, message, time, annotation } = status.clone();
        if state == TaskState::Unknown {
            self.note_anomaly(agent, Some(id), AnomalyKind::UnknownState);
        }
        let mut message = message.unwrap_or_default();
        let at_rest = state.is_at_rest();
        let progress = if at_rest { Vec::new() } else { std::mem::take(&mut message.parts) };
        self.emit(Event::TaskChanged { agent: agent.clone(), task: id.clone(), state, time, progress });
        if let Some((annotation, turn)) = annotation.zip(self.last_turn_on(agent, id)) {
            self.annotate_status(turn.number, at_rest, &annotation);
        }
        at_rest.then_some(message)
    }

    fn settle_turns(&mut self, agent: &AgentName, report: &TaskReport, final_message: Option<Message>) -> Option<()> {
        let id = &report.task;
        let task = self.state.task(agent, id)?;
        let state = task.state;
        let canceling = task.is_canceling();
        let mut following = self.turns_following(agent, id);
        if following.is_empty()
            && let Some(turn) = turn_to_resume(self.state, task, final_message.is_some())
        {
            self.emit(Event::TurnResumed { turn });
            following.push(turn);
        }
        let ending = match state {
            TaskState::InputRequired if final_message.is_some() => Ending::InputRequired,
            TaskState::AuthRequired if final_message.is_some() => Ending::AuthRequired,
            TaskState::Completed => Ending::Completed,
            TaskState::Failed => Ending::Failed,
            TaskState::Canceled => Ending::Canceled,
            TaskState::Rejected => Ending::Rejected,
            _ => return None,
        };
        let message = final_message.unwrap_or_default();
        let closing = if state.is_ended() { &message.parts[..] } else { &[] };
        if let Some(turn) = following.last() {
            self.read_history(*turn, report);
        }
        for &turn in &following {
            // A direct message that came first is kept.
            let mut reply = self.state.turn(turn)?.received.reply.clone();
            if reply != closing {
                reply.extend_from_slice(closing);
            }
            // The deadline cut the turn short, unless its work was done all the same.
            if self.state.status == Status::Expired && ending != Ending::Completed {
                self.escalate(turn, Reason::Deadline);
            } else {
                self.close_escalation(turn);
            }
            self.emit(Event::TurnSettled { turn, ending, reply, error: None });
            self.note_what_is_missing(turn, report);
        }
        if state.is_waiting() {
            self.ask(*following.last()?, message, state == TaskState::AuthRequired);
        } else if canceling {
            let result = if state == TaskState::Canceled { CancelResult::Confirmed } else { CancelResult::Refused };
            self.settle_cancel(agent, id, result);
        }
        Some(())
    }

    /// Agents report a running total, of the task or of the turn, and each turn is charged with its share.
    fn count_tokens(&mut self, agent: &AgentName, id: &TaskId, report: &TaskReport) -> Option<()> {
        let turn = *self.state.task(agent, id)?.turns.last()?;
        if let Some(usage) = uncounted_usage(report.usage, self.state.task(agent, id)?.usage) {
            self.emit(Event::TokensReported { turn, usage });
        }
        let usage = uncounted_usage(report.turn_usage, self.state.turn(turn)?.received.usage)?;
        self.emit(Event::TokensReported { turn, usage });
        Some(())
    }

    pub(super) fn on_task_gone(&mut self, agent: &AgentName, id: &TaskId) -> Option<()> {
        let canceling = self.state.task(agent, id).filter(|task| !task.state.is_ended())?.is_canceling();
        self.emit(Event::TaskLost { agent: agent.clone(), task: id.clone() });
        for turn in self.turns_where(|turn| turn.is_in_task(agent, id) && turn.phase == Phase::Lost) {
            self.escalate(turn, Reason::TaskLost);
        }
        canceling.then(|| self.settle_cancel(agent, id, CancelResult::Unconfirmed))
    }

    pub(super) fn on_task_unreachable(&mut self, agent: &AgentName, id: &TaskId, detail: &str) -> Option<()> {
        let turn = self.turns_following(agent, id).pop()?;
        match self.state.task(agent, id)?.unreachable_since {
            None => self.emit(Event::ContactLost { agent: agent.clone(), task: id.clone(), detail: detail.into() }),
            Some(since) if self.now.since(since) < self.state.policy(agent).settle.max(RESTART_GRACE) => {}
            Some(_) if self.escalation(turn).is_none_or(|reason| reason == Reason::Stalled) => {
                self.escalate(turn, Reason::Unreachable)
            }
            Some(_) => {}
        }
        Some(())
    }

    fn regain_contact(&mut self, agent: &AgentName, id: &TaskId) {
        self.emit(Event::ContactRestored { agent: agent.clone(), task: id.clone() });
        for turn in self.turns_following(agent, id) {
            if self.escalation(turn) == Some(Reason::Unreachable) {
                self.close_escalation(turn);
            }
        }
    }

    pub(super) fn turns_following(&self, agent: &AgentName, id: &TaskId) -> Vec<TurnNumber> {
        self.turns_where(|turn| turn.phase == Phase::Following && turn.is_in_task(agent, id))
    }
}

fn uncounted_usage(total: Option<Usage>, counted: Option<Usage>) -> Option<Usage> {
    let total = total?;
    let counted = counted.unwrap_or_default();
    let remainder = |total: Option<u64>, counted: Option<u64>| {
        total.filter(|_| total > counted).map(|total| total - counted.unwrap_or(0))
    };
    let usage = Usage::new(
        remainder(total.input_tokens, counted.input_tokens),
        remainder(total.output_tokens, counted.output_tokens),
    );
    (usage != Usage::default()).then_some(usage)
}

/// The turn to follow again when a waiting task continues with no message from us, as it may after an authorization
/// given elsewhere.
fn turn_to_resume(state: &ConversationState, task: &Task, just_stopped: bool) -> Option<TurnNumber> {
    let turn = state.last_turn_in(task)?;
    let ended_by_itself = just_stopped && task.cancel.is_none();
    let resumes = match turn.phase {
        Phase::Settled(Ending::AuthRequired) if task.state.is_ended() => ended_by_itself,
        Phase::Settled(Ending::InputRequired) if task.state.is_ended() => {
            ended_by_itself && turn.answered_unknown_question()
        }
        Phase::Settled(Ending::InputRequired | Ending::AuthRequired) if !task.state.is_ended() => {
            just_stopped || !task.state.is_waiting()
        }
        _ => false,
    };
    resumes.then_some(turn.number)
}

/// Whether a report ends its task with the work not done. A request for authorization that ends so may have timed out.
fn ends_unfinished(report: &TaskReport) -> bool {
    report.updates.iter().filter_map(Update::status).any(|it| it.state.is_ended() && it.state != TaskState::Completed)
}

/// Whether a report shows a task past the question that we last saw it wait on.
pub(super) fn has_advanced(state: &ConversationState, agent: &str, report: &TaskReport) -> bool {
    let Some(task) = state.task(agent, &report.task) else { return false };
    let mut statuses = report.updates.iter().filter_map(Update::status);
    task.state.is_ended() || statuses.any(|it| !is_stale(state, task, it) && is_news(state, task, it, false))
}

/// Whether a status is older than the one on record. An end, or a question with a new id, is accepted whatever its
/// time, since the clocks of an agent's replicas can disagree.
fn is_stale(state: &ConversationState, task: &Task, status: &TaskStatus) -> bool {
    if task.state.is_ended() {
        return status.state != task.state;
    }
    let older = status.time.zip(task.state_time).is_some_and(|(time, known)| time < known);
    let id = status.message.as_ref().and_then(|message| message.id.as_ref());
    let asked = |id| task.questions.iter().filter_map(|it| state.question(*it)).any(|it| it.message.id.as_ref() == id);
    let is_new_question = || status.state.is_waiting() && id.is_some() && !asked(id);
    older && !status.state.is_ended() && !is_new_question()
}

/// Whether a status says anything new. `just_stopped` is set if the same report has already shown the task wait or end.
fn is_news(state: &ConversationState, task: &Task, status: &TaskStatus, just_stopped: bool) -> bool {
    let parts = status.message.as_ref().map_or(&[][..], |message| &message.parts);
    match status.state {
        _ if task.state.is_ended() => false,
        waiting if waiting.is_waiting() && just_stopped => waiting != task.state,
        waiting if waiting.is_waiting() => is_new_question(state, task, status, parts),
        // A working status can have the same timestamp as the question after it, so this may be the earlier one.
        _ if status.time.is_some() && status.time == task.state_time && still_asks(state, task) => {
            status.state.is_ended()
        }
        // The first time is kept, so that an older status can be told from a newer one.
        _ if task.state_time.is_none() && status.time.is_some() => true,
        other => other != task.state || (!parts.is_empty() && parts != task.progress),
    }
}

/// Whether a status is a wait with no message, from after the status on record.
fn is_wordless_wait(task: &Task, status: &TaskStatus) -> bool {
    let is_newer = status.time.zip(task.state_time).is_some_and(|(time, known)| time > known);
    is_newer && status.state.is_waiting() && status.message.as_ref().is_none_or(|message| message.parts.is_empty())
}

fn adds_progress(task: &Task, status: &TaskStatus) -> bool {
    task.state == status.state && status.message.as_ref().is_some_and(|message| !message.parts.is_empty())
}

/// Whether a task waits, and the agent has not shown that it has an answer.
fn still_asks(state: &ConversationState, task: &Task) -> bool {
    let answer = || state.turn(state.question(*task.questions.last()?)?.answered_by?);
    task.state.is_waiting() && answer().is_none_or(|turn| !turn.confirmed)
}

/// A waiting status is not always a new question. After an answer, agents go on showing the old question, or none.
fn is_new_question(state: &ConversationState, task: &Task, status: &TaskStatus, parts: &[Part]) -> bool {
    let Some(last) = task.questions.last().and_then(|id| state.question(*id)) else { return true };
    let worked = !task.state.is_waiting();
    if worked && last.answered_by.is_none() {
        return true;
    }
    let newer = status.time.zip(task.state_time).is_some_and(|(time, known)| time > known);
    let other_kind = last.authorization != (status.state == TaskState::AuthRequired);
    let text = reading::question_text(parts);
    let was_asked = |id| {
        asked::as_message(state, task, id, &text).iter().any(|it| it.message.id.as_ref() == id && it.text() == text)
    };
    match status.message.as_ref().and_then(|message| message.id.as_ref()) {
        _ if parts.is_empty() => other_kind || (worked && newer),
        id @ Some(_) => (worked && newer) || !was_asked(id),
        None if last.answered_by.is_none() => other_kind || last.text() != text,
        None => other_kind || last.text() != text || newer || (worked && status.time.is_none()),
    }
}
