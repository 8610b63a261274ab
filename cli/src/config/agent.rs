//! One `[agents.NAME]` table, and the secrets that it names.

use std::{collections::BTreeMap, path::Path};

use a2a_ledger::{Agent, Binding, ContextIds, ContextScope, Credentials, Limits, OAuth2, OnDoubt, SummaryForm, Tls};
use serde::Deserialize;
use toml::Spanned;

use super::{
    set,
    source::ConfigFile,
    value::{Choice, Choices, Count, Flag, HttpUrl, PositiveTime, Size, TextValue, Time},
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
    extensions: Vec<TextValue>,
    #[serde(default)]
    headers: BTreeMap<String, TextValue>,
    context_header: Option<TextValue>,
    summary: Option<Choice<SummaryForm>>,
    stall_after: Option<PositiveTime>,
    approval: Option<Flag>,
    approvers: Option<Count<u32>>,
    auth: Option<Spanned<AuthTable>>,
    tls: Option<Spanned<TlsTable>>,
    #[serde(default)]
    card_keys: Vec<Spanned<TextValue>>,
    limits: Option<SizeLimitsTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TlsTable {
    #[serde(default)]
    ca: Vec<Spanned<TextValue>>,
    certificate: Option<Spanned<TextValue>>,
    key: Option<Spanned<TextValue>>,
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
    pub fn build(self, source: &ConfigFile, dir: &Path, variable: Variables) -> Result<(Agent, Option<Error>)> {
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
        agent = set(agent, self.approval, |agent, it| agent.approval(it.0));
        agent = set(agent, self.approvers, |agent, it| agent.approvers(it.0));
        agent = set(agent, self.limits.map(limits), Agent::limits);
        agent = set(agent, self.tls.map(|table| tls(&table, source, dir)).transpose()?, Agent::tls);
        for file in &self.card_keys {
            agent = agent.card_key(String::from_utf8_lossy(&read(file, source, dir)?));
        }
        let mut secrets = Secrets { source, variable, missing: None };
        let credentials = self.auth.map(|table| secrets.credentials(&table)).transpose()?.unwrap_or_default();
        Ok((set(agent, credentials, Agent::credentials), secrets.missing))
    }
}

pub(super) fn read(file: &Spanned<TextValue>, source: &ConfigFile, dir: &Path) -> Result<Vec<u8>> {
    let path = dir.join(&file.get_ref().0);
    input::small_file(&path).map_err(|error| {
        let error = source.invalid(file.span(), format!("cannot read {}: {error}", path.display()));
        error.hint("A relative path starts at the configuration file's directory.")
    })
}

pub(super) fn tls(table: &Spanned<TlsTable>, source: &ConfigFile, dir: &Path) -> Result<Tls> {
    let read = |file| read(file, source, dir);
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

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AuthTable {
    bearer_env: Option<Spanned<TextValue>>,
    api_key_env: Option<Spanned<TextValue>>,
    header: Option<TextValue>,
    query: Option<Spanned<TextValue>>,
    token_url: Option<HttpUrl>,
    client_id: Option<TextValue>,
    client_secret_env: Option<Spanned<TextValue>>,
    scopes: Option<Vec<TextValue>>,
    audience: Option<TextValue>,
    caller_header: Option<TextValue>,
}

/// Reads secrets from the environment, and remembers the first that is missing.
pub(super) struct Secrets<'a> {
    pub source: &'a ConfigFile,
    pub variable: Variables<'a>,
    pub missing: Option<Error>,
}

impl Secrets<'_> {
    /// The credentials that the table describes, or none if a secret is missing.
    fn credentials(&mut self, table: &Spanned<AuthTable>) -> Result<Vec<Credentials>> {
        let source = self.source;
        let missing = |key| source.missing(table.span(), key);
        let auth = table.get_ref();
        let mut credentials = Vec::from_iter(auth.bearer_env.as_ref().map(|it| Credentials::bearer(self.secret(it))));
        if auth.api_key_env.is_some() || auth.header.is_some() || auth.query.is_some() {
            let key = self.secret(auth.api_key_env.as_ref().ok_or_else(|| missing("api_key_env"))?);
            credentials.push(match (&auth.header, &auth.query) {
                (Some(header), None) => Credentials::api_key(&header.0, key),
                (None, Some(query)) => Credentials::api_key_in_query(&query.get_ref().0, key),
                (None, None) => return Err(missing("header")),
                (Some(_), Some(query)) => {
                    return Err(source.invalid(query.span(), "the key goes in a header or in the query, not in both"));
                }
            });
        }
        credentials.extend(auth.caller_header.as_ref().map(|header| Credentials::of_caller(&header.0)));
        let has_client = auth.client_id.is_some() || auth.client_secret_env.is_some();
        if has_client || auth.token_url.is_some() || auth.scopes.is_some() || auth.audience.is_some() {
            let mut grant = OAuth2::new(
                &auth.token_url.as_ref().ok_or_else(|| missing("token_url"))?.0,
                &auth.client_id.as_ref().ok_or_else(|| missing("client_id"))?.0,
                self.secret(auth.client_secret_env.as_ref().ok_or_else(|| missing("client_secret_env"))?),
            );
            grant = set(grant, auth.scopes.iter().flatten(), |grant, it| grant.scope(&it.0));
            credentials.push(set(grant, &auth.audience, |grant, it| grant.audience(&it.0)).into());
        }
        Ok(if self.missing.is_none() { credentials } else { Vec::new() })
    }

    pub fn secret(&mut self, setting: &Spanned<TextValue>) -> String {
        let name = setting.get_ref().0.trim_start_matches(['$', '{']).trim_end_matches('}');
        let secret = (self.variable)(name).map(|secret| secret.trim().to_owned()).unwrap_or_default();
        if secret.is_empty() && self.missing.is_none() {
            let invalid = |problem: &str| self.source.invalid(setting.span(), problem);
            // What does not look like a variable's name may be the secret itself, and is not repeated.
            self.missing = Some(if name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_') {
                invalid(&format!("the environment variable {name} is empty or not set"))
                    .hint("Export it, and run again.")
            } else {
                invalid("the environment has no variable of this name")
                    .hint("Give the name of a variable that holds the secret, and not the secret itself.")
            });
        }
        secret
    }
}
