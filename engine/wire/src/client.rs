//! The calls that the engine makes to one agent.

use std::{
    ops::Deref,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use projections::{
    Artifact, CancelReply, ContextId, Evidence, Failure, FailureKind, HistoryMatch, Message, Reply, Route, TaskId,
    TaskReport, TaskState, Update, reading,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::{
    Call, Feed, Located, Observed, Outgoing, ReadError, Request, Transport,
    auth::Auth,
    card::{self, Addresses},
    directory::Directory,
    exchange::{at_address, unknown},
    fault::{self, is_unspoken},
    history::is_from_agent,
    json::{self, Unreadable},
    probe::in_other_version,
    read::{self, Reader},
    request::{History, Operation},
    search::Scans,
    transport::Network,
};
use crate::agent::{Agent, Connection};

/// How many messages of a task's history [`Client::remote`] asks for.
const REMOTE_HISTORY: u32 = 10;

/// One agent, as the engine calls it.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

pub struct Shared {
    pub(super) connection: Connection,
    pub(super) addresses: Addresses,
    pub(super) transport: Arc<dyn Transport>,
    pub(super) auth: Auth,
    pub(super) directory: Directory,
    pub(super) scans: Scans,
    /// Until when the agent has asked not to be read from.
    resting_until: Mutex<Option<Instant>>,
    /// Whether it has refused to be asked for a long history, and given one unasked.
    caps_history: AtomicBool,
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
    pub fn new(agent: &Agent, transport: Option<Arc<dyn Transport>>) -> Result<Self, String> {
        agent.check_extras()?;
        let connection = &agent.connection;
        let (addresses, auth) = (Addresses::new(connection)?, Auth::new(&connection.credentials)?);
        if connection.timeout.is_zero() {
            return Err("`timeout` must be more than zero".to_owned());
        }
        let is_web = |url: &String| url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if !connection.push_url.iter().all(is_web) {
            return Err("`push_url` must be an http or https URL".to_owned());
        }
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
            transport,
            auth,
            directory,
            scans,
            resting_until,
            caps_history: AtomicBool::new(false),
        })))
    }

    pub fn max_in_flight(&self) -> usize {
        self.connection.max_in_flight
    }

    pub fn timeout(&self) -> Duration {
        self.connection.timeout
    }

    pub fn push_url(&self, located: &Located) -> Option<String> {
        card::push_url(&located.card, &self.connection).map(str::to_owned)
    }

    pub fn limits(&self) -> crate::agent::Limits {
        self.connection.limits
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
    ///
    /// With `patient`, a stream is kept however long it is silent after its first event.
    pub async fn send(
        &self,
        request: Request,
        call: &Call,
        patient: bool,
    ) -> Observed<Result<(Reply, Option<Feed>), Failure>> {
        let sent = match self.open(&request, call).await {
            Err(failure) => Observed::bare(Err(failure)),
            Ok(opened) if opened.is_stream(&request) => {
                Feed::new(opened, &request, &self.connection, call, patient).first().await
            }
            Ok(opened) => self.finish(&request, opened).await.map(|result| {
                let reply = Reader::new(self.connection.limits, &call.about).reply(result?);
                Ok((reply.ok_or_else(|| unknown("the agent's response is neither a task nor a message"))?, None))
            }),
        };
        // The agent may have moved or changed. The next message finds that out first; this one is not sent again.
        if sent.value.as_ref().is_err_and(|it| is_unspoken(it) || it.code == Some(fault::UNSUPPORTED_OPERATION)) {
            self.directory.expire();
            self.directory.suspect();
        }
        let is_new_stream = request.operation == Operation::Stream && call.about.earlier.is_none();
        sent.map(|sent| {
            sent.map_err(|mut failure| {
                if is_new_stream && failure.code == Some(fault::UNSUPPORTED_OPERATION) {
                    failure.detail.push_str("; if it does not stream, set `streaming = false`");
                }
                at_address(failure, &request)
            })
        })
    }

    /// Reads a task, with no more of its history than the turn needs.
    pub async fn get_task(&self, task: &TaskId, call: &Call) -> Observed<Result<TaskReport, ReadError>> {
        self.read_task(task, true, call).await
    }

    /// The same, where the turn's stream has been heard to its end unless `polled` is set.
    pub async fn read_task(&self, task: &TaskId, polled: bool, call: &Call) -> Observed<Result<TaskReport, ReadError>> {
        let history = History::following(call.about.earlier.is_some());
        let Observed { value, mut wire } = self.fetch_task(task, history, call).await;
        let value = match value.and_then(|result| self.report(result, task, call)) {
            Ok(mut report) => {
                report.polled = polled;
                self.add_history(&mut report, &mut wire, call).await.map(|()| report)
            }
            failed => failed,
        };
        Observed { value, wire }
    }

    /// Reads a task with all of its history.
    pub async fn get_whole_task(&self, task: &TaskId, call: &Call) -> Observed<Result<TaskReport, ReadError>> {
        self.fetch_task(task, History::Last(History::WHOLE), call).await.map(|result| self.report(result?, task, call))
    }

    /// Adds the history to the report of a resting task, if the turn's answer or its message may be only there.
    ///
    /// After an error the report may lack the answer, and another read may bring it.
    pub async fn add_history(
        &self,
        report: &mut TaskReport,
        wire: &mut Vec<Evidence>,
        call: &Call,
    ) -> Result<(), ReadError> {
        if !lacks_history(report, call) {
            return Ok(());
        }
        let read = Box::pin(self.get_whole_task(&report.task, call)).await;
        let state = |report: &TaskReport| report.status().map(|status| status.state);
        match read.value {
            Ok(whole) if state(&whole) != state(report) => {
                return Err(ReadError::Failed(unknown("the agent shows the task in two states")));
            }
            Ok(whole) if whole.history.is_some() => {
                report.history = whole.history;
                report.usage = whole.usage.or(report.usage);
                wire.extend(read.wire);
            }
            Err(ReadError::Failed(failure)) if failure.kind != FailureKind::Refused => {
                return Err(ReadError::Failed(failure));
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) async fn fetch_task(
        &self,
        task: &TaskId,
        history: History,
        call: &Call,
    ) -> Observed<Result<Value, ReadError>> {
        let write = |route: &Route, history| Request::get(route, task, call.about.context.as_deref(), history);
        self.ask_with_history(write, history, call).await.map(|result| {
            result.map_err(|failure| match (failure.kind, failure.code) {
                (FailureKind::Refused, Some(fault::TASK_NOT_FOUND)) => ReadError::Gone,
                _ => ReadError::Failed(failure),
            })
        })
    }

    /// Some agents give a history only if its length is stated, and others refuse a great length.
    pub(super) async fn ask_with_history(
        &self,
        write: impl Fn(&Route, History) -> Request,
        history: History,
        call: &Call,
    ) -> Observed<Result<Value, Failure>> {
        let is_long = matches!(history, History::Last(History::WHOLE));
        if !is_long || !self.caps_history.load(Ordering::Relaxed) {
            let asked = self.ask(|route| write(route, history), call).await;
            if !is_long || !asked.value.as_ref().is_err_and(|it| matches!(it.code, Some(-32602 | -32600 | 400 | 422))) {
                return asked;
            }
        }
        let asked = Box::pin(self.ask(|route| write(route, History::Unstated), call)).await;
        self.caps_history.fetch_or(asked.value.is_ok(), Ordering::Relaxed);
        asked
    }

    pub(super) fn report(&self, result: Value, task: &TaskId, call: &Call) -> Result<TaskReport, ReadError> {
        let report = Reader::new(self.connection.limits, &call.about).task(result, task);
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
                let from_agent = is_from_agent(message);
                Some(RemoteMessage { from_agent, message: read::message(message.as_object()?.clone()) })
            }));
            self.report(result, task, call)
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
                // A card can be wrong either way, and an agent can be upgraded.
                let route = in_other_version(&located.route);
                let other = write(&route);
                let retried = Box::pin(self.ask_once(&other, call)).await;
                if retried.value.as_ref().is_err_and(|failure| {
                    !matches!(failure.code, Some(fault::TASK_NOT_CANCELABLE | fault::TASK_NOT_FOUND))
                }) {
                    return asked;
                }
                self.directory.amend(route);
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
        asked.value = asked.value.map_err(|failure| at_address(failure, request));
        // A read changes nothing, so its response says all that there is to know. A cancel is an act.
        if is_cancel {
            asked.wire.insert(0, request.evidence());
        }
        asked
    }
}

fn lacks_history(report: &TaskReport, call: &Call) -> bool {
    let Some(status) = report.status().filter(|status| status.state.is_at_rest()) else { return false };
    if call.about.message.is_none() || report.history_match() == HistoryMatch::Shown {
        return false;
    }
    let parts = status.message.as_ref().map_or(&[][..], |message| &message.parts);
    let asks = status.state.is_waiting() && !reading::question_text(parts).is_empty();
    let has_prose = report.updates.iter().any(|update| match update {
        Update::Snapshot { artifacts, .. } => artifacts.iter().any(reading::has_prose),
        Update::Chunk { artifact, .. } => reading::has_prose(artifact),
        Update::Status(_) => false,
    });
    match &report.history {
        Some(history) if call.about.earlier.is_some() => history.length >= History::RECENT as usize,
        _ if status.state.is_waiting() && !asks => true,
        _ if has_prose => false,
        _ => report.polled || !(asks || call.about.has_result),
    }
}
