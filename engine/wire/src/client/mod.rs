//! The calls that the engine makes to one agent.

mod auth;
mod card_cache;
mod check;
mod context;
mod exchange;
mod feed;
mod history_length;
mod probe;
pub(crate) mod route;
mod search;
mod transport;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use projections::{
    Artifact, CancelReply, ContextId, Evidence, Failure, FailureKind, HistoryMatch, Message, Part, Protocol, Reply,
    Route, TaskId, TaskReport, TaskState, Update, hosted::Role, reading,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use self::{
    auth::Auth,
    card_cache::CardCache,
    exchange::{at_address, unknown, unsendable},
    history_length::HistoryLength,
    probe::in_other_version,
    route::Addresses,
    search::Scans,
    transport::Network,
};
pub use self::{
    check::{AgentCheck, Recoverability},
    context::{CallContext, Clearance, Located, Observed, Outgoing, ReadError, SoughtMessage},
    exchange::is_over_limit,
    feed::Feed,
    probe::NO_SUCH_TASK,
    route::http_url,
    transport::{Body, Transport, TransportError},
};
use crate::{
    agent::{Agent, ConnectionSettings, Limits},
    codec::{
        EncodedCall,
        history::is_from_agent,
        json::{self, BadJson},
        part,
        read_error::{is_unsupported, is_unsupported_method},
        read_reply::{self, ReplyReader},
        signature::CardKeys,
    },
    model::{AgentCall, ErrorCode, Operation, ReplyMode, SendParams, WireMessage},
    sync::lock,
};

/// How many messages of a task's history [`Client::remote`] asks for.
const REMOTE_HISTORY: usize = 10;

type ObservedRead<T> = Observed<Result<T, ReadError>>;

/// One agent, as the engine calls it.
pub struct Client {
    connection: ConnectionSettings,
    addresses: Addresses,
    transport: Arc<dyn Transport>,
    auth: Auth,
    card_cache: CardCache,
    card_keys: CardKeys,
    scans: Scans,
    /// Until when the agent has asked not to be read from.
    resting_until: Mutex<Option<Instant>>,
    /// Whether it has refused to be asked for a long history, and given one unasked.
    caps_history: AtomicBool,
}

/// A task as its agent shows it now. It is not on record.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RemoteMessage {
    /// Whether the agent wrote it, as against its client.
    pub from_agent: bool,
    /// The message.
    pub message: Message,
}

