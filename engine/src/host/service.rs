//! The operations of a hosted agent, whichever binding asked for them. Each goes through its context's actor, which
//! decides by the rules and answers once that is durable.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures::future::BoxFuture;
use http::HeaderMap;
use log::{
    LogError,
    hosted::{Listing, Wanted},
};
use projections::{
    AgentName, ContextId, IssuedCommand, StoredCommand, TaskId,
    hosted::{Arrival, HostCommand, HostedContext, HostedTask, Terms},
};
use rules::{
    Ack,
    hosted::{Denied, Ruling, address, context_of},
};
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use wire::{ReplyMode, SendParams, TaskQuery};

use super::{
    Done, Limits, Turn, convert,
    feed::{FeedReader, TaskFeed},
    runner::{self, UnstoredRequest},
};
use crate::{
    api::Ledger,
    error::Error,
    runtime::{Attachment, Engine, hosting::Runner},
    server::{self, Access},
};

/// How many locks the messages being received are spread over.
const MESSAGE_LOCKS: usize = 4096;

pub(super) type WorkerFn = Box<dyn Fn(Turn) -> BoxFuture<'static, super::Result<Done>> + Send + Sync>;

#[derive(Default)]
pub(super) struct HostSettings {
    pub limits: Limits,
    pub rerunnable: bool,
    pub replies_directly: bool,
    pub url: Option<String>,
    pub card: Map<String, Value>,
}

pub(super) struct Service {
    pub ledger: Ledger,
    pub name: AgentName,
    pub work: WorkerFn,
    pub access: Access,
    pub settings: HostSettings,
    /// A permit for each turn that may run.
    pub running: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    draining: AtomicBool,
    /// One is held while a message is admitted. Otherwise two copies that name different contexts could both be new.
    /// Between replicas, the commit sees to that.
    message_locks: Vec<tokio::sync::Mutex<()>>,
}

/// Why an operation gave no result.
#[derive(Debug)]
pub(super) enum ServiceError {
    Denied(Denied),
    /// Nothing was done, and the caller may try again.
    Busy,
    /// The ledger failed. A command may or may not have been recorded.
    Ledger(Error),
}

impl From<Denied> for ServiceError {
    fn from(denied: Denied) -> Self {
        Self::Denied(denied)
    }
}

impl From<Error> for ServiceError {
    fn from(error: Error) -> Self {
        match error {
            Error::Log(LogError::Erased) => Self::Denied(Denied::UnknownTask),
            error => Self::Ledger(error),
        }
    }
}

/// A task, and the context that it is in.
pub(super) type TaskInContext = (ContextId, HostedTask);

/// Where a task is stored, and which caller is asking for it.
#[derive(Clone)]
pub(super) struct TaskAddress {
    pub conversation: Arc<str>,
    pub caller: Option<String>,
    pub task: TaskId,
}

