//! The calls that the engine makes to one agent.

use std::{
    ops::Deref,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use http::HeaderValue;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::{
    Call, Feed, Located, Observed, Outgoing, ReadError, Request, Transport,
    auth::Auth,
    card::{self, Addresses},
    directory::Directory,
    exchange::{again, unknown},
    fault::{self, is_unspoken},
    json::{self, Unreadable},
    read::{self, Reader},
    request::{Dialect, History, Operation},
    search::Scans,
    transport::Network,
};
use crate::{
    agent::Connection,
    projections::{
        Artifact, Binding, CancelReply, ContextId, Failure, FailureKind, Message, Protocol, Reply, Route, TaskId,
        TaskReport, TaskState, Update,
    },
};

/// How many messages of a task's history [`Client::remote`] asks for.
const REMOTE_HISTORY: u32 = 10;

/// One agent, as the engine calls it.
#[derive(Clone)]
pub(crate) struct Client(Arc<Shared>);

pub(crate) struct Shared {
    pub(super) connection: Connection,
    pub(super) addresses: Addresses,
    pub(super) extensions: Option<HeaderValue>,
    pub(super) transport: Arc<dyn Transport>,
    pub(super) auth: Auth,
    pub(super) directory: Directory,
    pub(super) scans: Scans,
    /// Until when the agent has asked not to be read from.
    resting_until: Mutex<Option<Instant>>,
}

impl Deref for Client {
    type Target = Shared;
    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// A task as its agent shows it now. It is not on record.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RemoteTask {
    /// The task's id.
    pub id: TaskId,
    /// The context that the agent has it in.
    pub context_id: Option<ContextId>,
    /// Its state.
    pub state: TaskState,
    /// What the agent said with that state, such as its question.
    pub message: Option<Message>,
    /// Its results so far.
    pub artifacts: Vec<Artifact>,
    /// Its last ten messages, oldest first.
    pub history: Vec<RemoteMessage>,
}

/// A message in the history that an agent keeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RemoteMessage {
    /// Whether the agent wrote it, as against its client.
    pub from_agent: bool,
    /// The message.
    pub message: Message,
}

impl Client {
    /// Checks the settings. Nothing is fetched until it is needed.
    pub fn new(connection: &Connection, transport: Option<Arc<dyn Transport>>) -> Result<Self, String> {
        let (addresses, auth) = (Addresses::new(connection)?, Auth::new(&connection.credentials)?);
        if connection.timeout.is_zero() {
            return Err("`timeout` must be more than zero".to_owned());
        }
        let is_web = |url: &String| url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if !connection.push_url.iter().all(is_web) {
            return Err("`push_url` must be an http or https URL".to_owned());
        }
        let extensions = (!connection.extensions.is_empty()).then(|| connection.extensions.join(",").try_into());
        let extensions = extensions.transpose().map_err(|_| "an extension's URI has a character that HTTP forbids")?;
        let transport = match transport {
            Some(transport) => transport,
            None => {
                let urls: Vec<_> =
                    [&addresses.card].into_iter().chain(&addresses.endpoint).chain(auth.token_urls()).collect();
                Arc::new(Network::new(connection, &urls)?)
            }
        };
        let (connection, (directory, scans, resting_until)) = (connection.clone(), Default::default());
        Ok(Self(Arc::new(Shared {
            connection,
            addresses,
            extensions,
            transport,
            auth,
            directory,
            scans,
            resting_until,
        })))
    }

    pub fn push_url(&self, located: &Located) -> Option<String> {
        card::push_url(&located.card, &self.connection).map(str::to_owned)
    }

    /// Whether a message may ever have carried a push token.
    pub fn asks_for_push(&self) -> bool {
        self.connection.push_url.is_some()
    }

    /// Writes a message. A failure is always `Unsendable`.
    pub fn encode(&self, route: &Route, outgoing: &Outgoing) -> Result<Request, Failure> {
        let unsendable = |why: String| Failure::new(FailureKind::Unsendable, why);
        // A route can come from the log, and so from other settings than today's.
        if !route.endpoint.starts_with(&self.addresses.origin) {
            return Err(unsendable("the route on record leaves the configured origin; set `endpoint`".to_owned()));
        }
        let (request, limits) = (Request::message(route, outgoing), self.connection.limits);
        let within = match request.body.len() <= limits.message {
            true => json::measure(&request.body, &limits.values(usize::MAX)),
            false => Err(Unreadable::Over("message", limits.message)),
        };
        within.map(|()| request).map_err(|over| unsendable(format!("the message {over}")))
    }

