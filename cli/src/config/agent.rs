//! One `[agents.NAME]` table.

use std::{collections::BTreeMap, path::Path};

use a2a_ledger::{Agent, Binding, ContextIds, ContextScope, Limits, OnDoubt, SummaryForm, Tls};
use serde::Deserialize;
use toml::Spanned;

use super::{
    auth::{AuthTable, Secrets, Variables},
    set,
    source::Source,
    value::{Choice, Choices, Count, Flag, HttpUrl, PositiveTime, Size, Text, Time},
};
use crate::{
    error::{Error, Result},
    input,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentTable {
    url: HttpUrl,
    endpoint: Option<HttpUrl>,
    binding: Option<Choice<Binding>>,
    timeout: Option<PositiveTime>,
    streaming: Option<Flag>,
    push_url: Option<HttpUrl>,
    on_doubt: Option<Choice<OnDoubt>>,
    settle: Option<Time>,
    attempts: Option<Count<u32>>,
    cancel_timeout: Option<Time>,
    context_id: Option<Choice<ContextIds>>,
    context_scope: Option<Choice<ContextScope>>,
    context_ttl: Option<PositiveTime>,
    max_in_flight: Option<Count<usize>>,
    #[serde(default)]
    extensions: Vec<Text>,
    #[serde(default)]
    headers: BTreeMap<String, Text>,
    context_header: Option<Text>,
    summary: Option<Choice<SummaryForm>>,
    stall_after: Option<PositiveTime>,
    auth: Option<Spanned<AuthTable>>,
    tls: Option<Spanned<TlsTable>>,
    limits: Option<SizeLimitsTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TlsTable {
    #[serde(default)]
    ca: Vec<Spanned<Text>>,
    certificate: Option<Spanned<Text>>,
    key: Option<Spanned<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SizeLimitsTable {
    message: Option<Size>,
    reply: Option<Size>,
    frame: Option<Size>,
    artifact: Option<Size>,
    turn: Option<Size>,
    depth: Option<Count<usize>>,
    values: Option<Count<usize>>,
    pages: Option<Count<usize>>,
}

impl Choices for Binding {
    const NAMES: &[(&str, Self)] = &[("jsonrpc", Self::JsonRpc), ("rest", Self::Rest), ("http+json", Self::Rest)];
}

impl Choices for OnDoubt {
    const NAMES: &[(&str, Self)] =
        &[("escalate", Self::Escalate), ("resend-if-absent", Self::ResendIfAbsent), ("resend", Self::Resend)];
}

impl Choices for ContextIds {
    const NAMES: &[(&str, Self)] = &[("agent", Self::Agent), ("client", Self::Client)];
}

impl Choices for ContextScope {
    const NAMES: &[(&str, Self)] = &[("conversation", Self::Conversation), ("goal", Self::Goal)];
}

impl Choices for SummaryForm {
    const NAMES: &[(&str, Self)] = &[("text", Self::Text), ("data", Self::Data)];
}

impl AgentTable {
    /// The agent, and an error if the environment lacks one of its secrets. Relative paths start at `dir`.
    pub fn build(self, source: &Source, dir: &Path, variable: Variables) -> Result<(Agent, Option<Error>)> {
        let mut agent = Agent::new(self.url.0);
        agent = set(agent, self.endpoint, |agent, it| agent.endpoint(it.0));
        agent = set(agent, self.binding, |agent, it| agent.binding(it.0));
        agent = set(agent, self.timeout, |agent, it| agent.timeout(it.0));
        agent = set(agent, self.streaming, |agent, it| agent.streaming(it.0));
        agent = set(agent, self.push_url, |agent, it| agent.push_url(it.0));
        agent = set(agent, self.on_doubt, |agent, it| agent.on_doubt(it.0));
        agent = set(agent, self.settle, |agent, it| agent.settle(it.0));
        agent = set(agent, self.attempts, |agent, it| agent.attempts(it.0));
        agent = set(agent, self.cancel_timeout, |agent, it| agent.cancel_timeout(it.0));
        agent = set(agent, self.context_id, |agent, it| agent.context_id(it.0));
        agent = set(agent, self.context_scope, |agent, it| agent.context_scope(it.0));
        agent = set(agent, self.context_ttl, |agent, it| agent.context_ttl(it.0));
        agent = set(agent, self.max_in_flight, |agent, it| agent.max_in_flight(it.0));
        agent = set(agent, self.extensions, |agent, it| agent.extension(it.0));
        agent = set(agent, self.headers, |agent, (name, value)| agent.header(name, value.0));
        agent = set(agent, self.context_header, |agent, it| agent.context_header(it.0));
        agent = set(agent, self.summary, |agent, it| agent.summary(it.0));
        agent = set(agent, self.stall_after, |agent, it| agent.stall_after(it.0));
        agent = set(agent, self.limits.map(limits), Agent::limits);
        agent = set(agent, self.tls.map(|table| tls(&table, source, dir)).transpose()?, Agent::tls);
        let mut secrets = Secrets { source, variable, missing: None };
        let credentials = self.auth.map(|table| secrets.credentials(&table)).transpose()?.unwrap_or_default();
        Ok((set(agent, credentials, Agent::credentials), secrets.missing))
    }
}

fn tls(table: &Spanned<TlsTable>, source: &Source, dir: &Path) -> Result<Tls> {
    let read = |file: &Spanned<Text>| {
        let path = dir.join(&file.get_ref().0);
        input::small_file(&path).map_err(|error| {
            let error = source.invalid(file.span(), format!("cannot read {}: {error}", path.display()));
            error.hint("A relative path starts at the configuration file's directory.")
        })
    };
    let TlsTable { ca, certificate, key } = table.get_ref();
    let tls = ca.iter().try_fold(Tls::new(), |tls, file| read(file).map(|pem| tls.ca(pem)))?;
    match (certificate, key) {
        (Some(certificate), Some(key)) => Ok(tls.identity(read(certificate)?, read(key)?)),
        (Some(_), None) => Err(source.missing(table.span(), "key")),
        (None, Some(_)) => Err(source.missing(table.span(), "certificate")),
        (None, None) => Ok(tls),
    }
}

fn limits(table: SizeLimitsTable) -> Limits {
    let mut limits = Limits::new();
    limits = set(limits, table.message, |limits, it| limits.message(it.0));
    limits = set(limits, table.reply, |limits, it| limits.reply(it.0));
    limits = set(limits, table.frame, |limits, it| limits.frame(it.0));
    limits = set(limits, table.artifact, |limits, it| limits.artifact(it.0));
    limits = set(limits, table.turn, |limits, it| limits.turn(it.0));
    limits = set(limits, table.depth, |limits, it| limits.depth(it.0));
    limits = set(limits, table.values, |limits, it| limits.values(it.0));
    set(limits, table.pages, |limits, it| limits.pages(it.0))
}
