//! A hosted context: which messages it takes, what its worker may report, and what a crash or its end does to it.
//!
//! These rules are there without the `host` feature too, so that any program can expire or replay such a context.

pub mod address;
#[cfg(test)]
mod tests;

use projections::{
    Artifact, Budget, ConversationState, Event, Lookup, Part, Seed, Status, TaskId, TaskState,
    hosted::{Arrival, Conclusion, HostCommand, HostEvent, HostedContext, HostedTask, WorkerReport},
};

use super::{Decider, Refusal, secrets::PLACEHOLDER};
pub use crate::plan::HostedWork;

/// A turn that is cut short this often is probably what brings the process down.
const MOST_TRIES: u32 = 5;

/// What the caller is told of a turn that was cut short and does not run again.
pub const INTERRUPTED: &str = "The agent stopped while it was working on this. The work may have been done in part.";

/// What came of a command.
pub type Ruling = Result<Granted, Denied>;

/// A command was carried out, now or earlier.
#[derive(Clone, Debug, PartialEq)]
pub struct Granted {
    pub task: TaskId,
    /// Set if the command began a run, which whoever gave it must now carry out.
    pub run: Option<u32>,
}

/// Why a command changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denied {
    /// It may exist, and be another caller's.
    UnknownTask,
    WrongContext,
    TaskEnded,
    TaskWorking,
    ContextEnded,
    /// The name and value of the limit.
    Over(&'static str, u64),
    /// The run that reports is no longer the task's.
    Superseded,
    /// Another task has set the context's state since it was read.
    StateChanged,
    /// Another replica has just taken the same message into another context.
    TakenElsewhere,
}

/// The context, if it is this caller's.
pub fn context_of<'a>(state: &'a ConversationState, caller: Option<&str>) -> Option<&'a HostedContext> {
    state.hosted().filter(|context| context.caller.as_deref() == caller)
}

/// The ways to end an ended task's conversation, to be tried in order. `Done` is refused while anything in it is open.
pub fn endings_for(task: &HostedTask) -> &'static [Status] {
    if task.state == TaskState::Completed { &[Status::Done, Status::Abandoned] } else { &[Status::Abandoned] }
}

/// If a message answers a request for authorization, takes its content out, before anything can record it.
///
/// That holds for a message that will be turned away too, since it is recorded if it finds that the context has expired.
pub(super) fn conceal(state: &ConversationState, command: &mut HostCommand) {
    let HostCommand::Receive(arrival) = command else { return };
    let Some(context) = state.hosted() else { return };
    let task = arrival.task.as_ref().and_then(|task| context.task(task));
    let repeats_secret = |task: &HostedTask| task.received().any(|it| it.secret && it.id == arrival.message.id);
    if task.is_some_and(|task| task.state == TaskState::AuthRequired) || context.tasks.iter().any(repeats_secret) {
        let message = &mut arrival.message;
        message.parts = vec![Part::text(PLACEHOLDER)];
        message.secret = true;
        message.extra.clear();
    }
}

