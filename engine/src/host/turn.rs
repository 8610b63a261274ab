//! What a worker is given: one message, all that came before it, and the means to respond.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use http::HeaderMap;
use projections::{
    Artifact, ContextId, ConversationState, Lookup, Part, TaskId, TaskState,
    hosted::{Conclusion, HostCommand, HostedTask, Role, WorkerReport, size},
};
use rules::hosted::Denied;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use wire::{Concealer, secrets_in};

use super::{
    Done, Message, Task,
    runner::UnstoredRequest,
    service::{Service, TaskAddress},
};
use crate::{
    check,
    error::{Error, Result},
    tokens::bearer_token,
};

/// One message of a task, and the task so far. Whatever it reports is durable when the call returns.
///
/// A turn ends by being given up for a [`Done`]: with [`complete`](Self::complete),
/// [`request_input`](Self::request_input), [`request_authorization`](Self::request_authorization),
/// [`fail`](Self::fail), [`reject`](Self::reject), [`reply`](Self::reply) or [`pass_up`](Self::pass_up). So it cannot
/// end twice:
///
/// ```compile_fail,E0382
/// fn twice(turn: a2a_ledger::host::Turn) -> a2a_ledger::host::Done {
///     let _ = turn.request_input("Which city?");
///     turn.complete()
/// }
/// ```
pub struct Turn {
    pub(super) reporter: Arc<Reporter>,
    context: ContextId,
    /// Its history ends before `message`.
    pub(super) task: HostedTask,
    message: Message,
    references: Vec<Task>,
    headers: HeaderMap,
    /// Whether the message has been passed down as an answer.
    pub(super) relayed: AtomicBool,
}

impl Turn {
    pub(super) fn new(
        reporter: Arc<Reporter>,
        context: ContextId,
        mut task: HostedTask,
        references: Vec<HostedTask>,
        request: Option<UnstoredRequest>,
    ) -> Option<Self> {
        let stored = task.history.pop().filter(|message| message.role == Role::User)?;
        let secret = stored.secret;
        let (mut message, headers) = match request {
            Some(UnstoredRequest { message, headers, .. }) => (message, headers),
            None => (stored, HeaderMap::new()),
        };
        message.secret = secret;
        let references = references.into_iter().map(Task).collect();
        Some(Self { reporter, context, task, message, references, headers, relayed: AtomicBool::new(false) })
    }

    /// The message's text parts, one to a line.
    pub fn text(&self) -> String {
        self.message.text()
    }

    /// All of the message's parts.
    pub fn parts(&self) -> &[Part] {
        &self.message.parts
    }

    /// The message, with its id and metadata.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The `metadata` of the request that carried the message, as against the message's own.
    pub fn request_metadata(&self) -> Option<&Map<String, Value>> {
        self.message.extra.get("request_metadata")?.as_object()
    }

    /// The task's earlier messages, both the caller's and the agent's, oldest first. Empty in its first turn.
    pub fn history(&self) -> &[Message] {
        &self.task.history
    }

    /// What the task's earlier turns produced.
    pub fn previous_artifacts(&self) -> &[Artifact] {
        &self.task.artifacts
    }

    /// The tasks that the message refers to. One that does not exist or is another caller's is left out.
    pub fn references(&self) -> &[Task] {
        &self.references
    }

    /// The task's id.
    pub fn task_id(&self) -> &TaskId {
        &self.task.id
    }

    /// The id of the context that the task is in.
    pub fn context_id(&self) -> &ContextId {
        &self.context
    }

    /// The id that the host's hook gave the caller. None if the host is anonymous.
    pub fn caller(&self) -> Option<&str> {
        self.reporter.address.caller.as_deref()
    }

    /// The request's headers, with its credentials. They are never stored, so a turn that runs again has none.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The bearer token among [the headers](Self::headers).
    pub fn bearer(&self) -> Option<&str> {
        bearer_token(&self.headers)
    }