impl Service {
    pub fn new(ledger: Ledger, name: AgentName, work: WorkerFn, access: Access, settings: HostSettings) -> Self {
        let permits = |count: u32| Arc::new(Semaphore::new(count as usize));
        let running = permits(settings.limits.running);
        let streams = permits(settings.limits.streams);
        let message_locks = std::iter::repeat_with(tokio::sync::Mutex::default).take(MESSAGE_LOCKS).collect();
        Self { ledger, name, work, access, settings, running, streams, draining: AtomicBool::new(false), message_locks }
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.ledger.0.engine
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::SeqCst)
    }

    pub async fn drain(&self) {
        self.draining.store(true, Ordering::SeqCst);
        drop(self.running.acquire_many(self.settings.limits.running).await);
    }

    pub fn address_of(&self, caller: Option<String>, task: TaskId) -> Result<TaskAddress, ServiceError> {
        let conversation = address::of_task(&self.name, &task).ok_or(Denied::UnknownTask)?.into();
        Ok(TaskAddress { conversation, caller, task })
    }

    /// Takes a message and starts its turn. A streaming caller's feed begins before the worker does.
    ///
    /// It runs as a task of its own, so that a caller who hangs up does not release the message's lock early.
    pub async fn receive(
        self: &Arc<Self>,
        caller: Option<String>,
        headers: HeaderMap,
        send: SendParams<'_>,
        bytes: usize,
    ) -> Result<(TaskAddress, Option<TaskFeed>), ServiceError> {
        let SendParams { mode, history, .. } = send;
        let slot =
            self.running.clone().try_acquire_owned().ok().filter(|_| !self.is_draining()).ok_or(ServiceError::Busy)?;
        let stream_slot = (mode == ReplyMode::Streaming).then(|| self.stream_slot()).transpose()?;
        let arrival = self.arrival(caller, send, bytes);
        let (ready, caller_ready) = oneshot::channel();
        let request = UnstoredRequest { message: arrival.message.clone(), headers, caller_ready };
        let runner = runner::runner(self.clone(), Some(request), slot);
        let this = self.clone();
        let receiving = tokio::spawn(async move {
            let address = this.admit(arrival, runner).await?;
            let feed = match stream_slot {
                Some(slot) => Some(TaskFeed::open(&this, &address, slot, FeedReader::Sender, history).await?),
                None => None,
            };
            drop(ready);
            Ok((address, feed))
        });
        receiving.await.map_err(|_| Error::Stopped)?
    }

    fn arrival(&self, caller: Option<String>, mut send: SendParams, bytes: usize) -> Arrival {
        let context = send.message.context.take();
        let task = send.message.task.take();
        let message = convert::stored(send.message, send.metadata);
        let HostSettings { limits, rerunnable, replies_directly, .. } = self.settings;
        let terms = Terms {
            context_ttl: limits.context_ttl,
            context_bytes: limits.context_bytes as u64,
            tasks_per_context: limits.tasks_per_context,
            messages_per_task: limits.messages_per_task,
            rerunnable,
        };
        let patient = replies_directly || send.mode == ReplyMode::Blocking;
        let trace = self.engine().world.seed();
        let replica = self.engine().log.replica();
        Arrival {
            agent: self.name.clone(),
            caller,
            context,
            task,
            message,
            bytes: bytes as u64,
            patient,
            terms,
            trace,
            replica,
        }
    }

    /// A message that was seen before goes to the context that has it, whichever it names now.
    async fn admit(&self, arrival: Arrival, runner: Runner) -> Result<TaskAddress, ServiceError> {
        let key = address::message_key(&arrival);
        let lock = usize::from_str_radix(&key[..4], 16).unwrap_or_default() % MESSAGE_LOCKS;
        let _held = self.message_locks[lock].lock().await;
        let copy = arrival.replica.map(|_| arrival.clone());
        match (self.deliver(&key, arrival, Some(runner)).await, copy) {
            (Err(ServiceError::Denied(Denied::TakenElsewhere)), Some(copy)) => self.deliver(&key, copy, None).await,
            (delivered, _) => delivered,
        }
    }

    async fn deliver(&self, key: &str, arrival: Arrival, runner: Option<Runner>) -> Result<TaskAddress, ServiceError> {
        let log = &self.engine().log;
        let known = match log.stream_with_message(key).await {
            Ok(Some(stream)) => log.name_of(stream).await,
            unknown => unknown.map(|_| None),
        };
        // Nothing has been recorded yet, so the caller is told that it is safe to try again.
        let known = known.map_err(|error| {
            tracing::error!(agent = %self.name, %error, "a message could not be looked up");
            ServiceError::Busy
        })?;
        if known.is_none() && runner.is_none() {
            return Err(ServiceError::Busy);
        }
        let conversation = known.or_else(|| address::of_arrival(&arrival)).ok_or(Denied::UnknownTask)?.into();
        let caller = arrival.caller.clone();
        let names_task = arrival.task.is_some();
        match self.issue(&conversation, caller.as_deref(), HostCommand::Receive(Box::new(arrival)), runner).await {
            Err(Error::Log(LogError::Erased)) if !names_task => Err(Denied::ContextEnded.into()),
            ruling => Ok(TaskAddress { conversation, caller, task: ruling??.task }),
        }
    }

    /// The task as its sender is answered with: once its turn is over, or else as soon as it may be shown.
    pub async fn response(&self, address: &TaskAddress, mode: ReplyMode) -> Result<TaskInContext, ServiceError> {
        let held_back = self.settings.replies_directly;
        self.watch(address, move |context, task| {
            let waits = task.is_working() && (mode == ReplyMode::Blocking || (held_back && task.progress.tentative));
            (!waits).then(|| (context.context_id.clone(), task.clone()))
        })
        .await
    }

    pub async fn get(&self, address: &TaskAddress) -> Result<TaskInContext, ServiceError> {
        self.watch(address, |context, task| Some((context.context_id.clone(), task.clone()))).await
    }

    pub async fn cancel(&self, address: &TaskAddress) -> Result<TaskInContext, ServiceError> {
        let command = HostCommand::Cancel { caller: address.caller.clone(), task: address.task.clone() };
        self.issue(&address.conversation, address.caller.as_deref(), command, None).await??;
        self.get(address).await
    }

    pub async fn subscribe(&self, address: &TaskAddress) -> Result<TaskFeed, ServiceError> {
        TaskFeed::open(self, address, self.stream_slot()?, FeedReader::Subscriber, None).await
    }

    pub async fn list(&self, caller: Option<String>, query: &TaskQuery) -> Result<Listing, ServiceError> {
        let wanted = Wanted {
            agent: self.name.to_string(),
            within: query.context.as_deref().map(|context| address::of_context(&self.name, caller.as_deref(), context)),
            caller,
            state: query.state,
            since: query.since.unwrap_or_default(),
            after: query.page_token.as_deref().and_then(server::page_start),
            limit: query.page_size,
        };
        Ok(self.engine().log.read_hosted(move |index| index.tasks(&wanted)).await.map_err(Error::from)?)
    }

    /// Shows `look` a caller's task now and after each commit in its context, until it gives a value.
    pub fn watch<T: Send + 'static, Look>(
        &self,
        address: &TaskAddress,
        mut look: Look,
    ) -> impl Future<Output = Result<T, ServiceError>> + Send + use<T, Look>
    where
        Look: FnMut(&HostedContext, &HostedTask) -> Option<T> + Send + 'static,
    {
        let engine = self.engine().clone();
        let TaskAddress { conversation, caller, task } = address.clone();
        async move {
            let seen = engine.wait(&conversation, move |live| {
                let context = context_of(live.state, caller.as_deref());
                Ok(match context.and_then(|context| Some((context, context.task(&task)?))) {
                    Some((context, task)) => look(context, task).map(Ok),
                    None => Some(Err(Denied::UnknownTask)),
                })
            });
            Ok(seen.await??)
        }
    }

    /// Has the rules decide a command, and returns once that is durable.
    pub async fn issue(
        &self,
        id: &Arc<str>,
        actor: Option<&str>,
        command: HostCommand,
        runner: Option<Runner>,
    ) -> crate::error::Result<Ruling> {
        let actor = actor.unwrap_or("anonymous").to_owned();
        let issued = IssuedCommand::new(actor, StoredCommand::Host(command));
        match self.engine().issue(id, issued, runner.map(Attachment::Runner)).await? {
            Ack::Hosted(ruling) => Ok(ruling),
            _ => Ok(Err(Denied::UnknownTask)),
        }
    }

    fn stream_slot(&self) -> Result<OwnedSemaphorePermit, ServiceError> {
        self.streams.clone().try_acquire_owned().map_err(|_| ServiceError::Busy)
    }
}
