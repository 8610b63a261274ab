//! Answers each A2A call from the ledger. Only a message and a cancel reach the agent.
//!
//! The agent's bytes are not relayed. So a recovered reply, a repeat and a reply in the other protocol version take the
//! same path as any other.

use std::sync::Arc;

use axum::extract::RawPathParams;
use http::HeaderMap;
use log::hosted::Wanted;
use projections::{AgentName, CancelResult, IssuedCommand, Phase, QuestionId, StoredCommand, TaskId, TaskState};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wire::{AgentCall, CallContext, ErrorCode, TaskQuery, WireError, WireEvent, WireTask};

use super::{
    builder::GatewaySettings,
    card,
    directory::{Anchor, Directory, Holder},
    errors,
    feed::Feed,
    render::Shown,
};
use crate::{
    api::{Ledger, Resolve},
    error::Error,
    runtime::{Engine, Link},
    server::{self, Access, Admitted, Endpoint, Served},
};

pub(super) struct Service {
    pub ledger: Ledger,
    access: Access,
    pub settings: GatewaySettings,
    pub directory: Directory,
    waiting: Arc<Semaphore>,
}

/// One caller's request to one agent.
pub(super) struct Call {
    pub service: Arc<Service>,
    pub caller: String,
    pub agent: AgentName,
    pub link: Arc<Link>,
    /// The caller's own, if this agent is to get them.
    credentials: Option<String>,
    /// Whether it is a message from a sequential caller.
    pub is_sequential: bool,
}

impl Service {
    pub fn new(ledger: Ledger, access: Access, settings: GatewaySettings) -> Self {
        let waiting = Arc::new(Semaphore::new(settings.waiting_calls as usize));
        Self { ledger, access, settings, directory: Directory::default(), waiting }
    }
}

fn agent_in(path: &RawPathParams) -> AgentName {
    path.iter().find(|(name, _)| *name == "agent").map_or("", |(_, agent)| agent).into()
}

impl Endpoint for Service {
    fn access(&self) -> &Access {
        &self.access
    }

    fn request_limit(&self) -> usize {
        self.settings.request_bytes
    }

    fn url(&self) -> Option<&str> {
        self.settings.url.as_deref()
    }

    async fn card(&self, path: &RawPathParams, base: &str) -> Result<Value, WireError> {
        let agent = agent_in(path);
        let link = self.ledger.0.engine.link(&agent).map_err(errors::of)?;
        // The failure is not passed on, since it has the agent's own address and anyone may ask for a card.
        let located = link.client.route(&CallContext::default()).await;
        let located = located.map_err(|_| server::UNAVAILABLE.saying("The agent's card could not be fetched."))?;
        let base = base.strip_suffix("/agents/{agent}").unwrap_or(base);
        let url = format!("{base}/agents/{}", wire::escape(&agent));
        let security = if self.settings.is_anonymous { Value::Null } else { server::bearer_scheme() };
        Ok(card::readdressed(&located.card, &agent, &url, security))
    }

    async fn perform(
        self: Arc<Self>,
        call: AgentCall<'static>,
        request: Admitted,
    ) -> Result<(Served, HeaderMap), WireError> {
        let Admitted { caller, head, path, .. } = request;
        let agent = agent_in(&path);
        let link = self.ledger.0.engine.link(&agent).map_err(errors::of)?;
        // No agent may have a token that lets its holder in to the gateway.
        let is_ours = |word: &str| self.settings.tokens.holder(word).is_some();
        let passed = link.client.passed_header().and_then(|name| head.headers.get(name)?.to_str().ok());
        let credentials = passed.filter(|value| !value.split_whitespace().any(is_ours)).map(str::to_owned);
        let this =
            Call { service: self, caller: caller.unwrap_or_default(), agent, link, credentials, is_sequential: false };
        let served = match call {
            AgentCall::Send(send) => return this.send(send, &head).await,
            AgentCall::Get { task, history, .. } => {
                let (conversation, anchor) = this.find_task(&task).await?;
                Served::Task(this.look(&conversation, anchor, move |shown| shown.task(history, true)).await?)
            }
            AgentCall::Cancel(task) => Served::Task(this.cancel(&task).await?),
            AgentCall::Subscribe(task) => this.subscribe(&task).await?,
            AgentCall::List(query) => this.list(query).await?,
        };
        Ok((served, HeaderMap::new()))
    }
}

impl Call {
    pub fn engine(&self) -> &Arc<Engine> {
        &self.service.ledger.0.engine
    }

    pub fn waiting_slot(&self) -> Result<OwnedSemaphorePermit, WireError> {
        self.service.waiting.clone().try_acquire_owned().map_err(|_| errors::busy())
    }

    pub fn require_credentials(&self) -> Result<(), WireError> {
        let Some(header) = self.link.client.passed_header().filter(|_| self.credentials.is_none()) else {
            return Ok(());
        };
        Err(server::UNAUTHENTICATED.saying(format!(
            "This agent needs your own credentials in {header}. The gateway's token can go in A2A-Ledger-Token."
        )))
    }

    /// The conversation must be known to be the caller's.
    pub fn hold_credentials(&self, conversation: &str) {
        self.credentials.iter().for_each(|value| self.link.client.pass_on(conversation, value));
    }

