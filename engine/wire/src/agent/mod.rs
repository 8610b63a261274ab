//! How to reach an agent, and how far to trust it.

mod credentials;
mod headers;
mod limits;

use std::time::Duration;

pub use credentials::{CredentialSource, Credentials, OAuth2, Principal};
pub(crate) use credentials::{FixedKey, Scheme};
pub use headers::{check_extension, check_headers};
pub use limits::{Limits, TooLarge, admit};
use projections::{Binding, ContextIds, ContextScope, Headers, OnDoubt, Policy, SummaryForm};
use tls::Tls;

/// The settings for one agent. Only its URL is required.
///
/// ```
/// # mod a2a_ledger { pub use {a2a_ledger_wire::*, projections::OnDoubt}; }
/// use std::time::Duration;
/// use a2a_ledger::{Agent, Credentials, OnDoubt};
///
/// let flights = Agent::new("https://flights.example")
///     .credentials(Credentials::bearer("a-token"))
///     .timeout(Duration::from_secs(10))
///     .on_doubt(OnDoubt::ResendIfAbsent);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Agent {
    pub(crate) connection: ConnectionSettings,
    pub(crate) policy: Policy,
}

/// The settings that shape calls, as against decisions.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ConnectionSettings {
    pub(crate) url: String,
    pub(crate) endpoint: Option<String>,
    pub(crate) binding: Option<Binding>,
    pub(crate) timeout: Duration,
    pub(crate) streaming: bool,
    pub(crate) push_url: Option<String>,
    pub(crate) credentials: Vec<Credentials>,
    pub(crate) tls: Tls,
    pub(crate) card_keys: Vec<String>,
    pub(crate) limits: Limits,
    pub(crate) extensions: Vec<String>,
    pub(crate) headers: Headers,
    pub(crate) max_in_flight: usize,
}

impl Agent {
    /// The agent at `url`: its base URL, or the full URL of its card.
    pub fn new(url: impl Into<String>) -> Self {
        let connection = ConnectionSettings {
            url: url.into(),
            endpoint: None,
            binding: None,
            timeout: Duration::from_secs(30),
            streaming: true,
            push_url: None,
            credentials: Vec::new(),
            tls: Tls::default(),
            card_keys: Vec::new(),
            limits: Limits::default(),
            extensions: Vec::new(),
            headers: Headers::new(),
            max_in_flight: 256,
        };
        Self { connection, policy: Policy::DEFAULT }
    }

    /// Requires its card to be signed with this public key, or with another that is added. Otherwise nothing is sent.
    ///
    /// The key is RSA, EC or Ed25519: in PEM, as a JWK, or several as a JWK Set.
    pub fn card_key(mut self, key: impl Into<String>) -> Self {
        self.connection.card_keys.push(key.into());
        self
    }

    /// Sends calls here, whatever the card says. Nothing goes to another origin than the card's without this.
    pub fn endpoint(mut self, url: impl Into<String>) -> Self {
        self.connection.endpoint = Some(url.into());
        self
    }

    /// Uses this binding. The default is the card's first that we speak.
    pub fn binding(mut self, binding: Binding) -> Self {
        self.connection.binding = Some(binding);
        self
    }

