//! What each agent did, read from a conversation's records: its response to each call, and how its tasks went on.
//!
//! Tasks are drawn from the folded state and not from the stored bytes, which may be in any protocol version and
//! lack every poll that showed nothing new.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use projections::{
    AgentName, CancelReply, Conversation, Direction, Event, Evidence, Failure, FailureKind, Finding, Inconsistent,
    Input, Lookup, Part, Record, Reply, TaskId, TaskState, Timestamp, TurnNumber, WithInputs,
};
use serde_json::Value;

use super::wire;

#[derive(Default)]
pub(super) struct Script {
    pub attempts: Vec<Attempt>,
    pub cancels: Vec<Cancel>,
    pub cannot_list: bool,
}

/// One recorded attempt to send a turn.
pub(super) struct Attempt {
    pub turn: TurnNumber,
    /// The message with its summary. None for a secret, which is not on record.
    pub parts: Option<Vec<Part>>,
    /// The task that it named.
    pub continues: Option<TaskId>,
    pub response: Response,
    /// How long after sending the agent first showed that it had the message. None if it never did.
    pub shown_after: Option<Duration>,
    /// The searches for it failed.
    pub unsearchable: bool,
    pub sequel: Sequel,
    /// A search came back without it.
    missed: bool,
}

/// One recorded request to cancel, with the reply to each of its rounds.
pub(super) struct Cancel {
    pub replies: Vec<CancelReply>,
    pub sequel: Sequel,
}

/// How a task went on after a call, until the next call about it.
#[derive(Default)]
pub(super) struct Sequel {
    pub task: Option<TaskId>,
    /// Each with how long after the call it may first be shown. Only failures take their recorded time.
    pub sights: Vec<(Duration, Sight)>,
    since: Timestamp,
}

/// What reading a task gives.
#[derive(Clone, PartialEq)]
pub(super) enum Sight {
    Task(Value),
    Gone,
    Unreadable,
}

#[derive(Clone)]
pub(super) enum Response {
    Task,
    Message(Value),
    /// A failure, with the response that showed it if there was one.
    Failed(Failure, Option<Evidence>),
    /// No response, for this long.
    Cut(Duration),
}

/// Where a task's news belongs.
#[derive(Clone, Copy)]
enum Call {
    Attempt(usize),
    Cancel(usize),
}

#[derive(Default)]
struct Author {
    state: Conversation,
    scripts: BTreeMap<AgentName, Script>,
    /// The last call about each task, and what it last showed.
    tasks: BTreeMap<(AgentName, TaskId), (Call, Option<Sight>)>,
    changed: BTreeSet<(AgentName, TaskId)>,
}

pub(super) fn write(records: &[Record]) -> Result<BTreeMap<AgentName, Script>, Inconsistent> {
    let mut author = Author::default();
    for record in records {
        for input in record.inputs() {
            author.hear(input, record);
        }
        for event in &record.events {
            // What came before a call must not be taken for its effect.
            if matches!(event, Event::AttemptStarted { .. } | Event::CancelRequested { .. }) {
                author.show_changes(record.time);
            }
            author.state.apply(event, record.time)?;
            author.follow(event, record);
        }
        author.show_changes(record.time);
    }
    Ok(author.scripts)
}

impl Author {
    fn script(&mut self, agent: &AgentName) -> &mut Script {
        self.scripts.entry(agent.clone()).or_default()
    }

    fn last_attempt(&mut self, turn: TurnNumber) -> Option<(usize, &mut Attempt)> {
        let script = self.scripts.get_mut(&self.state.turn(turn)?.agent)?;
        script.attempts.iter_mut().enumerate().rfind(|(_, attempt)| attempt.turn == turn)
    }

    fn hear(&mut self, input: &Input, record: &Record) -> Option<()> {
        match input {
            Input::Replied { turn, reply } => {
                let (_, attempt) = self.last_attempt(*turn)?;
                attempt.shown_after = Some(Duration::ZERO);
                attempt.response = match reply {
                    Reply::Task(_) => Response::Task,
                    Reply::Message { context, message, usage, .. } => {
                        Response::Message(wire::direct(context.as_ref(), message, *usage))
                    }
                };
            }
            Input::Searched { turn, finding: Finding::Unsupported, .. } => {
                self.script(&self.state.turn(*turn)?.agent.clone()).cannot_list = true;
            }
            Input::Searched { turn, finding, .. } => {
                let (_, attempt) = self.last_attempt(*turn)?;
                match finding {
                    Finding::Found(_) if attempt.missed => {
                        attempt.shown_after = Some(record.time.since(attempt.sequel.since));
                    }
                    Finding::Found(_) => attempt.shown_after = Some(Duration::ZERO),
                    Finding::Inconclusive(_) | Finding::NotRecent => {
                        (attempt.missed, attempt.unsearchable) = (true, !attempt.missed)
                    }
                    _ => attempt.missed = true,
                }
            }
            _ => {}
        }
        Some(())
    }

