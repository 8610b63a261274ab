//! Puts credentials on a request, and fetches OAuth 2.0 tokens.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use projections::{Failure, FailureKind};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::Instant;
use url::{Url, form_urlencoded};

use super::{
    CallContext, Client, Transport,
    exchange::{SMALL_BODY, collect, unsendable, with_status},
    route::{parse_url, without_secrets},
};
use crate::{
    agent::{Credentials, FixedKey, Limits, OAuth2, Principal, Scheme},
    codec::{json, write_call::escape},
    recent::Recent,
    secrets::Concealer,
    sync::lock,
};

/// The errors of OAuth 2.0 that a server gives only to a client which it has authenticated.
const AUTHENTICATED_ERRORS: [&str; 6] = [
    "invalid_scope",
    "invalid_target",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "access_denied",
];

/// The credentials of one agent.
pub(super) struct Auth {
    fixed: Grant,
    issuers: Vec<Issuer>,
    per_user: Vec<Credentials>,
    /// The header that is passed on from the gateway's callers, and its last value in each conversation.
    passed: Option<(HeaderName, Mutex<Recent<FixedKey>>)>,
    /// The agent and its address, as a credential source is told them.
    agent: Arc<str>,
    url: Arc<str>,
    /// Whether the name has passed to another address, so that a source's credentials may be meant for that one.
    superseded: AtomicBool,
}

/// The credentials of one request.
#[derive(Clone, Default)]
pub(super) struct Grant {
    pub headers: HeaderMap,
    pub query: Vec<String>,
    pub concealer: Concealer,
    /// Tokens that were not fetched for this request, and so may have been revoked since.
    reused: Vec<Arc<Token>>,
}

struct Token {
    secret: SecretString,
    renew_at: Instant,
}

struct Issuer {
    settings: OAuth2,
    url: Url,
    token: Mutex<Option<Arc<Token>>>,
    /// Held while fetching, so that callers share one fetch. It keeps the last failure, to share that too.
    fetching: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

impl Auth {
    pub fn new(all: &[Credentials], agent: &str, url: &Url) -> Result<Self, String> {
        let mut auth = Self {
            fixed: Grant::default(),
            issuers: Vec::new(),
            per_user: Vec::new(),
            passed: None,
            agent: agent.into(),
            url: without_secrets(url).as_str().into(),
            superseded: AtomicBool::new(false),
        };
        for credentials in all {
            match &credentials.0 {
                Scheme::Fixed(key) => auth.fixed.add(key)?,
                Scheme::PerUser(_) => auth.per_user.push(credentials.clone()),
                Scheme::Caller(header) => {
                    let header = HeaderName::try_from(header).map_err(|_| "the caller's header has no valid name")?;
                    auth.passed = Some((header, Mutex::default()));
                }
                Scheme::OAuth2(settings) => {
                    auth.fixed.concealer.add(settings.client_secret.expose_secret());
                    let url = parse_url(&settings.token_url, "token_url")?;
                    let (token, fetching) = Default::default();
                    auth.issuers.push(Issuer { settings: settings.clone(), url, token, fetching });
                }
            }
        }
        Ok(auth)
    }

    pub fn token_urls(&self) -> impl Iterator<Item = &Url> {
        self.issuers.iter().map(|issuer| &issuer.url)
    }

    /// Whether conversations call as different people, and so see different tasks.
    pub fn is_per_user(&self) -> bool {
        !self.per_user.is_empty() || self.passed.is_some()
    }

    pub fn supersede(&self) {
        self.superseded.store(true, Ordering::SeqCst);
    }

