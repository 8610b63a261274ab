//! Tries an agent out, without sending it a message.

use projections::{ContextIds, Failure, OnDoubt, Policy, Route};
use serde::Serialize;
use serde_json::Value;

use super::{
    CallContext, Client,
    history_length::HistoryLength,
    probe::NO_SUCH_TASK,
    route::{is_loopback, parse_url, without_secrets},
    search::cannot_list,
};
use crate::{
    agent::Agent,
    codec::{
        card,
        read_error::{is_about_credentials, is_unsupported_method},
    },
    model::AgentCard,
};

/// What an agent offers, what will be used, and how well a lost reply can be recovered.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AgentCheck {
    /// Its configured URL, without any query.
    pub url: String,
    /// Why it cannot be used, if it cannot. This may quote the agent.
    pub problem: Option<String>,
    /// What its card calls it.
    pub title: Option<String>,
    /// The version that its card gives.
    pub version: Option<String>,
    /// The ids of its skills.
    pub skills: Vec<String>,
    /// How it will be called.
    pub route: Option<Route>,
    /// Whether it lists its tasks, if that could be found out.
    pub lists_tasks: Option<bool>,
    /// The `on_doubt` setting in force.
    pub on_doubt: OnDoubt,
    /// Which lost replies can be found by asking it.
    pub recovery: Recoverability,
    /// Settings worth changing, each as a sentence.
    pub advice: Vec<String>,
}

/// Which lost replies can be found by asking an agent. A direct message that leaves no task never can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Recoverability {
    /// Every message is looked up by its task or its context.
    ByContext,
    /// So too, except that a thread's first message takes a bounded scan of recent tasks.
    ByScan,
    /// Only an answer to an open task can be found.
    AnswersOnly,
    /// The agent could not be asked.
    Unknown,
}

impl AgentCheck {
    fn blank(url: String, policy: &Policy) -> Self {
        Self {
            url,
            problem: None,
            title: None,
            version: None,
            skills: Vec::new(),
            route: None,
            lists_tasks: None,
            on_doubt: policy.on_doubt,
            recovery: Recoverability::Unknown,
            advice: Vec::new(),
        }
    }
}

impl Agent {
    /// Tries these settings out, by fetching the card and listing one task. It needs no ledger and sends no message.
    pub async fn check(&self) -> AgentCheck {
        match Client::new("", self, None) {
            Ok(client) => client.check(&self.policy).await,
            Err(problem) => {
                let url = parse_url(&self.connection.url, "url").map(|url| without_secrets(&url).into());
                AgentCheck { problem: Some(problem), ..AgentCheck::blank(url.unwrap_or_default(), &self.policy) }
            }
        }
    }
}

impl Client {
    /// Fetches the card, makes the harmless calls that come before a message, and lists one task.
    pub async fn check(&self, policy: &Policy) -> AgentCheck {
        let mut check = AgentCheck::blank(without_secrets(&self.addresses.card).into(), policy);
        let mut call = CallContext::default();
        call.about.headers.extend(policy.context_header.clone().map(|name| (name, NO_SUCH_TASK.to_owned())));
        let located = match self.fresh_route(&call).await {
            Ok(located) => located,
            Err(failure) => return AgentCheck { problem: Some(failure.detail), ..check },
        };
        let card = AgentCard::read(&located.card);
        let stated = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        check.title = stated(card.name);
        check.version = stated(card.version);
        check.skills = card.skills.iter().filter_map(|skill| stated(skill.id)).collect();

        let (located, read_failure) = match self.probe(&located, &call).await {
            Ok(probed) => probed,
            Err(failure) => return AgentCheck { problem: Some(failure.detail), ..check },
        };
        match self.page(None, 1, None, HistoryLength::Least, &call).await {
            Ok(_) => check.lists_tasks = Some(true),
            Err(failure) if self.auth.is_per_user() && !cannot_list(&failure) => {
                check.advice.push("Its credentials are per user, so its listing of tasks could not be tried.".into());
            }
            Err(failure) => {
                check.problem = read_failure.and_then(problem_in);
                if cannot_list(&failure) {
                    check.lists_tasks = Some(false);
                } else if check.problem.is_none() {
                    check.advice.push(format!("Listing its tasks failed, which hinders recovery: {}.", failure.detail));
                }
            }
        }
        let route = located.route.clone();
        check.recovery = match (check.lists_tasks.filter(|_| check.problem.is_none()), policy.context_id) {
            (Some(true), ContextIds::Client) => Recoverability::ByContext,
            (Some(true), _) => Recoverability::ByScan,
            (Some(false), _) => Recoverability::AnswersOnly,
            (None, _) => Recoverability::Unknown,
        };
        check.advice.extend(self.advice(&located.card, &route, check.recovery, policy).map(str::to_owned));
        AgentCheck { route: Some(route), ..check }
    }

    fn advice(
        &self,
        card: &Value,
        route: &Route,
        recovery: Recoverability,
        policy: &Policy,
    ) -> impl Iterator<Item = &'static str> {
        let has_credentials = !self.connection.credentials.is_empty();
        let wants_credentials = card::asks_for_credentials(card);
        let in_the_clear =
            url::Url::parse(&route.endpoint).is_ok_and(|url| url.scheme() == "http" && !is_loopback(&url));
        let advice = [
            (
                recovery == Recoverability::ByScan,
                "If it accepts context ids from clients, set `context_id = \"client\"`: a first message is then \
                 looked up by its context, however busy the agent is.",
            ),
            (
                recovery != Recoverability::Unknown && policy.on_doubt != OnDoubt::Resend,
                "Recovery is certain only if it drops repeats of a messageId, or is harmless to repeat. If so, set \
                 `on_doubt = \"resend\"`.",
            ),
            (
                recovery == Recoverability::AnswersOnly && policy.on_doubt == OnDoubt::ResendIfAbsent,
                "It does not list tasks, so `resend-if-absent` applies only to answers; other doubts are escalated.",
            ),
            (
                policy.on_doubt == OnDoubt::Resend,
                "`on_doubt = \"resend\"` can run a message twice unless the agent drops repeats of a messageId, \
                 which the official SDKs do not.",
            ),
            (
                wants_credentials && !has_credentials,
                "Its card asks for credentials, and no token or key is configured.",
            ),
            (has_credentials && in_the_clear, "Its credentials travel unencrypted. Use an https URL."),
        ];
        advice.into_iter().filter_map(|(applies, advice)| applies.then_some(advice))
    }
}

/// Why an agent cannot be used, going by its error on a read of a task that does not exist.
fn problem_in(failure: Failure) -> Option<String> {
    match failure.code {
        _ if is_unsupported_method(&failure) => Some(format!("its endpoint does not speak A2A: {}", failure.detail)),
        // A JSON-RPC error, even the wrong one, comes from an agent that is there.
        Some(code @ ..0) if !is_about_credentials(code) => None,
        _ => Some(failure.detail),
    }
}
