//! A host's settings.

use std::{fmt, sync::Arc};

use futures::FutureExt;
use http::request::Parts;
use serde_json::{Value, json};

use super::{
    Host, Limits, Worker, runner,
    service::{HostSettings, Service, WorkerFn},
};
use crate::{
    api::Ledger,
    check,
    error::{Error, Result},
    server::{Access, bearer_scheme},
    tokens::bearer_token,
};

impl Ledger {
    /// Prepares to serve a worker as an agent. The log knows it by `name`, so keep that stable.
    pub fn host<W: Worker>(&self, name: impl Into<String>, worker: W) -> HostBuilder {
        let worker = Arc::new(worker);
        HostBuilder {
            ledger: self.clone(),
            name: name.into(),
            work: Box::new(move |turn| {
                let worker = worker.clone();
                async move { worker.work(turn).await }.boxed()
            }),
            access: None,
            settings: HostSettings { rerunnable: W::RERUNNABLE, ..HostSettings::default() },
            cards: Vec::new(),
        }
    }
}

/// The settings of a [`Host`] that is yet to be started. It must be told who may call: with [`bearer`](Self::bearer),
/// [`authenticate`](Self::authenticate) or [`anonymous`](Self::anonymous).
#[must_use]
pub struct HostBuilder {
    ledger: Ledger,
    name: String,
    work: WorkerFn,
    access: Option<Access>,
    settings: HostSettings,
    cards: Vec<Value>,
}

impl HostBuilder {
    /// What the card says that the agent does.
    pub fn description(self, text: impl Into<String>) -> Self {
        self.card(json!({"description": text.into()}))
    }

    /// Sets fields of the card, such as `skills`, `version` or `securitySchemes`, from an object in A2A's JSON form.
    pub fn card(mut self, fields: Value) -> Self {
        self.cards.push(fields);
        self
    }

    /// The URL that the card gives. By default it is the request's `Host`, with the scheme in `X-Forwarded-Proto` or
    /// else `http`.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.settings.url = Some(url.into());
        self
    }

    /// Asks `hook` who makes each request. It gives a stable id for the caller, or None to turn the request away.
    ///
    /// A caller sees only the tasks made under its id, which is also a [subject](crate::Opening::subject) of theirs.
    pub fn authenticate<Verdict>(mut self, hook: impl Fn(Parts) -> Verdict + Send + Sync + 'static) -> Self
    where
        Verdict: Future<Output = Option<String>> + Send + 'static,
    {
        self.access = Some(Access::hook(hook));
        self
    }

    /// As [`authenticate`](Self::authenticate), by the request's bearer token. The card says that one is needed.
    pub fn bearer<Verdict>(self, hook: impl Fn(String) -> Verdict + Send + Sync + 'static) -> Self
    where
        Verdict: Future<Output = Option<String>> + Send + 'static,
    {
        self.card(bearer_scheme()).authenticate(move |request| {
            let verdict = bearer_token(&request.headers).map(|token| hook(token.to_owned()));
            async move { verdict?.await }
        })
    }

    /// Takes requests from anyone. They all count as one caller, so each can list and cancel the others' tasks.
    pub fn anonymous(mut self) -> Self {
        self.access = Some(Access::Open);
        self
    }

    /// Shows a new task only once the worker acts on it, so that even a streaming or non-blocking caller can be given
    /// a [direct reply](super::Turn::reply). By default such a caller has the task at once.
    pub fn replies_directly(mut self) -> Self {
        self.settings.replies_directly = true;
        self
    }

    /// Bounds on requests, tasks and contexts, and when contexts expire.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.settings.limits = limits;
        self
    }

    /// Takes up the turns that a crash interrupted, and gives the host to serve. It needs a tokio runtime.
    pub fn start(self) -> Result<Host> {
        let Self { ledger, name, work, access, mut settings, cards } = self;
        check::name("the hosted agent's name", &name)?;
        let invalid = |problem: &str| Error::Invalid(format!("hosted agent {name:?}: {problem}"));
        let access =
            access.ok_or_else(|| invalid("say who may call it, with `bearer`, `authenticate` or `anonymous`"))?;
        if settings.url.as_deref().is_some_and(|url| wire::http_url(url).is_none()) {
            return Err(invalid("its URL must start with http:// or https://"));
        }
        let Limits { running, turn_time, context_ttl, .. } = settings.limits;
        if running == 0 || turn_time.is_zero() || context_ttl.is_zero() {
            return Err(invalid("`running`, `turn_time` and `context_ttl` must be more than zero"));
        }
        for fields in cards {
            let Value::Object(fields) = fields else { return Err(invalid("its card's fields must be a JSON object")) };
            settings.card.extend(fields);
        }
        let service = Arc::new(Service::new(ledger, name.into(), work, access, settings));
        service.engine().add_hosted_agent(service.name.clone(), Arc::<Service>::downgrade(&service));
        tokio::spawn(runner::wake_unfinished(service.clone()));
        Ok(Host(service))
    }
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuilder").field("name", &self.name).finish_non_exhaustive()
    }
}
