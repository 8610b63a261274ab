//! A gateway's settings.

use std::{future::ready, net::IpAddr, sync::Arc, time::Duration};

use http::{HeaderMap, header, request::Parts, uri::Authority};

use super::{Gateway, service::Service};
use crate::{
    api::Ledger,
    check,
    error::{Error, Result},
    server::Access,
    tokens::{Tokens, bearer_token},
};

/// Carries a caller's token when `Authorization` is for the agent.
const TOKEN_HEADER: &str = "a2a-ledger-token";

impl Ledger {
    /// Prepares to serve the configured agents to A2A clients.
    pub fn gateway(&self) -> GatewayBuilder {
        let settings = GatewaySettings {
            url: None,
            request_bytes: 16 << 20,
            waiting_calls: 4096,
            turns: 1_000_000,
            lifetime: Duration::from_secs(100 * 365 * 24 * 60 * 60),
            tokens: Tokens::new(),
            is_anonymous: false,
        };
        GatewayBuilder { ledger: self.clone(), hook: None, tokens: Vec::new(), settings }
    }
}

pub(super) struct GatewaySettings {
    pub url: Option<String>,
    pub request_bytes: usize,
    pub waiting_calls: u32,
    pub turns: u32,
    pub lifetime: Duration,
    /// With their callers' names.
    pub tokens: Tokens<String>,
    pub is_anonymous: bool,
}

/// The settings of a [`Gateway`] that is yet to be started. It must be told who may call: with [`token`](Self::token),
/// [`authenticate`](Self::authenticate) or [`anonymous`](Self::anonymous).
#[must_use]
pub struct GatewayBuilder {
    ledger: Ledger,
    hook: Option<Access>,
    tokens: Vec<(String, String)>,
    settings: GatewaySettings,
}

impl GatewayBuilder {
    /// Lets in whoever has this bearer token, under this name. Callers with one name share their tasks.
    ///
    /// It must be at least 16 printable ASCII characters with no space, and differ from the others.
    pub fn token(mut self, token: impl Into<String>, caller: impl Into<String>) -> Self {
        self.tokens.push((token.into(), caller.into()));
        self
    }

    /// Asks `hook` who makes each request. It gives a stable name for the caller, or None to turn the request away.
    pub fn authenticate<Verdict>(mut self, hook: impl Fn(Parts) -> Verdict + Send + Sync + 'static) -> Self
    where
        Verdict: Future<Output = Option<String>> + Send + 'static,
    {
        self.hook = Some(Access::hook(hook));
        self
    }

    /// Takes requests from anyone who calls it as `localhost` or by a loopback address. They count as one caller.
    pub fn anonymous(mut self) -> Self {
        self.settings.is_anonymous = true;
        self
    }

    /// The URL that callers reach the gateway at, before `/agents`. By default the cards give the request's `Host`,
    /// with the scheme in `X-Forwarded-Proto` or else `http`.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.settings.url = Some(url.into());
        self
    }

    /// The largest body of a request, in bytes. The default is 16 MiB.
    pub fn request_limit(mut self, bytes: usize) -> Self {
        self.settings.request_bytes = bytes;
        self
    }

    /// How many sends and streams may be open at once. Further ones are told to try again. The default is 4,096.
    pub fn waiting_calls(mut self, calls: u32) -> Self {
        self.settings.waiting_calls = calls;
        self
    }

    /// The budget of a conversation that the gateway opens, and of each of its tasks. The default is a million turns,
    /// since a caller does not expect its context to run out.
    pub fn turns(mut self, turns: u32) -> Self {
        self.settings.turns = turns;
        self
    }

    /// How long after its opening such a conversation expires. The default is a hundred years.
    pub fn deadline(mut self, lifetime: Duration) -> Self {
        self.settings.lifetime = lifetime;
        self
    }

    /// Checks the settings, and gives the gateway to serve.
    pub fn start(self) -> Result<Gateway> {
        let Self { ledger, hook, tokens, mut settings } = self;
        let invalid = |problem: &str| Error::Invalid(format!("the gateway: {problem}"));
        if !ledger.1.is_empty() {
            return Err(invalid("it keeps callers apart itself, so it needs a ledger that is not confined"));
        }
        for (token, caller) in tokens {
            check::name("a caller's name", &caller)?;
            let added = settings.tokens.add(&token, caller.clone());
            added.map_err(|problem| invalid(&format!("{caller:?} cannot be let in, because {problem}")))?;
        }
        if settings.url.as_deref().is_some_and(|url| wire::http_url(url).is_none()) {
            return Err(invalid("its URL must start with http:// or https://"));
        }
        let access = match (hook, settings.tokens.clone(), settings.is_anonymous) {
            (Some(hook), tokens, false) if tokens.is_empty() => hook,
            (None, tokens, false) if !tokens.is_empty() => {
                Access::hook(move |request| ready(token_holder(&tokens, &request.headers)))
            }
            (None, tokens, true) if tokens.is_empty() => {
                Access::hook(|request| ready(names_loopback(&request).then(|| "anonymous".to_owned())))
            }
            _ => return Err(invalid("say who may call it, in one way: with tokens, with a hook or as anonymous")),
        };
        Ok(Gateway(Arc::new(Service::new(ledger, access, settings))))
    }
}

opaque_debug!(GatewayBuilder);

fn token_holder(tokens: &Tokens<String>, headers: &HeaderMap) -> Option<String> {
    let token = headers.get(TOKEN_HEADER).and_then(|token| token.to_str().ok()).or_else(|| bearer_token(headers))?;
    tokens.holder(token).map(|(_, caller)| caller.clone())
}

/// A web page can reach a loopback port under a host name of its own, but not under these.
fn names_loopback(request: &Parts) -> bool {
    let stated = request.headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    stated.as_ref().or(request.uri.authority()).is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