    /// Sends a message, exactly once. Trying again is for the rules to decide, so that each attempt is on record.
    pub async fn send(&self, request: Request, call: &Call) -> Observed<Result<(Reply, Option<Feed>), Failure>> {
        let sent = match self.open(&request, call).await {
            Err(failure) => return Observed::bare(Err(failure)),
            Ok(opened) if opened.is_stream() => Feed::new(opened, &request, &self.connection, None).first().await,
            Ok(opened) => self.finish(&request, opened).await.map(|result| {
                let reply = Reader::new(self.connection.limits).reply(result?);
                Ok((reply.ok_or_else(|| unknown("the agent's response is neither a task nor a message"))?, None))
            }),
        };
        sent.map(|sent| sent.map_err(|failure| self.fall_back(&request, failure)))
    }

    /// Where a refusal shows that the card was wrong, changes the route and asks for another attempt.
    fn fall_back(&self, request: &Request, failure: Failure) -> Failure {
        let streamed = request.operation == Operation::Stream;
        let without_streaming = || {
            self.directory.amend(|route, _| route.streaming = false);
            again(&failure, "the message will be sent without streaming")
        };
        if failure.kind != FailureKind::Refused {
            failure
        } else if is_unspoken(&failure) {
            // An HTTP status from a JSON-RPC endpoint is about its address, not about the version.
            let by_status = failure.code.is_some_and(|code| code > 0);
            if by_status {
                self.directory.expire();
            }
            let about_the_call = request.binding == Binding::Rest || !by_status;
            if about_the_call && request.dialect == Dialect::V1 {
                self.directory.amend(|route, _| route.protocol = Protocol::V03);
                return again(&failure, "A2A 0.3 will be tried");
            }
            self.directory.amend(|route, stated| route.protocol = stated.protocol);
            if about_the_call && streamed { without_streaming() } else { failure }
        } else if streamed && request.opens_task && failure.code == Some(fault::UNSUPPORTED_OPERATION) {
            without_streaming()
        } else {
            failure
        }
    }

    /// Opens a stream of news about a task. None if the agent will not give one, whatever it says is the reason.
    pub async fn subscribe(&self, task: &TaskId, call: &Call) -> Option<Feed> {
        let located = self.route(call).await.ok().filter(|located| located.route.streaming)?;
        let request = Request::subscribe(&located.route, task);
        let opened = self.open(&request, call).await.ok().filter(|opened| opened.is_stream())?;
        Some(Feed::new(opened, &request, &self.connection, Some(task.clone())))
    }

    /// Reads a task, with as little history as the agent will give.
    pub async fn get_task(&self, task: &TaskId, call: &Call) -> Observed<Result<TaskReport, ReadError>> {
        self.fetch_task(task, History::Least, call).await.map(|result| self.report(result?, task))
    }

    pub(super) async fn fetch_task(
        &self,
        task: &TaskId,
        history: History,
        call: &Call,
    ) -> Observed<Result<Value, ReadError>> {
        self.ask(|route| Request::get(route, task, history), call).await.map(|result| {
            result.map_err(|failure| match (failure.kind, failure.code) {
                (FailureKind::Refused, Some(fault::TASK_NOT_FOUND)) => ReadError::Gone,
                _ => ReadError::Failed(failure),
            })
        })
    }

    pub(super) fn report(&self, result: Value, task: &TaskId) -> Result<TaskReport, ReadError> {
        let report = Reader::new(self.connection.limits).task(result, task);
        report.ok_or_else(|| ReadError::Failed(unknown("the agent's response is not the task that was asked for")))
    }