    /// The state that all tasks of this context share, or the default if none has been set.
    pub async fn load_context<T: DeserializeOwned + Default>(&self) -> Result<T> {
        self.read_context().await.map(|(_, state)| state)
    }

    /// Changes the context's state, and gives what `change` gave.
    ///
    /// No update is lost: if another task sets the state meanwhile, `change` is called again with the new one.
    pub async fn update_context<T, R>(&self, mut change: impl FnMut(&mut T) -> R) -> Result<R>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        loop {
            let (read, mut state) = self.read_context().await?;
            let result = change(&mut state);
            let value = serde_json::to_value(state);
            let value = value.map_err(|_| Error::Invalid("the context's state has no JSON form".to_owned()))?;
            if self.reporter.report(WorkerReport::State { read, value }).await? {
                return Ok(result);
            }
        }
    }

    async fn read_context<T: DeserializeOwned + Default>(&self) -> Result<(u64, T)> {
        let read = self
            .reporter
            .read(|state| state.hosted().map(|it| (it.state_version, it.state.clone())).unwrap_or_default());
        match read.await? {
            (version, Value::Null) => Ok((version, T::default())),
            // The parser's own message may quote content.
            (version, value) => T::deserialize(value).map(|state| (version, state)).map_err(|_| {
                Error::Invalid(format!("the context's state cannot be read as {}", std::any::type_name::<T>()))
            }),
        }
    }

    /// Says how the work is going. It is the task's status until the next, and no part of its history.
    pub async fn progress(&self, status: impl Into<Part>) -> Result<()> {
        self.reporter.report(WorkerReport::Progress(vec![status.into()])).await.map(drop)
    }

    /// Adds a whole artifact, or replaces the one with its id.
    pub async fn artifact(&self, artifact: Artifact) -> Result<()> {
        self.reporter.report(WorkerReport::Artifact(artifact)).await.map(drop)
    }

    /// Appends a part to the artifact with this id, which is begun if there is none.
    pub async fn chunk(&self, artifact: impl Into<String>, part: impl Into<Part>) -> Result<()> {
        self.reporter
            .report(WorkerReport::Chunk { artifact: artifact.into(), parts: vec![part.into()] })
            .await
            .map(drop)
    }

    /// Completes the task. Its results are its artifacts, and [`Done::part`] adds a closing word.
    pub fn complete(self) -> Done {
        Done(Conclusion::new(TaskState::Completed, []))
    }

    /// Asks the caller a question. The answer is the task's next turn.
    pub fn request_input(self, question: impl Into<Part>) -> Done {
        Done(Conclusion::new(TaskState::InputRequired, [question.into()]))
    }

    /// Asks the caller for authorization. The answer is given to the task's next turn, and is never stored.
    pub fn request_authorization(self, request: impl Into<Part>) -> Done {
        Done(Conclusion::new(TaskState::AuthRequired, [request.into()]))
    }

    /// Ends the task as failed, and tells the caller why.
    pub fn fail(self, why: impl Into<Part>) -> Done {
        Done(Conclusion::new(TaskState::Failed, [why.into()]))
    }

    /// Declines the task, and tells the caller why.
    pub fn reject(self, why: impl Into<Part>) -> Done {
        Done(Conclusion::new(TaskState::Rejected, [why.into()]))
    }

    /// Answers with a message in place of a task. If the caller has been shown the task already, it completes with
    /// this message instead; see [`replies_directly`](super::HostBuilder::replies_directly).
    pub fn reply(self, message: impl Into<Part>) -> Done {
        Done(Conclusion { direct: true, ..Conclusion::new(TaskState::Completed, [message.into()]) })
    }
}

/// The message is left out, since it is content.
impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").finish_non_exhaustive()
    }
}