    fn follow(&mut self, event: &Event, record: &Record) -> Option<()> {
        match event {
            Event::TurnAccepted { agent, .. } => drop(self.script(agent)),
            Event::AttemptStarted { turn } => self.start(*turn, record.time)?,
            Event::AttemptFailed { turn, failure } => self.fail(*turn, failure, record)?,
            Event::TurnLinked { turn, task, .. } => {
                let agent = self.state.turn(*turn)?.agent.clone();
                let (index, attempt) = self.last_attempt(*turn)?;
                attempt.sequel.task = Some(task.clone());
                self.tasks.insert((agent.clone(), task.clone()), (Call::Attempt(index), None));
                self.changed.insert((agent, task.clone()));
            }
            Event::CancelRequested { agent, task } => {
                let (cancels, since) = (&mut self.script(agent).cancels, record.time);
                let call = Call::Cancel(cancels.len());
                let sequel = Sequel { task: Some(task.clone()), sights: Vec::new(), since };
                cancels.push(Cancel { replies: Vec::new(), sequel });
                self.tasks.insert((agent.clone(), task.clone()), (call, None));
            }
            Event::CancelAnswered { agent, task, reply } => {
                let mut cancels = self.script(agent).cancels.iter_mut();
                cancels.rfind(|cancel| cancel.sequel.task.as_ref() == Some(task))?.replies.push(reply.clone());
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
        let attempts = &mut self.scripts.get_mut(&turn.agent)?.attempts;
        if let Some(task) = &turn.task {
            self.tasks.insert((turn.agent.clone(), task.clone()), (Call::Attempt(attempts.len()), None));
        }
        attempts.push(Attempt {
            turn: number,
            parts: (!turn.submission.secret).then(|| turn.sent_parts().cloned().collect()),
            continues: turn.task.clone(),
            response: Response::Cut(Duration::ZERO),
            shown_after: None,
            unsearchable: false,
            sequel: Sequel { task: turn.task.clone(), sights: Vec::new(), since },
            missed: false,
        });
        Some(())
    }

    fn fail(&mut self, turn: TurnNumber, failure: &Failure, record: &Record) -> Option<()> {
        // Otherwise it was a crash or a restore, which leaves the same doubt as a connection cut at once.
        record.inputs().iter().find(|input| matches!(input, Input::Failed { .. }))?;
        // A failure to fetch the card has no attempt of its own.
        if self.state.turn(turn)?.attempts.last()?.endpoint.is_none() {
            self.start(turn, record.time)?;
        }
        let (_, attempt) = self.last_attempt(turn)?;
        let evidence = record.wire.iter().find(|it| it.direction == Direction::Received).cloned();
        let silent = failure.code.is_none() && evidence.as_ref().is_none_or(|it| it.body.is_empty());
        attempt.response = match failure.kind {
            FailureKind::Unknown if silent => Response::Cut(record.time.since(attempt.sequel.since)),
            _ => Response::Failed(failure.clone(), evidence),
        };
        Some(())
    }

    fn show_changes(&mut self, now: Timestamp) {
        for key in std::mem::take(&mut self.changed) {
            self.show(&key, now);
        }
    }

    fn show(&mut self, key: &(AgentName, TaskId), now: Timestamp) -> Option<()> {
        let (task, (call, last)) = (self.state.task(&key.0, &key.1)?, self.tasks.get_mut(key)?);
        let sight = match task.state {
            TaskState::Lost => Sight::Gone,
            _ if task.unreachable_since.is_some() => Sight::Unreadable,
            _ => Sight::Task(wire::task(&self.state, task)),
        };
        let script = self.scripts.get_mut(&key.0)?;
        let (sequel, unseen) = match *call {
            Call::Attempt(index) => {
                let attempt = script.attempts.get_mut(index)?;
                // While an answer was not to be found, its task showed nothing of it either.
                (&mut attempt.sequel, attempt.shown_after.filter(|_| attempt.continues.is_some()))
            }
            Call::Cancel(index) => (&mut script.cancels.get_mut(index)?.sequel, None),
        };
        let after = if *last == Some(Sight::Unreadable) { now.since(sequel.since) } else { unseen.unwrap_or_default() };
        (last.replace(sight.clone()).as_ref() != Some(&sight)).then(|| sequel.sights.push((after, sight)))
    }
}
