//! A turn whose answer is incomplete or stalled is escalated to a person, and is never reported as a plain success.

use projections::{
    AgentName, Artifact, ConversationState, Event, Lookup, Phase, Reason, TaskReport, TaskState, Turn, TurnNumber,
    Update,
    reading::{self, Omission, is_result, new_artifacts},
};

use super::Decider;

/// Whether a turn has recorded as much of its task's output as it may. From then on, only the outcome is recorded.
pub(super) fn is_over_output_limit(state: &ConversationState, turn: &Turn) -> bool {
    turn.received.bytes > state.policy(&turn.agent).turn_limit
}

/// Whether an artifact that was too large might be kept under the limit now in force.
pub(super) fn awaits_fetch(state: &ConversationState, turn: &Turn) -> bool {
    turn.omissions().any(|(_, omission)| omission.limit < state.policy(&turn.agent).artifact_limit)
}

impl Decider<'_> {
    pub(super) fn note_gap(&mut self, turn: TurnNumber, why: String) {
        if self.state.turn(turn).is_some_and(|turn| turn.received.gap.as_ref() != Some(&why)) {
            self.emit(Event::GapNoted { turn, why: Some(why) });
        }
        self.escalate(turn, Reason::Incomplete);
    }

    fn close_gap(&mut self, turn: TurnNumber) {
        self.emit(Event::GapNoted { turn, why: None });
        self.close_escalation(turn);
    }

    /// Raises or closes the escalations of a turn whose task is still working.
    pub(super) fn check_progress(&mut self, number: TurnNumber, report: &TaskReport) -> Option<()> {
        let turn = self.state.turn(number).filter(|turn| turn.phase == Phase::Following && self.state.is_open())?;
        let policy = self.state.policy(&turn.agent);
        let is_stalled = self.now.since(turn.received.last_at) >= policy.stall_after;
        match self.escalation(number) {
            _ if is_over_output_limit(self.state, turn) => {
                let limit = policy.turn_limit;
                self.note_gap(number, format!("its task's output is over the limit of {limit} set by `limits.turn`"));
            }
            _ if report.updates.is_empty() && report.unread.is_some() => self.note_gap(number, report.unread.clone()?),
            Some(Reason::Incomplete) if !report.updates.is_empty() => self.close_gap(number),
            Some(Reason::Stalled) if !is_stalled => self.close_escalation(number),
            None if is_stalled => self.escalate(number, Reason::Stalled),
            _ => {}
        }
        Some(())
    }

    /// Notes any gap in the answer of a turn that `report` has just settled.
    pub(super) fn note_what_is_missing(&mut self, number: TurnNumber, report: &TaskReport) -> Option<()> {
        let turn = self.state.turn(number).filter(|turn| turn.escalation.is_none())?;
        let omitted = new_artifacts(self.state, turn).into_iter().find_map(|(artifact, _)| why_omitted(artifact));
        let flooded = turn.received.gap.clone().filter(|_| is_over_output_limit(self.state, turn));
        let lost =
            || lost_with_history(self.state, turn, report).or_else(|| lost_with_stream(self.state, turn, report));
        match omitted.or(flooded).or_else(lost) {
            Some(why) => self.note_gap(number, why),
            None if turn.received.gap.is_some() => self.emit(Event::GapNoted { turn: number, why: None }),
            None => {}
        }
        Some(())
    }

    /// Takes from a snapshot the artifacts that were too large for the task's settled turns.
    pub(super) fn fetch_omitted(&mut self, agent: &AgentName, report: &TaskReport) -> Option<()> {
        let Update::Snapshot { artifacts: shown, .. } = report.updates.last()? else { return None };
        let is_of_task = |turn: &Turn| turn.is_in_task(agent, &report.task);
        for number in self.turns_where(|turn| turn.is_settled() && awaits_fetch(self.state, turn) && is_of_task(turn)) {
            let turn = self.state.turn(number)?;
            let is_wanted =
                |artifact: &&Artifact| turn.omissions().any(|it| it.0.id == artifact.id && it.0 != *artifact);
            for artifact in shown.iter().filter(is_wanted).cloned().collect::<Vec<_>>() {
                self.emit(Event::ArtifactFetched { turn: number, artifact });
            }
            match self.state.turn(number)?.received.artifacts.iter().find_map(why_omitted) {
                Some(why) => self.note_gap(number, why),
                None => self.close_gap(number),
            }
        }
        Some(())
    }
}

fn why_omitted(artifact: &Artifact) -> Option<String> {
    Some(format!("the artifact {} {}", artifact.name.as_ref().unwrap_or(&artifact.id), Omission::of(artifact)?))
}

fn has_result(state: &ConversationState, turn: &Turn) -> bool {
    new_artifacts(state, turn).iter().any(|(artifact, _)| is_result(artifact))
}

/// Whether an ended task shows a turn's answer outside its history. An artifact that an earlier turn made is none.
fn shows_answer(state: &ConversationState, turn: &Turn, report: &TaskReport) -> bool {
    let closing = report.status().and_then(|status| status.message.as_ref());
    closing.is_some_and(|closing| reading::is_answer(&closing.parts))
        || (report.shows_result() && has_result(state, turn))
}

/// Why a turn may lack an answer that was only in its task's history, if it may.
fn lost_with_history(state: &ConversationState, turn: &Turn, report: &TaskReport) -> Option<String> {
    report.status().filter(|status| report.history_lost && status.state == TaskState::Completed)?;
    let has_come = has_result(state, turn) || !reading::is_only_progress(&turn.received.progress);
    let came_on_stream = !report.polled && has_come;
    let is_lost = !shows_answer(state, turn, report) && !came_on_stream;
    is_lost.then(|| "the agent forgot the task before its history was read".to_owned())
}

/// Why a turn lacks some of an answer that was only on its stream, if it does.
fn lost_with_stream(state: &ConversationState, turn: &Turn, report: &TaskReport) -> Option<String> {
    report.status().filter(|status| report.polled && status.state == TaskState::Completed)?;
    let was_streamed =
        !turn.submission.detached && state.threads().get(&turn.agent)?.route.as_ref().is_none_or(|it| it.streaming);
    let had_begun = was_streamed && (has_result(state, turn) || reading::is_running_text(&turn.received.progress));
    let keeps_history = report.history.as_ref().is_some_and(|history| !history.said.is_empty());
    // A turn that has said nothing of its own may only have confirmed an earlier turn's result.
    let keeps_some = shows_answer(state, turn, report) || keeps_history || (!had_begun && report.shows_result());
    let cut = || had_begun.then(|| "its stream ended before its task did, and the agent has kept no answer".to_owned());
    report.unread.clone().or_else(|| turn.received.gap.clone()).or_else(cut).filter(|_| !keeps_some)
}