/// Puts what one run does on record.
pub(super) struct Reporter {
    pub service: Arc<Service>,
    pub address: TaskAddress,
    run: u32,
    secrets: Concealer,
    /// How many more bytes it may report.
    room: AtomicUsize,
}

impl Reporter {
    pub fn new(
        service: Arc<Service>,
        address: TaskAddress,
        task: &HostedTask,
        request: Option<&UnstoredRequest>,
    ) -> Self {
        let mut secrets = Vec::new();
        if let Some(UnstoredRequest { message, headers, .. }) = request {
            secrets.extend(bearer_token(headers).map(str::to_owned));
            if task.history.last().is_some_and(|stored| stored.secret) {
                secrets.extend(secrets_in(&message.parts, &[]));
            }
        }
        let room = service.settings.limits.turn_output.into();
        Self { service, address, run: task.progress.runs, secrets: Concealer::of(&secrets), room }
    }

    /// Shows `look` the context's state as it is now.
    pub async fn read<T: Send + 'static>(&self, look: impl Fn(&ConversationState) -> T + Send + 'static) -> Result<T> {
        self.service.engine().wait(&self.address.conversation, move |live| Ok(Some(look(live.state)))).await
    }

    /// Gives false only for a state that another task has changed since it was read.
    pub async fn report(&self, mut report: WorkerReport) -> Result<bool> {
        self.vet(&mut report)?;
        // Erasure finds a context by these, so they are kept whatever else the turn has reported.
        let bytes =
            if matches!(report, WorkerReport::Subject(_) | WorkerReport::Conversation(_)) { 0 } else { size(&report) };
        let over = |_| Error::Invalid("the turn would report more than `turn_output`".to_owned());
        self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes)).map_err(over)?;
        let recorded = self.record(report).await?;
        if !recorded {
            self.room.fetch_add(bytes, Relaxed);
        }
        Ok(recorded)
    }

    /// As `report`, unchecked: for the host's own words, which must end a turn that has no room left.
    pub async fn record(&self, report: WorkerReport) -> Result<bool> {
        let command = HostCommand::Report { task: self.address.task.clone(), run: self.run, report };
        match self.service.issue(&self.address.conversation, Some(&self.service.name), command, None).await? {
            Ok(_) => Ok(true),
            Err(Denied::StateChanged) => Ok(false),
            Err(_) => Err(Error::Invalid("the turn is over: its task was canceled or has moved on".to_owned())),
        }
    }

    /// Refuses what could not be stored, and conceals the request's secrets wherever the caller would be shown them.
    fn vet(&self, report: &mut WorkerReport) -> Result<()> {
        let parts = match report {
            WorkerReport::Progress(parts) => parts,
            WorkerReport::Chunk { artifact, parts } => check::name("an artifact's id", artifact).map(|()| parts)?,
            WorkerReport::Artifact(Artifact { id, name, parts, extra, .. }) => {
                check::name("an artifact's id", id)?;
                *name = name.take().map(|name| self.secrets.text(name));
                *extra = self.vet_fields("an artifact's metadata", std::mem::take(extra))?;
                parts
            }
            WorkerReport::Conclusion(Conclusion { parts, error, .. }) => {
                *error = error.take().map(|error| self.secrets.text(error));
                parts
            }
            WorkerReport::State { value, .. } => return check::value("the context's state", value),
            WorkerReport::Subject(subject) => return check::subject(subject),
            WorkerReport::Conversation(_) => return Ok(()),
        };
        for part in parts {
            *part = self.vet_fields("a part", part.to_fields())?.into();
        }
        Ok(())
    }

    /// A record that the log refused would count as a crash for every task of the context, so it never gets that far.
    fn vet_fields(&self, what: &str, fields: Map<String, Value>) -> Result<Map<String, Value>> {
        let mut fields = Value::from(fields);
        check::value(what, &fields)?;
        self.secrets.json(&mut fields);
        Ok(if let Value::Object(fields) = fields { fields } else { Map::new() })
    }
}
