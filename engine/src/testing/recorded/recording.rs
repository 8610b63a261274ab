//! What each agent did, read from a conversation's records: its response to each call, and how its tasks went on.
//!
//! Tasks are drawn from the folded state and not from the stored bytes, which may be in any protocol version and
//! lack every poll that showed nothing new.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use projections::{
    AgentName, CancelReply, ConversationState, Direction, Event, Evidence, Failure, FailureKind, Finding, Inconsistent,
    Input, Lookup, Part, Record, Reply, TaskId, TaskState, Timestamp, TurnNumber, WithInputs,
};
use serde_json::Value;
use wire::WireMessage;

use super::replies;

#[derive(Default)]
pub(super) struct Recording {
    pub attempts: Vec<RecordedAttempt>,
    pub cancels: Vec<RecordedCancel>,
    pub cannot_list: bool,
}

/// One recorded attempt to send a turn.
pub(super) struct RecordedAttempt {
    pub turn: TurnNumber,
    /// The message with its summary. None for a secret, which is not on record.
    pub parts: Option<Vec<Part>>,
    /// The task that it named.
    pub continues: Option<TaskId>,
    pub response: RecordedResponse,
    /// How long after sending the agent first showed that it had the message. None if it never did.
    pub shown_after: Option<Duration>,
    /// The searches for it failed.
    pub unsearchable: bool,
    pub timeline: TaskTimeline,
    /// A search came back without it.
    missed: bool,
}

/// One recorded request to cancel, with the reply to each of its rounds.
pub(super) struct RecordedCancel {
    pub replies: Vec<CancelReply>,
    pub timeline: TaskTimeline,
}

/// How a task went on after a call, until the next call about it.
pub(super) struct TaskTimeline {
    pub task: Option<TaskId>,
    /// Each with how long after the call it may first be shown. Only failures take their recorded time.
    pub reads: Vec<(Duration, TaskRead)>,
    since: Timestamp,
}

/// What reading a task gives.
#[derive(Clone, PartialEq)]
pub(super) enum TaskRead {
    Task(Value),
    Gone,
    Unreadable,
}

pub(super) enum RecordedResponse {
    Task,
    Message(WireMessage),
    /// A failure, with the response that showed it if there was one.
    Failed(Failure, Option<Evidence>),
    /// No response, for this long.
    Cut(Duration),
}

/// The call whose timeline a change in a task is added to.
#[derive(Clone, Copy)]
enum CallIndex {
    Attempt(usize),
    Cancel(usize),
}

#[derive(Default)]
struct RecordingBuilder {
    state: ConversationState,
    recordings: BTreeMap<AgentName, Recording>,
    /// The last call about each task, and what it last showed.
    tasks: BTreeMap<(AgentName, TaskId), (CallIndex, Option<TaskRead>)>,
    changed: BTreeSet<(AgentName, TaskId)>,
}

pub(super) fn of_each_agent(records: &[Record]) -> Result<BTreeMap<AgentName, Recording>, Inconsistent> {
    let mut builder = RecordingBuilder::default();
    for record in records {
        for input in record.inputs() {
            builder.note_input(input, record);
        }
        for event in &record.events {
            // What came before a call must not be taken for its effect.
            if matches!(event, Event::AttemptStarted { .. } | Event::CancelRequested { .. }) {
                builder.show_changes(record.time);
            }
            builder.state.apply(event, record.time)?;
            builder.note_event(event, record);
        }
        builder.show_changes(record.time);
    }
    Ok(builder.recordings)
}

impl RecordingBuilder {
    fn recording(&mut self, agent: &AgentName) -> &mut Recording {
        self.recordings.entry(agent.clone()).or_default()
    }

    fn last_attempt(&mut self, turn: TurnNumber) -> Option<(usize, &mut RecordedAttempt)> {
        let recording = self.recordings.get_mut(&self.state.turn(turn)?.agent)?;
        recording.attempts.iter_mut().enumerate().rfind(|(_, attempt)| attempt.turn == turn)
    }

    fn note_input(&mut self, input: &Input, record: &Record) -> Option<()> {
        match input {
            Input::Replied { turn, reply } => {
                let (_, attempt) = self.last_attempt(*turn)?;
                attempt.shown_after = Some(Duration::ZERO);
                attempt.response = match reply {
                    Reply::Task(_) => RecordedResponse::Task,
                    Reply::Message { context, message, usage, .. } => {
                        RecordedResponse::Message(replies::direct(context.as_ref(), message, *usage))
                    }
                };
            }
            Input::Searched { turn, finding: Finding::Unsupported, .. } => {
                self.recording(&self.state.turn(*turn)?.agent.clone()).cannot_list = true;
            }
            Input::Searched { turn, finding, .. } => {
                let (_, attempt) = self.last_attempt(*turn)?;
                match finding {
                    Finding::Found(_) if attempt.missed => {
                        attempt.shown_after = Some(record.time.since(attempt.timeline.since));
                    }
                    Finding::Found(_) => attempt.shown_after = Some(Duration::ZERO),
                    Finding::Inconclusive(_) | Finding::NotRecent => {
                        attempt.unsearchable = !attempt.missed;
                        attempt.missed = true;
                    }
                    _ => attempt.missed = true,
                }
            }
            _ => {}
        }
        Some(())
    }

