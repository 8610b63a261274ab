//! Cards, protocol versions, bindings and streams end here. What leaves is one kind of observation.
//!
//! `card`, `request`, `json`, `read`, `usage`, `fault`, `sse` and `conceal` are pure. The rest wait only through
//! `tokio::time` and use no wall clock or randomness, so they run unchanged in virtual time.

mod auth;
mod card;
mod check;
mod client;
mod conceal;
mod directory;
mod exchange;
mod fault;
mod feed;
mod json;
mod read;
mod request;
mod search;
mod sse;
#[cfg(test)]
mod tests;
mod transport;
mod usage;

use std::{sync::Arc, time::Duration};

pub use check::{AgentCheck, Recoverability};
pub(crate) use client::Client;
pub use client::{RemoteMessage, RemoteTask};
pub(crate) use feed::Feed;
pub(crate) use json::{RESERVED_KEY, overflows};
pub(crate) use request::Request;
use serde_json::Value;
pub use transport::{Body, Transport, TransportError};
#[cfg(feature = "host")]
pub(crate) use {conceal::Concealer, json::parse as parse_json};

use crate::projections::{ContextId, Evidence, Failure, MessageId, Part, Route, TaskId, Timestamp};

/// What one call needs to know about the conversation that it is made for.
#[derive(Clone, Default)]
pub(crate) struct Call {
    /// A cap on the agent's timeout.
    pub within: Option<Duration>,
    pub traceparent: Option<String>,
    /// Empty for a call that is made for nobody.
    pub conversation: Arc<str>,
    pub subjects: Arc<[String]>,
    /// To be concealed, beside the credentials, wherever the agent repeats them.
    pub secrets: Arc<[String]>,
}

/// A result and the bytes that show it, with credentials and secrets concealed in both.
#[derive(Debug)]
pub(crate) struct Observed<T> {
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
pub(crate) struct Located {
    pub route: Route,
    pub card: Value,
}

/// A message to be sent.
pub(crate) struct Outgoing<'a> {
    pub message_id: &'a MessageId,
    pub context: Option<&'a ContextId>,
    pub task: Option<&'a TaskId>,
    pub references: &'a [TaskId],
    pub parts: Vec<&'a Part>,
    pub push: Option<Push>,
}

/// Where the agent is to send notifications about a message's task, and the token to send with them.
pub(crate) struct Push {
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
pub(crate) struct Sought {
    pub message_id: MessageId,
    pub task: Option<TaskId>,
    pub context: Option<ContextId>,
    pub first_sent: Timestamp,
}

/// Why a task could not be read.
#[derive(Debug, PartialEq)]
pub(crate) enum ReadError {
    /// The agent itself says that there is no such task.
    Gone,
    Failed(Failure),
}