    /// Every failure here comes before the request, so it proves that nothing was sent.
    pub async fn grant(&self, call: &CallContext, transport: &dyn Transport) -> Result<Grant, Failure> {
        let mut grant = self.fixed.clone();
        grant.concealer = grant.concealer.watching(&call.secrets);
        for issuer in &self.issuers {
            let cached = issuer.current();
            let token = match cached.clone() {
                Some(token) => token,
                None => Box::pin(issuer.renew(transport)).await?,
            };
            grant.add(&FixedKey::Bearer(token.secret.clone())).map_err(unsendable)?;
            grant.reused.extend(cached);
        }
        if let Some((_, held)) = self.passed.as_ref().filter(|_| !call.conversation.is_empty()) {
            let why = "it gets each caller's own credentials, and this conversation's caller has yet to give them";
            let key =
                lock(held).get(&[&call.conversation]).ok_or_else(|| Failure::new(FailureKind::Unreachable, why))?;
            grant.add(&key).map_err(unsendable)?;
        }
        for credentials in self.per_user.iter().filter(|_| !call.conversation.is_empty()) {
            let Scheme::PerUser(lookup) = &credentials.0 else { continue };
            let principal = Principal {
                agent: self.agent.clone(),
                url: self.url.clone(),
                conversation: call.conversation.clone(),
                subjects: call.subjects.clone(),
            };
            match lookup(principal).await {
                _ if self.superseded.load(Ordering::SeqCst) => {
                    return Err(Failure::new(FailureKind::Unreachable, "the agent was replaced or removed"));
                }
                Ok(Credentials(Scheme::Fixed(key))) => grant.add(&key).map_err(unsendable)?,
                Ok(_) => return Err(unsendable("a credential source must give a bearer token or an API key")),
                Err(error) => {
                    let why = grant.concealer.text(format!("the credential source failed: {error}"));
                    return Err(Failure::new(FailureKind::Unreachable, why));
                }
            }
        }
        Ok(grant)
    }

    /// Forgets the tokens that the agent has just rejected. Says whether trying again may go better.
    pub fn forget(&self, rejected: &Grant) -> bool {
        for issuer in &self.issuers {
            lock(&issuer.token).take_if(|token| rejected.reused.iter().any(|used| Arc::ptr_eq(used, token)));
        }
        !rejected.reused.is_empty()
    }
}

impl Client {
    /// The header that the gateway's callers must send for this agent, if it gets their credentials.
    pub fn passed_header(&self) -> Option<&HeaderName> {
        self.auth.passed.as_ref().map(|(header, _)| header)
    }

    /// Has a conversation's calls carry this value in that header.
    pub fn pass_on(&self, conversation: &str, value: &str) {
        let Some((header, held)) = &self.auth.passed else { return };
        // A token is concealed without the word before it, which an agent that repeats it may leave out.
        let key = match value.split_once(' ') {
            Some((scheme, token)) if header == header::AUTHORIZATION && scheme.eq_ignore_ascii_case("bearer") => {
                FixedKey::Bearer(token.into())
            }
            _ => FixedKey::Header(header.to_string(), value.into()),
        };
        lock(held).insert(&[conversation], key);
    }
}

impl Grant {
    fn add(&mut self, key: &FixedKey) -> Result<(), String> {
        let (FixedKey::Bearer(secret) | FixedKey::Header(_, secret) | FixedKey::Query(_, secret)) = key;
        // One that was read from a file often ends in a newline.
        let secret = secret.expose_secret().trim();
        if secret.is_empty() {
            return Err("its token or key is empty".to_owned());
        }
        self.concealer.add(secret);
        let (name, value) = match key {
            FixedKey::Bearer(_) => (header::AUTHORIZATION, format!("Bearer {secret}")),
            FixedKey::Header(name, _) => {
                let name = HeaderName::try_from(name).map_err(|_| "the header named for its API key is not valid")?;
                (name, secret.to_owned())
            }
            FixedKey::Query(name, _) => {
                self.concealer.add(&escape(secret));
                self.query.push(format!("{}={}", escape(name), escape(secret)));
                return Ok(());
            }
        };
        let mut value =
            HeaderValue::try_from(value).map_err(|_| "its token or key has a character that HTTP forbids")?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }
}

impl Issuer {
    const ASSUMED_LIFE: u64 = 300;
    const LONGEST_LIFE: u64 = 24 * 3600;