    /// How long one call may take, and how long a stream may be silent before its task is polled too. The default is
    /// 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        // Deadlines are sums, which must not overflow.
        self.connection.timeout = timeout.min(Duration::from_secs(365 * 24 * 3600));
        self
    }

    /// Whether to stream where the card offers it, which is the default. Otherwise tasks are polled.
    pub fn streaming(mut self, streaming: bool) -> Self {
        self.connection.streaming = streaming;
        self
    }

    /// Asks for push notifications where the card offers them. `url` is the console's `/push`, as the agent reaches it.
    ///
    /// A notification only prompts a `GetTask`. They take the place of streams, and tasks are still polled.
    pub fn push_url(mut self, url: impl Into<String>) -> Self {
        self.connection.push_url = Some(url.into());
        self
    }

    /// Adds credentials to every call. Call it again for an agent that wants, say, both a key and a token.
    pub fn credentials(mut self, credentials: impl Into<Credentials>) -> Self {
        self.connection.credentials.push(credentials.into());
        self
    }

    /// Trusts a private authority, or presents a client certificate.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.connection.tls = tls;
        self
    }

    /// Bounds what is sent to the agent and read from it.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.connection.limits = limits;
        self.policy.turn_limit = limits.turn as u64;
        self.policy.artifact_limit = limits.artifact as u64;
        self
    }

    /// The bounds that [`limits`](Self::limits) has set, or the defaults.
    pub fn size_limits(&self) -> Limits {
        self.connection.limits
    }

    /// Sends a header with every call. It is recorded, guarded and shown by `told`, so give a secret as
    /// [credentials](Self::credentials) instead.
    pub fn header(mut self, name: impl AsRef<str>, value: impl Into<String>) -> Self {
        self.connection.headers.insert(name.as_ref().to_ascii_lowercase(), value.into());
        self.policy.headers.clone_from(&self.connection.headers);
        self
    }

    /// Sends a header of this name whose value, a UUID, stays the same through one context from its first call on.
    pub fn context_header(mut self, name: impl AsRef<str>) -> Self {
        self.policy.context_header = Some(name.as_ref().to_ascii_lowercase());
        self
    }

    /// The form of the summary of facts. The default is text, which every framework hands to its model.
    pub fn summary(mut self, form: SummaryForm) -> Self {
        self.policy.summary = form;
        self
    }

    /// How long a turn may show no sign of life before it is put in the inbox. The default is 15 minutes.
    pub fn stall_after(mut self, silence: Duration) -> Self {
        self.policy.stall_after = silence;
        self
    }

    /// Activates an A2A extension for every message. Nothing is sent to an agent that requires one not named here.
    pub fn extension(mut self, uri: impl Into<String>) -> Self {
        self.connection.extensions.push(uri.into());
        self.policy.extensions.clone_from(&self.connection.extensions);
        self
    }

    /// Whether every turn to this agent waits for a person's approval, automatic answers included.
    pub fn approval(mut self, needed: bool) -> Self {
        self.policy.approval = needed;
        self
    }

    /// Holds every turn to this agent until this many different people approve it, none of them its sender.
    pub fn approvers(mut self, count: u32) -> Self {
        self.policy.approvers = count;
        self
    }

    /// What to do with a message that may have arrived and cannot be found. The default is to escalate.
    pub fn on_doubt(mut self, on_doubt: OnDoubt) -> Self {
        self.policy.on_doubt = on_doubt;
        self
    }

    /// How long to look for a message in doubt. The default is 30 seconds.
    pub fn settle(mut self, settle: Duration) -> Self {
        self.policy.settle = settle;
        self
    }

    /// How many times to try a message that provably did not run, before it ends unsent. The least is 1.
    ///
    /// By default it is tried until it goes or the conversation ends, and is put in the inbox after two minutes.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.policy.attempts = Some(attempts.max(1));
        self
    }

    /// How long to wait for a cancel to take effect. The default is 10 seconds.
    pub fn cancel_timeout(mut self, timeout: Duration) -> Self {
        self.policy.cancel_timeout = timeout;
        self
    }

    /// Who chooses the id of a new context. The default is the agent.
    pub fn context_id(mut self, chosen_by: ContextIds) -> Self {
        self.policy.context_id = chosen_by;
        self
    }

    /// How much one context covers. The default is the whole conversation.
    pub fn context_scope(mut self, scope: ContextScope) -> Self {
        self.policy.context_scope = scope;
        self
    }

    /// How long the agent remembers an idle context. After that, a thread starts a new one with a summary.
    pub fn context_ttl(mut self, ttl: Duration) -> Self {
        self.policy.context_ttl = Some(ttl);
        self
    }

    /// How many calls to this agent may be in flight at once. The default is 256, and the least is 1.
    ///
    /// A third of them may be streams. The tasks beyond that are polled.
    pub fn max_in_flight(mut self, calls: usize) -> Self {
        self.connection.max_in_flight = calls.clamp(1, tokio::sync::Semaphore::MAX_PERMITS);
        self
    }

    /// What is wrong with its headers or extensions, if anything is.
    pub(crate) fn check_extras(&self) -> Result<(), String> {
        check_headers(&self.connection.headers)?;
        check_headers(&self.policy.context_header.iter().map(|name| (name.clone(), String::new())).collect())?;
        self.connection.extensions.iter().try_for_each(|uri| check_extension(uri))
    }
}

impl From<&str> for Agent {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl From<String> for Agent {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}

impl From<&String> for Agent {
    fn from(url: &String) -> Self {
        Self::new(url)
    }
}

impl From<Agent> for Policy {
    fn from(agent: Agent) -> Self {
        agent.policy
    }
}