    /// Asks for a task to be canceled. Only reading the task shows whether it was.
    pub async fn cancel(&self, task: &TaskId, call: &Call) -> Observed<CancelReply> {
        self.ask(|route| Request::cancel(route, task), call).await.map(|result| match result {
            Ok(_) => CancelReply::Accepted,
            Err(failure) if failure.kind == FailureKind::Refused => CancelReply::Refused(failure.detail),
            Err(failure) => CancelReply::Failed(failure.detail),
        })
    }

    /// Reads a task for a person to look at.
    pub async fn remote(&self, task: &TaskId, call: &Call) -> Result<RemoteTask, Failure> {
        let (id, state) = (task.clone(), TaskState::Lost);
        let mut remote = RemoteTask { id, context_id: None, state, message: None, artifacts: vec![], history: vec![] };
        let read = self.fetch_task(task, History::Last(REMOTE_HISTORY), call).await.value.and_then(|result| {
            let history = json::list(read::bare_task(&result), &["history"]);
            let recent = &history[history.len().saturating_sub(REMOTE_HISTORY as usize)..];
            remote.history.extend(recent.iter().filter_map(|message| {
                let from_agent =
                    json::text(message, &["role"]).is_some_and(|role| role.to_lowercase().ends_with("agent"));
                Some(RemoteMessage { from_agent, message: read::message(message.as_object()?.clone()) })
            }));
            self.report(result, task)
        });
        match read {
            Ok(mut report) => {
                if let Some(Update::Snapshot { status, artifacts }) = report.updates.pop() {
                    (remote.state, remote.message, remote.artifacts) = (status.state, status.message, artifacts);
                }
                Ok(RemoteTask { context_id: report.context, ..remote })
            }
            Err(ReadError::Gone) => Ok(remote),
            Err(ReadError::Failed(failure)) => Err(failure),
        }
    }

    /// Makes a call that is harmless to repeat, so that a renewed token or the other protocol can be tried at once.
    pub(super) async fn ask(&self, write: impl Fn(&Route) -> Request, call: &Call) -> Observed<Result<Value, Failure>> {
        let located = match self.route(call).await {
            Ok(located) => located,
            Err(failure) => return Observed::bare(Err(failure)),
        };
        let asked = self.ask_once(&write(&located.route), call).await;
        match &asked.value {
            Err(failure) if failure.retry_after == Some(Duration::ZERO) => {
                Box::pin(self.ask_once(&write(&located.route), call)).await
            }
            Err(failure) if is_unspoken(failure) => {
                // Also from 0.3 to 1.0, since a fallback can be mistaken and an agent can be upgraded.
                let protocol = if located.route.protocol == Protocol::V1 { Protocol::V03 } else { Protocol::V1 };
                let mut route = located.route.clone();
                route.protocol = protocol;
                let other = write(&route);
                let retried = Box::pin(self.ask_once(&other, call)).await;
                if retried.value.as_ref().is_err_and(|failure| {
                    !matches!(failure.code, Some(fault::TASK_NOT_CANCELABLE | fault::TASK_NOT_FOUND))
                }) {
                    return asked;
                }
                self.directory.amend(|route, _| route.protocol = protocol);
                retried
            }
            _ => asked,
        }
    }

    async fn ask_once(&self, request: &Request, call: &Call) -> Observed<Result<Value, Failure>> {
        let is_cancel = request.operation == Operation::Cancel;
        let resting_until = || self.resting_until.lock().unwrap_or_else(PoisonError::into_inner);
        let rest = resting_until().filter(|until| !is_cancel && Instant::now() < *until);
        if let Some(until) = rest {
            if until > Instant::now() + self.patience(call) {
                return Observed::bare(Err(Failure::new(FailureKind::Busy, "the agent has asked to be called later")));
            }
            sleep_until(until).await;
        }
        let mut asked = match self.open(request, call).await {
            Ok(opened) => self.finish(request, opened).await,
            Err(failure) => Observed::bare(Err(failure)),
        };
        // A limit on one user says nothing of the others.
        if let Err(Failure { retry_after: Some(wait), .. }) = asked.value
            && !self.auth.is_per_user()
        {
            let mut until = resting_until();
            *until = (*until).max(Some(Instant::now() + wait));
        }
        // A read changes nothing, so its response says all that there is to know. A cancel is an act.
        if is_cancel {
            asked.wire.insert(0, request.evidence());
        }
        asked
    }
}
