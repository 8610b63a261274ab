//! One `[agents.NAME]` table.

use std::path::Path;

use a2a_ledger::{
    Agent, Credentials, Limits, OAuth2, SummaryForm, Tls,
    projections::{Binding, ContextIds, ContextScope, OnDoubt},
};
use url::Url;

use super::table::{Item, Table};
use crate::error::{Error, Result};

pub(super) const KEYS: &[&str] = &[
    "url",
    "endpoint",
    "binding",
    "timeout",
    "streaming",
    "push_url",
    "on_doubt",
    "settle",
    "attempts",
    "cancel_timeout",
    "context_id",
    "context_scope",
    "context_ttl",
    "max_in_flight",
    "extensions",
    "headers",
    "context_header",
    "summary",
    "stall_after",
    "auth",
    "tls",
    "limits",
];
pub(super) const AUTH_KEYS: &[&str] = &[
    "bearer_env",
    "api_key_env",
    "header",
    "query",
    "token_url",
    "client_id",
    "client_secret_env",
    "scopes",
    "audience",
];
pub(super) const TLS_KEYS: &[&str] = &["ca", "certificate", "key"];
pub(super) const LIMIT_KEYS: &[&str] = &["message", "reply", "frame", "artifact", "turn", "depth", "values", "pages"];

const BINDINGS: &[(&str, Binding)] =
    &[("jsonrpc", Binding::JsonRpc), ("rest", Binding::Rest), ("http+json", Binding::Rest)];
const ON_DOUBT: &[(&str, OnDoubt)] =
    &[("escalate", OnDoubt::Escalate), ("resend-if-absent", OnDoubt::ResendIfAbsent), ("resend", OnDoubt::Resend)];
const CONTEXT_IDS: &[(&str, ContextIds)] = &[("agent", ContextIds::Agent), ("client", ContextIds::Client)];
const SUMMARIES: &[(&str, SummaryForm)] = &[("text", SummaryForm::Text), ("data", SummaryForm::Data)];
const SCOPES: &[(&str, ContextScope)] = &[("conversation", ContextScope::Conversation), ("goal", ContextScope::Goal)];

/// The agent, and what the environment lacks for calling it, if anything. Relative paths start at `dir`.
pub(super) fn read(
    name: &str,
    item: Item,
    dir: &Path,
    variable: &dyn Fn(&str) -> Option<String>,
) -> Result<(Agent, Option<Error>)> {
    if KEYS.contains(&name) && !item.is_table() {
        return Err(item.error("this setting belongs to no agent").hint("Head its section [agents.NAME]."));
    }
    if name.is_empty() || name.trim() != name || name.contains(',') {
        return Err(item.error("an agent's name cannot be empty, hold a comma, or start or end with a space"));
    }
    let table = item.table(KEYS)?;
    let mut agent = Agent::new(url(table.require("url", "\"http://127.0.0.1:9001\"")?)?);
    agent = table.set(agent, "endpoint", url, Agent::endpoint)?;
    agent = table.set(agent, "binding", |item| item.choice(BINDINGS), Agent::binding)?;
    agent = table.set(agent, "timeout", Item::positive_duration, Agent::timeout)?;
    agent = table.set(agent, "streaming", Item::flag, Agent::streaming)?;
    agent = table.set(agent, "push_url", url, Agent::push_url)?;
    agent = table.set(agent, "on_doubt", |item| item.choice(ON_DOUBT), Agent::on_doubt)?;
    agent = table.set(agent, "settle", Item::duration, Agent::settle)?;
    agent = table.set(agent, "attempts", Item::count, Agent::attempts)?;
    agent = table.set(agent, "cancel_timeout", Item::duration, Agent::cancel_timeout)?;
    agent = table.set(agent, "context_id", |item| item.choice(CONTEXT_IDS), Agent::context_id)?;
    agent = table.set(agent, "context_scope", |item| item.choice(SCOPES), Agent::context_scope)?;
    agent = table.set(agent, "context_ttl", Item::positive_duration, Agent::context_ttl)?;
    agent = table.set(agent, "max_in_flight", Item::count, Agent::max_in_flight)?;
    agent =
        table.set(agent, "extensions", Item::texts, |agent, uris| uris.into_iter().fold(agent, Agent::extension))?;
    agent = table.set(agent, "headers", headers, |agent, all| {
        all.into_iter().fold(agent, |agent, (name, value)| agent.header(name, value))
    })?;
    agent = table.set(agent, "context_header", Item::text, Agent::context_header)?;
    agent = table.set(agent, "summary", |item| item.choice(SUMMARIES), Agent::summary)?;
    agent = table.set(agent, "stall_after", Item::positive_duration, Agent::stall_after)?;
    agent = table.set(agent, "tls", |item| tls(item, dir), Agent::tls)?;
    agent = table.set(agent, "limits", limits, Agent::limits)?;

    let mut secrets = Secrets { variable, lack: None };
    agent = table.set(
        agent,
        "auth",
        |item| secrets.auth(item),
        |agent, all| all.into_iter().fold(agent, Agent::credentials),
    )?;
    Ok((agent, secrets.lack))
}