    fn current(&self) -> Option<Arc<Token>> {
        lock(&self.token).clone().filter(|token| Instant::now() < token.renew_at)
    }

    async fn renew(&self, transport: &dyn Transport) -> Result<Arc<Token>, Failure> {
        let asked = Instant::now();
        let mut last_failure = self.fetching.lock().await;
        if let Some(token) = self.current() {
            return Ok(token);
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(failure.clone());
        }
        // Every server must take HTTP Basic, yet some want the secret in the form.
        let fetched = match self.fetch(transport, true).await {
            Err(first) if matches!(first.code, Some(400 | 401)) => {
                // An error about anything but the client shows that its secret was taken, and is the one to mend.
                let was_authenticated =
                    |failure: &Failure| AUTHENTICATED_ERRORS.iter().any(|code| failure.detail.ends_with(code));
                self.fetch(transport, false)
                    .await
                    .map_err(|second| if was_authenticated(&first) { first } else { second })
            }
            fetched => fetched,
        };
        // The status is the authorization server's, and must not be read as the agent's.
        let fetched = fetched.map_err(|failure| Failure { code: None, ..failure });
        let token = Arc::new(fetched.inspect_err(|failure| *last_failure = Some((Instant::now(), failure.clone())))?);
        *lock(&self.token) = Some(token.clone());
        Ok(token)
    }

    fn request(&self, basic: bool) -> Result<http::Request<Bytes>, http::Error> {
        let OAuth2 { client_id, client_secret, scopes, audience, .. } = &self.settings;
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
        form.extend_pairs(audience.iter().map(|audience| ("audience", audience)));
        let mut request = http::Request::post(self.url.as_str())
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(header::ACCEPT, "application/json");
        if basic {
            let pair = format!("{}:{}", escape(client_id), escape(client_secret.expose_secret()));
            let mut value = HeaderValue::try_from(format!("Basic {}", STANDARD.encode(pair)))?;
            value.set_sensitive(true);
            request = request.header(header::AUTHORIZATION, value);
        } else {
            form.append_pair("client_id", client_id).append_pair("client_secret", client_secret.expose_secret());
        }
        request.body(form.finish().into())
    }

    async fn fetch(&self, transport: &dyn Transport, basic: bool) -> Result<Token, Failure> {
        let fail = |kind, why: &dyn std::fmt::Display| {
            Failure::new(kind, format!("no token came from {}: {why}", without_secrets(&self.url)))
        };
        let asked = Instant::now();
        let request = self.request(basic).map_err(|error| fail(FailureKind::Unsendable, &error))?;
        let response = transport.exchange(request).await.map_err(|why| fail(FailureKind::Unreachable, &why))?;
        let (head, body) = response.into_parts();
        let body = collect(body, SMALL_BODY).await.map_err(|why| fail(FailureKind::Unreachable, &why))?;
        let body = json::parse(&body, &Limits::default()).unwrap_or_default();

        if let Some(secret) = json::text(&body, &["access_token"]).filter(|_| head.status.is_success()) {
            let life = json::count(&body["expires_in"]).unwrap_or(Self::ASSUMED_LIFE).min(Self::LONGEST_LIFE);
            let life = Duration::from_secs(life);
            let renew_at = asked + life - (life / 5).min(Duration::from_secs(60));
            return Ok(Token { secret: secret.into(), renew_at });
        }
        // Only the standard's error codes are quoted: free text may repeat the secret.
        let is_standard =
            |code: &&str| AUTHENTICATED_ERRORS.contains(code) || ["invalid_request", "invalid_client"].contains(code);
        let code = json::text(&body, &["error"]).filter(is_standard).unwrap_or("no access token");
        let is_temporary = head.status.is_server_error() || head.status == StatusCode::TOO_MANY_REQUESTS;
        let kind = if is_temporary { FailureKind::Unreachable } else { FailureKind::Unsendable };
        Err(with_status(fail(kind, &format!("HTTP {}, {code}", head.status)), &head))
    }
}
