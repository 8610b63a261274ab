//! Cards, protocol versions, bindings and streams end here. What leaves is one kind of observation.
//!
//! `card`, `request`, `json`, `read`, `history`, `usage`, `fault`, `frames` and `conceal` are pure. The rest wait only through
//! `tokio::time` and use no wall clock or randomness, so they run unchanged in virtual time.

mod agent;
mod auth;
mod card;
mod check;
mod client;
mod conceal;
mod directory;
mod exchange;
mod fault;
mod feed;
mod frames;
mod history;
mod json;
mod probe;
mod read;
mod request;
mod search;
#[cfg(test)]
mod tests;
mod transport;
mod usage;

use std::{sync::Arc, time::Duration};

pub use agent::{
    Agent, CredentialSource, Credentials, Limits, OAuth2, Principal, TooLarge, admit, check_extension, check_headers,
};
pub use check::{AgentCheck, Recoverability};
pub use client::Client;
pub use client::{RemoteMessage, RemoteTask};
pub use conceal::{Concealer, secrets_in};
pub use conceal::{Watchlist, fingerprints};
pub use exchange::is_over_limit;
pub use feed::Feed;
pub use json::parse as parse_json;
pub use json::{RESERVED_KEY, overflows};
pub use probe::NO_SUCH_TASK;
use projections::{ContextId, Evidence, Extras, Failure, Headers, MessageId, Part, Route, TaskId, Timestamp};
pub use request::Request;
use serde_json::Value;
pub use transport::{Body, Transport, TransportError};

/// What one call needs to know about the conversation that it is made for.
#[derive(Clone, Default)]
pub struct Call {
    /// A cap on the agent's timeout.
    pub within: Option<Duration>,
    pub traceparent: Option<String>,
    /// Empty for a call that is made for nobody.
    pub conversation: Arc<str>,
    pub subjects: Arc<[String]>,
    /// To be concealed, beside the credentials, wherever the agent repeats them.
    pub secrets: Arc<Watchlist>,
    pub about: About,
    pub clearance: Option<Clearance>,
}

/// Asked at the last moment at which a message can still be kept from its agent. The message leaves only on a yes.
pub type Clearance = Arc<dyn Fn() -> bool + Send + Sync>;

/// The turn that a call is about, if it is about one.
#[derive(Clone, Debug, Default)]
pub struct About {
    pub message: Option<MessageId>,
    /// The message that its task had before, if it answers one that was open.
    pub earlier: Option<MessageId>,
    pub context: Option<ContextId>,
    pub headers: Headers,
    pub extensions: Vec<String>,
    /// Whether it has an artifact already, so that its answer need not be looked for in the history.
    pub has_result: bool,
}

/// A result and the bytes that show it, with credentials and secrets concealed in both.
#[derive(Debug)]
pub struct Observed<T> {
    pub value: T,
    pub wire: Vec<Evidence>,
}

impl<T> Observed<T> {
    fn bare(value: T) -> Self {
        Self { value, wire: Vec::new() }
    }

    fn map<U>(self, f: impl FnOnce(T) -> U) -> Observed<U> {
        Observed { value: f(self.value), wire: self.wire }
    }
}

/// How an agent is reached, and the card that says so.
#[derive(Debug)]
pub struct Located {
    pub route: Route,
    pub card: Value,
    pub manners: Manners,
}

/// What harmless calls have shown of an agent, beside its route.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Manners {
    /// Whether its tasks can be read. If not, a message's stream is the only way to hear of one.
    pub shows_tasks: bool,
    /// Whether its tasks are known to go on when their stream is closed. A2A promises that only since 1.0.
    pub outlives_streams: bool,
}

/// A message to be sent.
pub struct Outgoing<'a> {
    pub message_id: &'a MessageId,
    pub context: Option<&'a ContextId>,
    pub task: Option<&'a TaskId>,
    pub references: &'a [TaskId],
    pub parts: Vec<&'a Part>,
    pub extras: &'a Extras,
    /// Whether to ask for a stream, where the route has them.
    pub streams: bool,
    pub push: Option<Push>,
}

/// Where the agent is to send notifications about a message's task, and the token to send with them.
pub struct Push {
    pub url: String,
    pub token: String,
}

impl Push {
    /// As it goes on record.
    pub fn concealed(&self) -> Self {
        Self { url: self.url.clone(), token: conceal::PLACEHOLDER.to_owned() }
    }
}

/// A message in doubt, and where it was sent.
#[derive(Clone, Debug)]
pub struct Sought {
    pub message_id: MessageId,
    pub task: Option<TaskId>,
    pub context: Option<ContextId>,
    pub first_sent: Timestamp,
    /// Whether to account for every task, however old, so that the search can show the message to be absent.
    pub exhaustive: bool,
}

/// Why a task could not be read.
#[derive(Debug, PartialEq)]
pub enum ReadError {
    /// The agent itself says that there is no such task.
    Gone,
    Failed(Failure),
}