fn url(item: Item) -> Result<String> {
    let url = Url::parse(item.text()?);
    match url {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err(item.error("a URL must not hold a user name or password").hint("Give credentials under auth."))
        }
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url.into()),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(item.error("a URL must start with http:// or https://"))
        }
        Err(error) => Err(item.error(format!("this is not a URL: {error}"))),
    }
}

fn headers(item: Item) -> Result<Vec<(String, String)>> {
    item.named()?.into_iter().map(|(name, value)| Ok((name.to_owned(), value.text()?.to_owned()))).collect()
}

fn tls(item: Item, dir: &Path) -> Result<Tls> {
    let file = |item: Item| {
        let path = dir.join(item.text()?);
        crate::input::small_file(&path).map_err(|error| {
            let error = item.error(format!("cannot read {}: {error}", path.display()));
            error.hint("A relative path starts at the configuration file's directory.")
        })
    };
    let table = item.table(TLS_KEYS)?;
    let mut tls = Tls::new();
    for authority in table.get("ca").map(Item::list).unwrap_or_default() {
        tls = tls.ca(file(authority)?);
    }
    if table.has_any(&["certificate", "key"]) {
        let (certificate, key) =
            (table.require("certificate", "\"client.pem\"")?, table.require("key", "\"client.key\"")?);
        tls = tls.identity(file(certificate)?, file(key)?);
    }
    Ok(tls)
}

fn limits(item: Item) -> Result<Limits> {
    let table = item.table(LIMIT_KEYS)?;
    let mut limits = Limits::new();
    limits = table.set(limits, "message", Item::size, Limits::message)?;
    limits = table.set(limits, "reply", Item::size, Limits::reply)?;
    limits = table.set(limits, "frame", Item::size, Limits::frame)?;
    limits = table.set(limits, "artifact", Item::size, Limits::artifact)?;
    limits = table.set(limits, "turn", Item::size, Limits::turn)?;
    limits = table.set(limits, "depth", Item::count, Limits::depth)?;
    limits = table.set(limits, "values", Item::count, Limits::values)?;
    table.set(limits, "pages", Item::count, Limits::pages)
}

/// Reads secrets from the environment, and remembers the first that is missing.
struct Secrets<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    lack: Option<Error>,
}

impl Secrets<'_> {
    fn auth(&mut self, item: Item) -> Result<Vec<Credentials>> {
        let table = item.table(AUTH_KEYS)?;
        let mut credentials = Vec::new();
        if let Some(variable) = table.get("bearer_env") {
            credentials.push(Credentials::bearer(self.secret(variable)?));
        }
        if table.has_any(&["api_key_env", "header", "query"]) {
            credentials.push(self.api_key(&table)?);
        }
        if table.has_any(&["token_url", "client_id", "client_secret_env", "scopes", "audience"]) {
            credentials.push(self.oauth2(&table)?.into());
        }
        Ok(if self.lack.is_none() { credentials } else { Vec::new() })
    }

    fn api_key(&mut self, table: &Table) -> Result<Credentials> {
        let key = self.secret(table.require("api_key_env", "\"FLIGHTS_KEY\"")?)?;
        match (table.get("header"), table.get("query")) {
            (Some(_), Some(query)) => Err(query.error("the key goes in a header or in the query, not in both")),
            (None, Some(query)) => Ok(Credentials::api_key_in_query(query.text()?, key)),
            _ => Ok(Credentials::api_key(table.require("header", "\"X-API-Key\"")?.text()?, key)),
        }
    }

    fn oauth2(&mut self, table: &Table) -> Result<OAuth2> {
        let grant = OAuth2::new(
            url(table.require("token_url", "\"https://login.example/token\"")?)?,
            table.require("client_id", "\"my-service\"")?.text()?,
            self.secret(table.require("client_secret_env", "\"CLIENT_SECRET\"")?)?,
        );
        let grant =
            table.set(grant, "scopes", Item::texts, |grant, scopes| scopes.into_iter().fold(grant, OAuth2::scope))?;
        table.set(grant, "audience", Item::text, OAuth2::audience)
    }

    fn secret(&mut self, item: Item) -> Result<String> {
        let name = item.text()?.trim_start_matches(['$', '{']).trim_end_matches('}');
        let secret = (self.variable)(name).map(|secret| secret.trim().to_owned()).unwrap_or_default();
        if secret.is_empty() && self.lack.is_none() {
            // What does not look like a variable's name may be the secret itself, and is not repeated.
            self.lack = Some(if name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_') {
                item.error(format!("the environment variable {name} is empty or not set"))
                    .hint("Export it, and run again.")
            } else {
                let error = item.error("the environment has no variable of this name");
                error.hint("Give the name of a variable that holds the secret, and not the secret itself.")
            });
        }
        Ok(secret)
    }
}