    /// Records that a sequential caller is about to be given a question. A caller that has hung up never gets this far,
    /// and nor does one that was told to wait for a person, so its next message is not taken for the answer.
    pub async fn note_shown(&self, conversation: &Arc<str>, question: Option<QuestionId>) -> Result<(), WireError> {
        let Some(question) = question.filter(|_| self.is_sequential) else { return Ok(()) };
        let command = StoredCommand::ShowQuestion(question);
        let issued = IssuedCommand::new(self.caller.clone(), command);
        self.engine().issue_unless_erased(conversation, issued).await.map_err(errors::of)
    }

    /// Another caller's task looks like one that does not exist.
    pub async fn find_task(&self, id: &TaskId) -> Result<(Arc<str>, Anchor), WireError> {
        let Holder::Caller(conversation, anchor) = self.task_holder(id).await.map_err(errors::of)? else {
            return Err(errors::no_such_task());
        };
        self.hold_credentials(&conversation);
        Ok((conversation, anchor))
    }

    async fn look<T: Send + 'static>(
        &self,
        conversation: &Arc<str>,
        anchor: Anchor,
        see: impl Fn(&Shown) -> T + Send + 'static,
    ) -> Result<T, WireError> {
        let agent = self.agent.clone();
        let seen = self
            .engine()
            .wait(conversation, move |live| Ok(Some(Shown::anchored(live.state, &agent, &anchor).as_ref().map(&see))));
        seen.await.map_err(errors::of)?.ok_or_else(errors::no_such_task)
    }

    async fn subscribe(self, id: &TaskId) -> Result<Served, WireError> {
        let slot = self.waiting_slot()?;
        let (conversation, anchor) = self.find_task(id).await?;
        let (task, feed) = self.look(&conversation, anchor, Feed::for_subscriber).await?;
        if task.status.state.is_ended() {
            return Err(ErrorCode::UNSUPPORTED_OPERATION.saying("The task has ended. Get it to see its outcome."));
        }
        Ok(self.stream(conversation, WireEvent::Task(task), Some(feed), slot))
    }

    /// A turn that has yet to reach the agent is withdrawn.
    async fn cancel(&self, id: &TaskId) -> Result<WireTask, WireError> {
        let not_cancelable =
            |why: &str| ErrorCode::TASK_NOT_CANCELABLE.saying(format!("The task was not canceled: {why}."));
        let (id, anchor) = self.find_task(id).await?;
        let standing = |shown: &Shown| {
            let is_unsent = matches!(shown.turn.phase, Phase::Queued { .. }) && shown.turn.delivery().is_none();
            (shown.status().state, shown.turn.task.clone(), is_unsent.then_some(shown.turn.number))
        };
        let conversation = self.service.ledger.get(&*id).await.map_err(errors::of)?;
        let mut is_withdrawn = false;
        match self.look(&id, anchor.clone(), standing).await? {
            (TaskState::Canceled, ..) => {}
            (state, ..) if state.is_ended() => return Err(not_cancelable("it has ended")),
            (_, Some(task), _) => match conversation.cancel(&self.agent, task).by(&self.caller).await {
                Ok(CancelResult::Confirmed) => {}
                Ok(result) => return Err(not_cancelable(result.explanation())),
                Err(Error::Refused(refusal)) => return Err(not_cancelable(&refusal.to_string())),
                Err(error) => return Err(errors::of(error)),
            },
            (_, None, Some(turn)) => {
                let dropping =
                    conversation.resolve(turn, Resolve::Drop).by(&self.caller).reason("its caller canceled it");
                is_withdrawn = dropping.await.is_ok_and(|outcome| outcome.turn().delivery.is_none());
                if !is_withdrawn {
                    return Err(not_cancelable("its message has just left, so try again"));
                }
            }
            (_, None, None) => {
                return Err(not_cancelable("its message may have run, and the agent's task is not known"));
            }
        }
        let mut task = self.look(&id, anchor, |shown| shown.task(None, true)).await?;
        if is_withdrawn {
            task.status.state = TaskState::Canceled;
        }
        Ok(task)
    }

    async fn list(&self, query: TaskQuery) -> Result<Served, WireError> {
        let TaskQuery { context, state, since, page_size, page_token, history, artifacts } = query;
        let mut wanted = Wanted {
            agent: self.agent.to_string(),
            caller: Some(self.caller.clone()),
            within: None,
            state,
            since: since.unwrap_or_default(),
            after: page_token.as_deref().and_then(server::page_start),
            limit: page_size,
        };
        let mut known = None;
        if let Some(id) = &context {
            let Holder::Caller(conversation, Some(id)) = self.context_holder(id).await.map_err(errors::of)? else {
                return Ok(Served::Page { tasks: Vec::new(), next: None, total: 0, size: page_size });
            };
            wanted.within = Some(conversation.to_string());
            known = Some(id);
        }
        let listing = self.engine().log.read_hosted(move |index| {
            index.gateway_tasks(&wanted, known.as_ref(), |state, task| {
                let shown = Shown::anchored(state, &wanted.agent, &Anchor::Task(task.id.clone()))?;
                Some(shown.task(history, artifacts))
            })
        });
        let listing = listing.await.map_err(|error| errors::of(error.into()))?;
        Ok(Served::Page { tasks: listing.tasks, next: listing.next, total: listing.total, size: page_size })
    }
}
