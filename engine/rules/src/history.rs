//! Reads a task's history once the task waits or has ended. It may hold an answer or a question that is nowhere else,
//! and it shows whether the task has our message.

use std::{borrow::Cow, collections::HashSet};

use projections::{
    ConversationState, Event, HistoryMatch, Lookup, Message, Part, TaskHistory, TaskReport, TaskStatus, Turn,
    TurnNumber,
    reading::{self, Approval, Omission, is_result, new_artifacts},
};

use super::{Decider, asked};

impl Decider<'_> {
    pub(super) fn read_history(&mut self, number: TurnNumber, report: &TaskReport) -> Option<()> {
        let turn = self.state.turn(number)?;
        // The end of a forgotten history must not take the place of all that was heard before.
        let would_replace = report.history_lost && !reading::is_only_progress(&turn.received.progress);
        let history = report.history.as_ref().filter(|_| !would_replace)?;
        let is_left_out = matches!(history.receipt, HistoryMatch::Missing | HistoryMatch::Others);
        let is_doubted = is_left_out && turn.confirmed && turn.answers().is_some();
        // The text of artifacts is the answer, unless they may be only what a stream gave before it was cut.
        let has_prose = new_artifacts(self.state, turn).iter().any(|(artifact, _)| reading::has_prose(artifact));
        if !has_prose || (report.polled && !report.shows_result()) {
            // A task that went on after a login has that request in its history too.
            let task = self.state.task_of(turn)?;
            let was_asked = |parts: &[Part]| {
                asked::with_parts(self.state, task, parts).iter().any(|question| question.message.parts == parts)
            };
            let said = replies_to(self.state, turn, history).filter(|message| !was_asked(&message.parts));
            let parts: Vec<_> = said.flat_map(|message| message.parts.clone()).collect();
            // A request was not yet a question when the history that holds it was first read.
            let has_request = || {
                let mut requests =
                    task.questions.iter().filter_map(|id| Some(&self.state.question(*id)?.message.parts));
                requests.any(|parts| !parts.is_empty() && turn.received.history.ends_with(parts))
            };
            if (report.status().is_some_and(|it| it.state.is_ended()) && has_request())
                || (!parts.is_empty() && parts != turn.received.progress)
            {
                self.emit(Event::HistoryRead { turn: number, parts });
            }
        }
        is_doubted.then(|| self.emit(Event::DeliveryDoubted { turn: number }))
    }
}

/// The messages of a history that reply to this turn. If the history lacks the turn's own message, those that earlier
/// turns received are left out.
fn replies_to<'a>(
    state: &'a ConversationState,
    turn: &'a Turn,
    history: &'a TaskHistory,
) -> impl Iterator<Item = &'a Message> {
    let is_anchored = history.receipt == HistoryMatch::Shown;
    let answered = turn.answers().and_then(|id| state.question(id)).filter(|_| !is_anchored);
    let is_that_question = |message: &Message| answered.is_some_and(|asked| asked.message.parts == message.parts);
    let start = history.said.iter().position(is_that_question).map_or(0, |index| index + 1);
    let earlier = state.task_of(turn).into_iter().flat_map(|task| &task.turns).filter(|it| **it != turn.number);
    let earlier = earlier.filter_map(|number| state.turn(*number));
    let is_known = move |part: &Part| {
        earlier.clone().any(|turn| turn.received.progress.contains(part) || turn.received.history.contains(part))
    };
    // A stream marks reasoning and the history does not, so reasoning is recognised here by its text.
    let marked = turn.received.progress.iter().filter(|part| !part.is_content()).filter_map(Part::as_text);
    let thoughts: HashSet<_> = marked.filter(|text| !text.trim().is_empty()).collect();
    let is_thought = move |part: &Part| part.is_content() && part.as_text().is_some_and(|text| thoughts.contains(text));
    let new = history.said[start..].iter().filter(move |message| is_anchored || !message.parts.iter().all(&is_known));
    new.filter(move |message| !message.parts.iter().all(&is_thought))
}

/// If a waiting status has no question in it, fills one in from the artifacts, the history or the progress messages.
pub(super) fn with_question<'a>(
    state: &ConversationState,
    turn: Option<&Turn>,
    status: &'a TaskStatus,
    history: Option<&TaskHistory>,
) -> Cow<'a, TaskStatus> {
    let says_what = |message: &Message| !reading::question_text(&message.parts).is_empty();
    let is_blank = !status.message.as_ref().is_some_and(|it| says_what(it) || it.parts.iter().any(Part::is_content));
    let Some(turn) = turn.filter(|_| status.state.is_waiting() && is_blank) else { return Cow::Borrowed(status) };
    let mut results = new_artifacts(state, turn);
    results.retain(|(artifact, _)| is_result(artifact) && Omission::of(artifact).is_none());
    let in_artifact = results.chunk_by(|a, b| a.0.name == b.0.name).next_back().and_then(|run| {
        let (artifact, last) = run.last()?;
        let all: Vec<_> = run.iter().flat_map(|(_, parts)| parts.to_vec()).collect();
        let parts = if reading::is_running_text(&all) { all } else { last.to_vec() };
        Some(Message::new(Some(artifact.id.as_str().into()), parts))
    });
    let in_history = || {
        let said: Vec<_> = replies_to(state, turn, history?).collect();
        let parts: Vec<_> = said.iter().flat_map(|message| message.parts.clone()).collect();
        Some(Message::new(said.last()?.id.clone(), reading::last_utterance(&parts).to_vec()))
    };
    let in_progress = || Some(Message::new(None, reading::last_utterance(&turn.received.progress).to_vec()));
    let in_words = in_history().filter(says_what).or_else(|| in_progress().filter(says_what));
    // An artifact may be a result that came before the question, so a message with a question mark is preferred.
    let asks = |message: &Message| reading::question_text(&message.parts).contains(['?', '？', '؟']);
    let is_request = in_artifact.as_ref().is_some_and(|it| Approval::of(&it.parts).is_some());
    let found = if in_words.as_ref().is_some_and(asks) && !is_request { in_words } else { in_artifact.or(in_words) };
    found.map_or(Cow::Borrowed(status), |message| Cow::Owned(TaskStatus { message: Some(message), ..status.clone() }))
}