impl Client {
    /// Checks the settings. Nothing is fetched until it is needed.
    pub fn new(name: &str, agent: &Agent, transport: Option<Arc<dyn Transport>>) -> Result<Self, String> {
        agent.check_extras()?;
        let connection = &agent.connection;
        let addresses = Addresses::new(connection)?;
        let auth = Auth::new(&connection.credentials, name, addresses.endpoint.as_ref().unwrap_or(&addresses.card))?;
        if connection.timeout.is_zero() {
            return Err("`timeout` must be more than zero".to_owned());
        }
        if connection.push_url.as_deref().is_some_and(|url| http_url(url).is_none()) {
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
        Ok(Self {
            connection: connection.clone(),
            addresses,
            transport,
            auth,
            card_cache: CardCache::default(),
            card_keys: CardKeys::parse(&connection.card_keys)?,
            scans: Scans::default(),
            resting_until: Mutex::default(),
            caps_history: AtomicBool::new(false),
        })
    }

    /// The configured address, with no secret in it.
    pub fn shown_url(&self) -> String {
        self.addresses.shown()
    }

    /// Its URL, and its `endpoint` if it has one, as they may go on record.
    pub fn shown_addresses(&self) -> (String, Option<String>) {
        let shown = |url| String::from(route::without_secrets(url));
        (shown(&self.addresses.card), self.addresses.endpoint.as_ref().map(shown))
    }

    pub fn has_address_of(&self, other: &Self) -> bool {
        (&self.addresses.card, &self.addresses.endpoint) == (&other.addresses.card, &other.addresses.endpoint)
    }

    /// Sends nothing more that a credential source gives, since its agent's name no longer means this address.
    pub fn supersede(&self) {
        self.auth.supersede();
    }

    pub fn has_credential_source(&self) -> bool {
        self.auth.is_per_user()
    }

    pub fn max_in_flight(&self) -> usize {
        self.connection.max_in_flight
    }

    pub fn timeout(&self) -> Duration {
        self.connection.timeout
    }

    pub fn push_url(&self, located: &Located) -> Option<String> {
        route::push_url(&located.card, &self.connection).map(str::to_owned)
    }

    pub fn limits(&self) -> Limits {
        self.connection.limits
    }

    /// Whether a message may ever have carried a push token.
    pub fn asks_for_push(&self) -> bool {
        self.connection.push_url.is_some()
    }

    /// Writes a message. A failure is always `Unsendable`.
    pub fn encode(&self, route: &Route, outgoing: &Outgoing) -> Result<EncodedCall, Failure> {
        // A route can come from the log, and so from other settings than today's.
        if !route.endpoint.starts_with(&self.addresses.origin) {
            return Err(unsendable("the route on record leaves the configured origin; set `endpoint`"));
        }
        let request = EncodedCall::new(route, &outgoing.to_call(route));
        let limits = self.connection.limits;
        let within = match request.body.len() <= limits.message {
            true => json::measure(&request.body, &limits.values(usize::MAX)),
            false => Err(BadJson::Over("message", limits.message)),
        };
        within.map(|()| request).map_err(|over| unsendable(format!("the message {over}")))
    }

    /// Sends a message, exactly once. Trying again is for the rules to decide, so that each attempt is on record.
    ///
    /// With `ignores_silence`, a stream is kept however long it is silent after its first event.
    pub async fn send(
        &self,
        request: EncodedCall,
        call: &CallContext,
        ignores_silence: bool,
    ) -> Observed<Result<(Reply, Option<Feed>), Failure>> {
        let sent = match self.open(&request, call).await {
            Err(failure) => Observed::bare(Err(failure)),
            Ok(opened) if opened.is_stream(&request) => {
                Feed::new(opened, &request, &self.connection, call, ignores_silence).first().await
            }
            Ok(opened) => self.finish(&request, opened).await.map(|result| {
                let reply = ReplyReader::new(self.connection.limits, &call.about).reply(result?);
                Ok((reply.ok_or_else(|| unknown("the agent's response is neither a task nor a message"))?, None))
            }),
        };
        // The agent may have moved or changed. The next message finds that out first; this one is not sent again.
        if sent.value.as_ref().is_err_and(is_unsupported) {
            self.card_cache.expire();
            self.card_cache.require_probe();
        }
        let is_new_stream = request.operation == Operation::Stream && call.about.earlier.is_none();
        sent.map(|sent| {
            sent.map_err(|mut failure| {
                if is_new_stream && ErrorCode::UNSUPPORTED_OPERATION.caused(&failure) {
                    failure.detail.push_str("; if it does not stream, set `streaming = false`");
                }
                at_address(failure, &request)
            })
        })
    }

    /// Reads a task, with no more of its history than the turn needs.
    pub async fn get_task(&self, task: &TaskId, call: &CallContext) -> ObservedRead<TaskReport> {
        self.read_task(task, true, call).await
    }

    /// The same. `polled` is false if the turn's stream was read to its end, so that nothing it said can be missing.
    pub async fn read_task(&self, task: &TaskId, polled: bool, call: &CallContext) -> ObservedRead<TaskReport> {
        let history = HistoryLength::following(call.about.earlier.is_some());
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
    pub async fn get_whole_task(&self, task: &TaskId, call: &CallContext) -> ObservedRead<TaskReport> {
        self.fetch_task(task, HistoryLength::Whole, call).await.map(|result| self.report(result?, task, call))
    }

    /// Adds the history to the report of a resting task, if the turn's answer or its message may be only there.
    ///
    /// After an error the report may lack the answer, and another read may bring it.
    pub async fn add_history(
        &self,
        report: &mut TaskReport,
        wire: &mut Vec<Evidence>,
        call: &CallContext,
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
            // The report shows how the task ended, and no later read will.
            Err(ReadError::Gone) if state(report).is_some_and(TaskState::is_ended) => report.history_lost = true,
            Err(ReadError::Gone) => return Err(ReadError::Gone),
            // Any other refusal means that the agent gives no history.
            Err(ReadError::Failed(failure))
                if failure.kind != FailureKind::Refused || exchange::is_unauthenticated(&failure) =>
            {
                return Err(ReadError::Failed(failure));
            }
            _ => {}
        }
        Ok(())
    }

    async fn fetch_task(&self, task: &TaskId, history: HistoryLength, call: &CallContext) -> ObservedRead<Value> {
        let get = |history| AgentCall::Get { task: task.clone(), context: call.about.context.clone(), history };
        self.ask_with_history(get, history, call).await.map(|result| {
            result.map_err(|failure| match failure.kind {
                FailureKind::Refused if ErrorCode::TASK_NOT_FOUND.caused(&failure) => ReadError::Gone,
                _ => ReadError::Failed(failure),
            })
        })
    }

    /// Some agents give a history only if its length is stated, and others refuse a great length.
    async fn ask_with_history(
        &self,
        with_history: impl Fn(Option<usize>) -> AgentCall<'static>,
        history: HistoryLength,
        call: &CallContext,
    ) -> Observed<Result<Value, Failure>> {
        let is_long = history == HistoryLength::Whole;
        if !is_long || !self.caps_history.load(Ordering::Relaxed) {
            let asked = self.ask(|route| with_history(Some(history.on(route))), call).await;
            if !is_long || !asked.value.as_ref().is_err_and(is_bad_request) {
                return asked;
            }
        }
        let asked = Box::pin(self.ask(|_| with_history(None), call)).await;
        self.caps_history.fetch_or(asked.value.is_ok(), Ordering::Relaxed);
        asked
    }

    fn report(&self, result: Value, task: &TaskId, call: &CallContext) -> Result<TaskReport, ReadError> {
        let report = ReplyReader::new(self.connection.limits, &call.about).task(result, task);
        report.ok_or_else(|| ReadError::Failed(unknown("the agent's response is not the task that was asked for")))
    }

    /// Asks for a task to be canceled. Only reading the task shows whether it was.
    pub async fn cancel(&self, task: &TaskId, call: &CallContext) -> Observed<CancelReply> {
        self.ask(|_| AgentCall::Cancel(task.clone()), call).await.map(|result| match result {
            Ok(_) => CancelReply::Accepted,
            Err(failure) if failure.kind == FailureKind::Refused => CancelReply::Refused(failure.detail),
            Err(failure) => CancelReply::Failed(failure.detail),
        })
    }

    /// Reads a task for a person to look at.
    pub async fn remote(&self, task: &TaskId, call: &CallContext) -> Result<RemoteTask, Failure> {
        let mut remote = RemoteTask {
            id: task.clone(),
            context_id: None,
            state: TaskState::Lost,
            message: None,
            artifacts: vec![],
            history: vec![],
        };
        let read = self.fetch_task(task, HistoryLength::Last(REMOTE_HISTORY), call).await.value.and_then(|result| {
            let history = json::list(read_reply::bare_task(&result), &["history"]);
            let recent = &history[history.len().saturating_sub(REMOTE_HISTORY)..];
            remote.history.extend(recent.iter().filter_map(|message| {
                let from_agent = is_from_agent(message);
                Some(RemoteMessage { from_agent, message: read_reply::message(message.as_object()?.clone()) })
            }));
            self.report(result, task, call)
        });
        match read {
            Ok(mut report) => {
                if let Some(Update::Snapshot { status, artifacts }) = report.updates.pop() {
                    remote = RemoteTask { state: status.state, message: status.message, artifacts, ..remote };
                }
                Ok(RemoteTask { context_id: report.context, ..remote })
            }
            Err(ReadError::Gone) => Ok(remote),
            Err(ReadError::Failed(failure)) => Err(failure),
        }
    }

    /// Makes a call that is harmless to repeat, so that a renewed token or the other protocol can be tried at once.
    async fn ask(
        &self,
        call_on: impl Fn(&Route) -> AgentCall<'static>,
        call: &CallContext,
    ) -> Observed<Result<Value, Failure>> {
        let write = |route: &Route| EncodedCall::new(route, &call_on(route));
        let located = match self.route(call).await {
            Ok(located) => located,
            Err(failure) => return Observed::bare(Err(failure)),
        };
        let asked = self.ask_once(&write(&located.route), call).await;
        match &asked.value {
            Err(failure) if failure.retry_after == Some(Duration::ZERO) => {
                Box::pin(self.ask_once(&write(&located.route), call)).await
            }
            Err(failure) if is_unsupported_method(failure) => {
                // A card can be wrong either way, and an agent can be upgraded.
                let route = in_other_version(&located.route);
                let other = write(&route);
                let retried = Box::pin(self.ask_once(&other, call)).await;
                if retried.value.as_ref().is_err_and(|failure| {
                    !ErrorCode::TASK_NOT_CANCELABLE.caused(failure) && !ErrorCode::TASK_NOT_FOUND.caused(failure)
                }) {
                    return asked;
                }
                self.card_cache.amend(route);
                retried
            }
            _ => asked,
        }
    }

    async fn ask_once(&self, request: &EncodedCall, call: &CallContext) -> Observed<Result<Value, Failure>> {
        let is_cancel = request.operation == Operation::Cancel;
        let rest = lock(&self.resting_until).filter(|until| !is_cancel && Instant::now() < *until);
        if let Some(until) = rest {
            if until > Instant::now() + self.time_limit(call) {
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
            let mut until = lock(&self.resting_until);
            *until = (*until).max(Some(Instant::now() + wait));
        }
        asked.value = asked.value.map_err(|failure| at_address(failure, request));
        // A cancel changes something at the agent, so its request goes on record as well. That of a read does not.
        if is_cancel {
            asked.wire.insert(0, request.evidence());
        }
        asked
    }
}

impl Outgoing<'_> {
    /// A message that is not streamed does not block, so that its task's id comes back at once.
    pub(crate) fn to_call(&self, route: &Route) -> AgentCall<'_> {
        // Writing a part for 0.3 drops its unknown fields anyway.
        let strict = if route.protocol == Protocol::V1 { part::without_unknown_fields } else { Part::clone };
        let message = WireMessage {
            id: self.message_id.clone(),
            role: Role::User,
            context: self.context.cloned(),
            task: self.task.cloned(),
            parts: self.parts.iter().copied().map(strict).collect(),
            references: self.references.to_vec(),
            metadata: self.extras.metadata.clone(),
            extensions: self.extras.extensions.clone(),
        };
        AgentCall::Send(SendParams {
            message,
            mode: if route.streaming && self.streams { ReplyMode::Streaming } else { ReplyMode::Immediate },
            history: Some(HistoryLength::following(self.task.is_some()).on(route)),
            output_modes: (&self.extras.accepted_output_modes).into(),
            metadata: self.extras.request_metadata.clone(),
            push: self.push.as_ref(),
        })
    }
}

fn is_bad_request(failure: &Failure) -> bool {
    ErrorCode::INVALID_PARAMS.caused(failure)
        || ErrorCode::INVALID_REQUEST.caused(failure)
        || matches!(failure.code, Some(400 | 422))
}

/// Whether a resting task was read with too little of its history to show the turn's message or its answer.
fn lacks_history(report: &TaskReport, call: &CallContext) -> bool {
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
        Some(history) if call.about.earlier.is_some() => history.length >= HistoryLength::RECENT,
        _ if status.state.is_waiting() && !asks => true,
        _ if has_prose => false,
        _ => report.polled || !(asks || call.about.has_result),
    }
}