impl Decider<'_> {
    pub(super) fn host(&mut self, command: &HostCommand) -> Ruling {
        match command {
            HostCommand::Receive(arrival) => self.receive(arrival),
            HostCommand::Cancel { caller, task: id } => {
                match self.callers_task(caller.as_deref(), id)?.state {
                    TaskState::Canceled => {}
                    state if state.is_ended() => return Err(Denied::TaskEnded),
                    _ => self.conclude_hosted(id, Conclusion::new(TaskState::Canceled, [])),
                }
                Ok(Granted { task: id.clone(), run: None })
            }
            HostCommand::Rerun { task, replica } => {
                self.hosted_task(task).filter(|task| task.progress.queued).ok_or(Denied::Superseded)?;
                self.emit(Event::Hosted(HostEvent::RunRestarted { task: task.clone(), replica: *replica }));
                Ok(self.started(task))
            }
            HostCommand::Interrupt { task: id, run } => {
                self.hosted_task(id).filter(|task| task.run() == Some(*run)).ok_or(Denied::Superseded)?;
                self.interrupt_hosted(|task| task.id == *id);
                Ok(Granted { task: id.clone(), run: None })
            }
            HostCommand::Closed { task } => {
                self.hosted_task(task).and_then(HostedTask::left_open).ok_or(Denied::Superseded)?;
                self.emit(Event::Hosted(HostEvent::ConversationClosed { task: task.clone() }));
                Ok(Granted { task: task.clone(), run: None })
            }
            HostCommand::Report { task, run, report } => {
                self.take_report(task, *run, report).map(|()| Granted { task: task.clone(), run: None })
            }
        }
    }

    /// A repeat comes before every other rule, so that it finds its task whatever has happened since.
    fn receive(&mut self, arrival: &Arrival) -> Ruling {
        let caller = arrival.caller.as_deref();
        let terms = arrival.terms;
        let context = context_of(self.state, caller);
        if let Some(task) = context.and_then(|context| context.task_with(&arrival.message.id)) {
            return Ok(Granted { task: task.id.clone(), run: None });
        }
        let within =
            |name, limit: u64, wanted: u64| if wanted > limit { Err(Denied::Over(name, limit)) } else { Ok(()) };
        let task = match &arrival.task {
            Some(id) => {
                let task = self.callers_task(caller, id)?;
                if arrival.context.as_ref().is_some_and(|named| context.is_none_or(|it| it.context_id != *named)) {
                    return Err(Denied::WrongContext);
                } else if !task.state.is_waiting() {
                    return Err(if task.is_working() { Denied::TaskWorking } else { Denied::TaskEnded });
                }
                within("messages_per_task", terms.messages_per_task.into(), task.received().count() as u64 + 1)?;
                id.clone()
            }
            None if self.state.exists() && (context.is_none() || !self.state.is_open()) => {
                return Err(Denied::ContextEnded);
            }
            None => {
                let tasks = context.map_or(0, |context| context.tasks.len()) as u64;
                within("tasks_per_context", terms.tasks_per_context.into(), tasks + 1)?;
                address::new_task(arrival)
            }
        };
        let held = context.map_or(0, |it| it.bytes.saturating_add(it.output_bytes));
        within("context_bytes", terms.context_bytes, arrival.bytes.saturating_add(held))?;

        if !self.state.exists() {
            self.open_hosted(arrival);
        }
        self.emit(Event::Hosted(HostEvent::MessageReceived {
            task: task.clone(),
            message: arrival.message.clone(),
            key: address::message_key(arrival),
            bytes: arrival.bytes,
            // A person may have extended it further.
            deadline: self.state.deadline.max(self.now + terms.context_ttl),
            rerunnable: terms.rerunnable,
            tentative: arrival.patient && arrival.task.is_none(),
            replica: arrival.replica,
        }));
        Ok(self.started(&task))
    }

    fn open_hosted(&mut self, arrival: &Arrival) {
        let Arrival { agent, caller, trace, terms, .. } = arrival;
        let context = address::context(arrival);
        let id = address::of_context(agent, caller.as_deref(), &context);
        let deadline = self.now + terms.context_ttl;
        self.emit(Event::Opened { id, budget: Budget::default(), deadline, seed: Seed::default(), trace: *trace });
        self.emit(Event::Hosted(HostEvent::ContextOpened { agent: agent.clone(), caller: caller.clone(), context }));
        self.add_subjects(&caller.iter().cloned().collect());
    }

    fn take_report(&mut self, id: &TaskId, run: u32, report: &WorkerReport) -> Result<(), Denied> {
        let known = self.hosted_task(id).filter(|task| task.run() == Some(run)).ok_or(Denied::Superseded)?;
        let task = id.clone();
        let event = match report.clone() {
            WorkerReport::Progress(parts) => HostEvent::Progressed { task, parts },
            WorkerReport::Artifact(artifact) if known.artifacts.contains(&artifact) => return Ok(()),
            WorkerReport::Artifact(artifact) => HostEvent::ArtifactSet { task, artifact },
            WorkerReport::Chunk { artifact, parts } if known.artifacts.iter().any(|known| known.id == artifact) => {
                HostEvent::ArtifactExtended { task, artifact, parts }
            }
            WorkerReport::Chunk { artifact, parts } => {
                HostEvent::ArtifactSet { task, artifact: Artifact::new(artifact, parts) }
            }
            WorkerReport::State { read, value } => match self.state.hosted().filter(|it| it.state_version == read) {
                Some(context) if context.state == value => return Ok(()),
                Some(_) => HostEvent::StateSet { task, value },
                None => return Err(Denied::StateChanged),
            },
            WorkerReport::Subject(subject) => {
                self.add_subjects(&[subject].into());
                return Ok(());
            }
            WorkerReport::Conversation(_) if known.conversation.is_some() => return Ok(()),
            WorkerReport::Conversation(conversation) => HostEvent::ConversationOpened { task, conversation },
            WorkerReport::Conclusion(conclusion) => {
                // A caller that has been shown a task must see it end, so the reply becomes its closing message.
                let direct = conclusion.direct && known.progress.tentative;
                HostEvent::Concluded { task, conclusion: Conclusion { direct, ..conclusion } }
            }
        };
        self.emit(Event::Hosted(event));
        Ok(())
    }

    /// Deals with the running turns whose process `is_gone`.
    pub(super) fn interrupt_hosted(&mut self, is_gone: impl Fn(&HostedTask) -> bool) {
        for task in self.hosted_where(|task| task.run().is_some() && is_gone(task)) {
            let secret = task.received().next_back().is_some_and(|message| message.secret);
            if !task.progress.rerunnable || task.progress.tries >= MOST_TRIES {
                self.conclude_hosted(&task.id, Conclusion::new(TaskState::Failed, [INTERRUPTED.into()]));
                continue;
            }
            self.emit(Event::Hosted(HostEvent::RunInterrupted { task: task.id.clone() }));
            if secret {
                // The answer was never stored, so the request is made again.
                let request = task.history.iter().rev().nth(1).map(|it| it.parts.clone()).unwrap_or_default();
                let again = Conclusion::new(TaskState::AuthRequired, request);
                self.conclude_hosted(&task.id, Conclusion { relayed: task.progress.relayed, ..again });
            }
        }
    }

    pub(super) fn require_hosted_ended(&self) -> Result<(), Refusal> {
        let Some(context) = self.state.hosted() else { return Ok(()) };
        context.tasks.iter().find(|task| !task.state.is_ended()).map_or(Ok(()), |task| {
            Err(Refusal::StillOpen { agent: context.agent.clone(), turn: (task.received().count() as u32).into() })
        })
    }

    pub(super) fn cancel_hosted(&mut self, status: Status) {
        let why = if status == Status::Expired { "The context expired." } else { "The agent's operator ended this." };
        for task in self.hosted_where(|task| !task.state.is_ended()) {
            self.conclude_hosted(&task.id, Conclusion::new(TaskState::Canceled, [why.into()]));
        }
    }

    fn conclude_hosted(&mut self, task: &TaskId, conclusion: Conclusion) {
        self.emit(Event::Hosted(HostEvent::Concluded { task: task.clone(), conclusion }));
    }

    fn started(&self, task: &TaskId) -> Granted {
        Granted { task: task.clone(), run: self.hosted_task(task).and_then(HostedTask::run) }
    }

    fn hosted_task(&self, id: &TaskId) -> Option<&HostedTask> {
        self.state.hosted()?.task(id)
    }

    fn callers_task(&self, caller: Option<&str>, id: &TaskId) -> Result<&HostedTask, Denied> {
        context_of(self.state, caller).and_then(|context| context.task(id)).ok_or(Denied::UnknownTask)
    }

    fn hosted_where(&self, test: impl Fn(&HostedTask) -> bool) -> Vec<HostedTask> {
        self.state.hosted().into_iter().flat_map(|context| &context.tasks).filter(|task| test(task)).cloned().collect()
    }
}