    fn note_event(&mut self, event: &Event, record: &Record) -> Option<()> {
        match event {
            Event::TurnAccepted { agent, .. } => drop(self.recording(agent)),
            Event::AttemptStarted { turn } => self.start(*turn, record.time)?,
            Event::AttemptFailed { turn, failure } => self.fail(*turn, failure, record)?,
            Event::TurnLinked { turn, task, .. } => {
                let agent = self.state.turn(*turn)?.agent.clone();
                let (index, attempt) = self.last_attempt(*turn)?;
                attempt.timeline.task = Some(task.clone());
                self.tasks.insert((agent.clone(), task.clone()), (CallIndex::Attempt(index), None));
                self.changed.insert((agent, task.clone()));
            }
            Event::CancelRequested { agent, task } => {
                let cancels = &mut self.recording(agent).cancels;
                let call = CallIndex::Cancel(cancels.len());
                let timeline = TaskTimeline { task: Some(task.clone()), reads: Vec::new(), since: record.time };
                cancels.push(RecordedCancel { replies: Vec::new(), timeline });
                self.tasks.insert((agent.clone(), task.clone()), (call, None));
            }
            Event::CancelAnswered { agent, task, reply } => {
                let mut cancels = self.recording(agent).cancels.iter_mut();
                cancels.rfind(|cancel| cancel.timeline.task.as_ref() == Some(task))?.replies.push(reply.clone());
            }
            Event::TokensReported { turn, .. } => {
                let turn = self.state.turn(*turn)?;
                self.changed.insert((turn.agent.clone(), turn.task.clone()?));
            }
            Event::TaskChanged { agent, task, .. }
            | Event::ArtifactSet { agent, task, .. }
            | Event::ArtifactExtended { agent, task, .. }
            | Event::ContactLost { agent, task, .. }
            | Event::ContactRestored { agent, task }
            | Event::TaskLost { agent, task } => drop(self.changed.insert((agent.clone(), task.clone()))),
            _ => {}
        }
        Some(())
    }

    /// Until the record says otherwise, an attempt drew no response.
    fn start(&mut self, number: TurnNumber, since: Timestamp) -> Option<()> {
        let turn = self.state.turn(number)?;
        let attempts = &mut self.recordings.get_mut(&turn.agent)?.attempts;
        if let Some(task) = &turn.task {
            self.tasks.insert((turn.agent.clone(), task.clone()), (CallIndex::Attempt(attempts.len()), None));
        }
        attempts.push(RecordedAttempt {
            turn: number,
            parts: (!turn.submission.secret).then(|| turn.sent_parts().cloned().collect()),
            continues: turn.task.clone(),
            response: RecordedResponse::Cut(Duration::ZERO),
            shown_after: None,
            unsearchable: false,
            timeline: TaskTimeline { task: turn.task.clone(), reads: Vec::new(), since },
            missed: false,
        });
        Some(())
    }

    fn fail(&mut self, turn: TurnNumber, failure: &Failure, record: &Record) -> Option<()> {
        // With no such input it was a crash or a restore, which is played as a connection that is cut at once.
        record.inputs().iter().find(|input| matches!(input, Input::Failed { .. }))?;
        // A failure to fetch the card has no attempt of its own.
        if self.state.turn(turn)?.attempts.last()?.endpoint.is_none() {
            self.start(turn, record.time)?;
        }
        let (_, attempt) = self.last_attempt(turn)?;
        let evidence = record.wire.iter().find(|it| it.direction == Direction::Received).cloned();
        let silent = failure.code.is_none() && evidence.as_ref().is_none_or(|it| it.body.is_empty());
        attempt.response = match failure.kind {
            FailureKind::Unknown if silent => RecordedResponse::Cut(record.time.since(attempt.timeline.since)),
            _ => RecordedResponse::Failed(failure.clone(), evidence),
        };
        Some(())
    }

    fn show_changes(&mut self, now: Timestamp) {
        for key in std::mem::take(&mut self.changed) {
            self.show(&key, now);
        }
    }

    fn show(&mut self, key: &(AgentName, TaskId), now: Timestamp) -> Option<()> {
        let task = self.state.task(&key.0, &key.1)?;
        let (call, last) = self.tasks.get_mut(key)?;
        let read = match task.state {
            TaskState::Lost => TaskRead::Gone,
            _ if task.unreachable_since.is_some() => TaskRead::Unreadable,
            _ => TaskRead::Task(replies::task(&self.state, task)),
        };
        let recording = self.recordings.get_mut(&key.0)?;
        let (timeline, unseen) = match *call {
            CallIndex::Attempt(index) => {
                let attempt = recording.attempts.get_mut(index)?;
                // While an answer was not to be found, its task showed nothing of it either.
                (&mut attempt.timeline, attempt.shown_after.filter(|_| attempt.continues.is_some()))
            }
            CallIndex::Cancel(index) => (&mut recording.cancels.get_mut(index)?.timeline, None),
        };
        let after =
            if *last == Some(TaskRead::Unreadable) { now.since(timeline.since) } else { unseen.unwrap_or_default() };
        (last.replace(read.clone()).as_ref() != Some(&read)).then(|| timeline.reads.push((after, read)))
    }
}
