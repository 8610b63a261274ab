//! The settings that shape decisions. They are on record so that replay can decide again.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{FactName, Headers, is_default, spelled, time};

/// How many turns may be taken before a person is asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Budget {
    /// In the whole conversation.
    pub turns: u32,
    /// In any one task.
    pub turns_per_task: u32,
}

impl Budget {
    /// So many turns in all, and so many in any one task.
    pub fn new(turns: u32, turns_per_task: u32) -> Self {
        Self { turns, turns_per_task }
    }
}

/// What to do with a message that may or may not have arrived, once a query has not found it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OnDoubt {
    /// Ask a person.
    #[default]
    Escalate,
    /// Send it again if the agent could be queried and showed no trace of it through the settle period.
    ResendIfAbsent,
    /// Send it again after one query: for agents that deduplicate, or are harmless to repeat.
    Resend,
}
spelled!(OnDoubt { Escalate => "escalate", ResendIfAbsent => "resend-if-absent", Resend => "resend" });

/// Who chooses a new context's id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ContextIds {
    /// The agent does, in its first reply.
    #[default]
    Agent,
    /// We do, so even a first message can be looked up by its context.
    Client,
}

/// How much one context covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ContextScope {
    /// All of a conversation's dealings with the agent.
    #[default]
    Conversation,
    /// One goal: each independent task opens a context of its own.
    Goal,
}

/// The form of the summary of facts that goes with a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SummaryForm {
    /// A text part, which every framework hands to its model.
    #[default]
    Text,
    /// A data part, for an agent that parses it.
    Data,
}

/// Answers a question from a fact, if the agent may know that fact.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AnswerRule {
    /// Phrases, any of which the question must contain, in any letter case.
    pub when: Vec<String>,
    /// The fact whose value is the answer.
    pub fact: FactName,
}

/// Everything configured that the rules consult about one agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default = "Policy::of_first_rules")]
pub struct Policy {
    /// What to do with a message in doubt that no query finds.
    pub on_doubt: OnDoubt,
    /// How long to look for a message in doubt.
    #[serde(with = "time::millis")]
    pub settle: Duration,
    /// How many times to try a message that provably did not run. With None, it is tried until it goes.
    pub attempts: Option<u32>,
    /// How long to wait for a cancel to take effect.
    #[serde(with = "time::millis")]
    pub cancel_timeout: Duration,
    /// Who chooses a new context's id.
    pub context_id: ContextIds,
    /// How much one context covers.
    pub context_scope: ContextScope,
    /// How long the agent remembers a context that is not used.
    #[serde(default, with = "time::optional_millis", skip_serializing_if = "is_default")]
    pub context_ttl: Option<Duration>,
    /// In the order in which they are tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answers: Vec<AnswerRule>,
    /// Whether an answerer or a model is consulted about each question.
    #[serde(default, skip_serializing_if = "is_default")]
    pub advised: bool,
    /// The form of the summary of facts.
    pub summary: SummaryForm,
    /// How long a turn may show no sign of life before a person is told.
    #[serde(with = "time::millis")]
    pub stall_after: Duration,
    /// The headers on every call.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: Headers,
    /// The name of a header whose value stays the same through one context.
    #[serde(skip_serializing_if = "is_default")]
    pub context_header: Option<String>,
    /// The URIs of the extensions that every message uses.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Vec<String>,
    /// The most bytes that are recorded of a task at work on one turn.
    pub turn_limit: u64,
    /// The most bytes that are kept of one artifact.
    pub artifact_limit: u64,
    /// Whether every turn needs approval.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: bool,
    /// How many people other than its sender must approve every turn.
    #[serde(skip_serializing_if = "is_default")]
    pub approvers: u32,
    /// How long a turn waits for approval.
    #[serde(with = "time::millis", skip_serializing_if = "is_default_approval_limit")]
    pub approval_limit: Duration,
    /// Whether every turn needs the verdict of the service's policy.
    #[serde(skip_serializing_if = "is_default")]
    pub needs_verdict: bool,
    /// The agent's address. It is on record only once a draft needs it.
    #[serde(skip_serializing_if = "is_default")]
    pub url: Option<String>,
}

fn is_default_approval_limit(limit: &Duration) -> bool {
    *limit == Policy::DEFAULT.approval_limit
}

impl Policy {
    /// What holds for an agent with nothing configured but its address.
    pub const DEFAULT: Self = Self {
        on_doubt: OnDoubt::Escalate,
        settle: Duration::from_secs(30),
        attempts: None,
        cancel_timeout: Duration::from_secs(10),
        context_id: ContextIds::Agent,
        context_scope: ContextScope::Conversation,
        context_ttl: None,
        answers: Vec::new(),
        advised: false,
        summary: SummaryForm::Text,
        stall_after: Duration::from_secs(15 * 60),
        headers: Headers::new(),
        context_header: None,
        extensions: Vec::new(),
        turn_limit: 64 << 20,
        artifact_limit: 32 << 20,
        approval: false,
        approvers: 0,
        approval_limit: Duration::from_secs(7 * 24 * 60 * 60),
        needs_verdict: false,
        url: None,
    };

    /// Whether every turn needs a verdict or an approval.
    pub fn reviews_all(&self) -> bool {
        self.approval || self.approvers > 0 || self.needs_verdict
    }

    /// What held by default for a record that version 1 of the rules decided.
    pub fn of_first_rules() -> Self {
        Self { attempts: Some(5), summary: SummaryForm::Data, ..Self::DEFAULT }
    }
}

/// A version of the A2A protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Protocol {
    /// A2A 1.0.
    #[serde(rename = "1.0")]
    V1,
    /// A2A 0.3.
    #[serde(rename = "0.3")]
    V03,
}
spelled!(Protocol { V1 => "1.0", V03 => "0.3" });

/// How A2A calls are put into HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Binding {
    /// JSON-RPC 2.0.
    JsonRpc,
    /// HTTP+JSON.
    Rest,
}
spelled!(Binding { JsonRpc => "jsonrpc", Rest => "rest" });

/// How an agent is reached, as worked out from its card and our settings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Route {
    /// The URL that calls go to.
    pub endpoint: String,
    /// The version spoken.
    pub protocol: Protocol,
    /// The binding used.
    pub binding: Binding,
    /// Whether replies are streamed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub streaming: bool,
    /// The tenant that the card names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tenant: Option<String>,
    /// The media types that a message accepts in answer, unless its caller names them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_modes: Arc<[String]>,
    /// A digest of the card. The card itself is among the ledger's own records.
    pub card: String,
    /// Set if the card's signature was verified: the `kid` that the signature gives, which may be empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signed_by: Option<String>,
}

impl Route {
    /// A route with no streaming, tenant or media types. `card` is the card's digest.
    pub fn new(endpoint: String, protocol: Protocol, binding: Binding, card: String) -> Self {
        Self {
            endpoint,
            protocol,
            binding,
            streaming: false,
            tenant: None,
            output_modes: Arc::default(),
            card,
            signed_by: None,
        }
    }
}
