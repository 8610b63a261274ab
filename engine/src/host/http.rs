//! Answers each A2A call from a host's service. After an error nothing was done, unless the ledger itself failed.

use std::sync::Arc;

use axum::extract::RawPathParams;
use futures::{StreamExt, stream};
use http::HeaderMap;
use rules::hosted::Denied;
use serde_json::Value;
use wire::{AgentCall, AgentCard, ErrorCode, SendParams, Skill, WireError};

use super::{
    convert,
    feed::TaskFeed,
    service::{Service, ServiceError},
};
use crate::server::{self, Access, Admitted, Endpoint, Served};

impl Endpoint for Service {
    fn access(&self) -> &Access {
        &self.access
    }

    fn request_limit(&self) -> usize {
        self.settings.limits.request
    }

    fn url(&self) -> Option<&str> {
        self.settings.url.as_deref()
    }

    async fn card(&self, _: &RawPathParams, url: &str) -> Result<Value, WireError> {
        let name = self.name.as_str();
        let description = self.settings.card.get("description").and_then(Value::as_str).unwrap_or(name);
        let interfaces = server::interfaces(url);
        let skills = vec![Skill { id: name, name, description, tags: vec![name] }];
        let mut card =
            AgentCard { name, description, version: "1.0.0", interfaces, streaming: true, push: false, skills }.write();
        if let Value::Object(card) = &mut card {
            card.extend(self.settings.card.clone());
        }
        Ok(card)
    }

    async fn perform(
        self: Arc<Self>,
        call: AgentCall<'static>,
        request: Admitted,
    ) -> Result<(Served, HeaderMap), WireError> {
        let Admitted { caller, head, body_bytes, .. } = request;
        let served = match call {
            AgentCall::Send(send @ SendParams { mode, history, .. }) => {
                match self.receive(caller, head.headers, send, body_bytes).await? {
                    (_, Some(feed)) => streamed(feed),
                    (address, None) => Served::Event(convert::reply(self.response(&address, mode).await?, history)),
                }
            }
            AgentCall::Get { task, history, .. } => {
                Served::Task(convert::task(self.get(&self.address_of(caller, task)?).await?, history, true))
            }
            AgentCall::Cancel(task) => match self.cancel(&self.address_of(caller, task)?).await {
                Err(ServiceError::Denied(Denied::TaskEnded)) => {
                    return Err(ErrorCode::TASK_NOT_CANCELABLE.saying("The task has already ended."));
                }
                canceled => Served::Task(convert::task(canceled?, None, true)),
            },
            AgentCall::Subscribe(task) => streamed(self.subscribe(&self.address_of(caller, task)?).await?),
            AgentCall::List(query) => {
                let listing = self.list(caller, &query).await?;
                let tasks = listing.tasks.into_iter().map(|it| convert::task(it, query.history, query.artifacts));
                Served::Page { tasks: tasks.collect(), next: listing.next, total: listing.total, size: query.page_size }
            }
        };
        Ok((served, HeaderMap::new()))
    }
}

fn streamed(feed: TaskFeed) -> Served {
    Served::Stream(stream::unfold(feed, async |mut feed| Some((Ok(feed.next().await?), feed))).boxed())
}

impl From<ServiceError> for WireError {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::Denied(denied) => denial(denied),
            ServiceError::Busy => busy(),
            ServiceError::Ledger(error) => {
                tracing::error!(%error, "a hosted agent could not answer a request");
                ErrorCode::INTERNAL
                    .saying("The agent could not answer. It is safe to repeat the request, with the same messageId.")
            }
        }
    }
}

fn busy() -> WireError {
    server::UNAVAILABLE.saying("The agent is busy, and did nothing. Try again.")
}

fn denial(denied: Denied) -> WireError {
    let unsupported = ErrorCode::UNSUPPORTED_OPERATION;
    match denied {
        Denied::UnknownTask => ErrorCode::TASK_NOT_FOUND.saying("Task not found."),
        Denied::WrongContext => {
            ErrorCode::INVALID_PARAMS.saying("The task is in another context. Give its own contextId, or none.")
        }
        Denied::TaskEnded | Denied::Superseded | Denied::StateChanged => {
            unsupported.saying("The task has ended. Start a new one, and name this one in referenceTaskIds.")
        }
        Denied::TakenElsewhere => busy(),
        Denied::TaskWorking => unsupported.saying("The task is still working. Wait until it asks, or cancel it."),
        Denied::ContextEnded => unsupported.saying("The context has ended. Send a new message with no contextId."),
        Denied::Over(limit, value) => {
            unsupported.saying(format!("This is over the agent's limit {limit}, which is {value}. Start afresh."))
        }
    }
}
