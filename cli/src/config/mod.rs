//! The configuration file. `docs/configuration.md` describes it.

mod agent;
mod caller;
mod gateway;
mod keeping;
mod source;
#[cfg(test)]
mod tests;
mod value;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use a2a_ledger::{Agent, Builder, ConversationState, Ledger, record::AnswerRule};
use serde::Deserialize;
use toml::Spanned;

use self::{
    agent::{AgentTable, Variables},
    caller::{CallerTable, ConfinedCaller},
    gateway::{GatewayConfig, GatewayTable},
    keeping::{CheckpointsTable, Keeping, KeysTable, RetentionTable},
    source::ConfigFile,
    value::{Count, PositiveTime, Size, TextValue},
};
use crate::{
    error::{Error, Result},
    input, suggest,
};

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub turns: Option<u32>,
    pub turns_per_task: Option<u32>,
    pub deadline: Option<Duration>,
    approval_limit: Option<Duration>,
    memory: Option<usize>,
    pub agents: BTreeMap<String, Agent>,
    pub answers: Vec<AnswerRule>,
    pub keeping: Keeping,
    pub callers: Vec<ConfinedCaller>,
    pub gateway: GatewayConfig,
    /// The folder of the model that recognises rephrased questions.
    model: Option<PathBuf>,
    /// Why some agents cannot be called from this environment. That stops only the commands that would call them.
    missing_secrets: BTreeMap<String, Error>,
    /// The file's name, if there is a file.
    name: Option<String>,
    /// All that is written outside `[agents]`, which a running service cannot take up.
    fixed: toml::Table,
}

/// The file as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    limits: LimitsTable,
    agents: BTreeMap<String, Spanned<AgentTable>>,
    answers: Vec<AnswerTable>,
    callers: BTreeMap<String, CallerTable>,
    loops: LoopsTable,
    gateway: GatewayTable,
    retention: RetentionTable,
    keys: Option<KeysTable>,
    checkpoints: Option<CheckpointsTable>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LimitsTable {
    turns: Option<Count<u32>>,
    turns_per_task: Option<Count<u32>>,
    deadline: Option<PositiveTime>,
    approval: Option<PositiveTime>,
    memory: Option<Size>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AnswerTable {
    when: Spanned<Vec<TextValue>>,
    fact: TextValue,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LoopsTable {
    model: Option<TextValue>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = input::small_file(path).map_err(|error| {
            let hint = if error.kind() == io::ErrorKind::NotFound { "Check the path." } else { "" };
            Error::usage("config", format!("Cannot read the configuration {}: {error}", path.display())).hint(hint)
        })?;
        Self::parse(path, &bytes, &|name| std::env::var(name).ok())
    }

    fn parse(path: &Path, bytes: &[u8], variable: Variables) -> Result<Self> {
        let dir = path.parent().unwrap_or(Path::new(""));
        let (source, file) = ConfigFile::read::<File>(path.display().to_string(), bytes)?;
        let (_, mut fixed) = ConfigFile::read::<toml::Table>(path.display().to_string(), bytes)?;
        fixed.remove("agents");
        let mut config = Self {
            memory: file.limits.memory.map(|it| it.0),
            fixed,
            turns: file.limits.turns.map(|it| it.0),
            turns_per_task: file.limits.turns_per_task.map(|it| it.0),
            deadline: file.limits.deadline.map(|it| it.0),
            approval_limit: file.limits.approval.map(|it| it.0),
            answers: file.answers.into_iter().map(|table| answer_rule(table, &source)).collect::<Result<_>>()?,
            gateway: file.gateway.into(),
            model: file.loops.model.map(|it| dir.join(it.0)),
            keeping: Keeping::read(file.retention, file.keys, file.checkpoints, &source, dir, variable)?,
            name: Some(path.display().to_string()),
            ..Self::default()
        };
        for (name, table) in file.callers {
            config.callers.push(table.build(name, &source, variable)?);
        }
        for (name, table) in file.agents {
            if name.is_empty() || name.trim() != name || name.contains(',') {
                let problem = "an agent's name cannot be empty, hold a comma, or start or end with a space";
                return Err(source.invalid(table.span(), problem));
            }
            let (agent, missing_secret) = table.into_inner().build(&source, dir, variable)?;
            config.missing_secrets.extend(missing_secret.map(|error| (name.clone(), error)));
            config.agents.insert(name, agent);
        }
        Ok(config)
    }

    /// These settings, for a command that calls no agent.
    pub fn without_agents(self) -> Self {
        Self { keeping: self.keeping, ..Self::default() }
    }

    /// The settings, other than agents, that differ in `new`.
    pub fn needing_restart(&self, new: &Self) -> Vec<String> {
        differing_keys(&self.fixed, &new.fixed)
    }

    /// A ledger with these settings, yet to be opened.
    pub fn builder(&self, dir: &Path) -> Result<Builder> {
        let mut builder = self.keeping.apply(Ledger::builder(dir));
        builder = set(builder, self.memory, Builder::memory);
        builder = set(builder, self.turns, Builder::turns);
        builder = set(builder, self.turns_per_task, Builder::turns_per_task);
        builder = set(builder, self.deadline, Builder::deadline);
        builder = set(builder, self.approval_limit, Builder::approval_limit);
        builder = set(builder, &self.agents, |builder, (name, agent)| builder.agent(name, agent.clone()));
        builder = set(builder, &self.answers, |builder, rule| builder.answer(&rule.when, &rule.fact));
        self.model.as_deref().into_iter().try_fold(builder, with_model)
    }

    /// Fails if the engine might call an agent about this conversation without that agent's secrets.
    pub fn require_secrets(&self, conversation: &ConversationState) -> Result<()> {
        if self.missing_secrets.is_empty() {
            return Ok(());
        }
        let view = conversation.view();
        let working = view.tasks().filter(|(_, task)| !task.state.is_ended()).map(|(agent, _)| agent);
        let mut called = view.turns.iter().filter(|turn| !turn.is_settled()).map(|turn| &turn.agent).chain(working);
        called.find_map(|agent| self.missing_secrets.get(agent.as_str())).cloned().map_or(Ok(()), Err)
    }

    /// Fails unless this agent is configured and has its secrets.
    pub fn require(&self, agent: &str) -> Result<()> {
        self.missing_secrets.get(agent).cloned().map_or_else(|| self.knows(agent), Err)
    }

    /// Fails unless this agent is configured.
    pub fn knows(&self, agent: &str) -> Result<()> {
        if self.agents.contains_key(agent) {
            return Ok(());
        }
        let example = format!("[agents.{agent}]\nurl = \"http://127.0.0.1:9001\"");
        let known: Vec<_> = self.agents.keys().collect();
        let hint = match &self.name {
            None => format!("There is no a2a-ledger.toml here. Name one with --config, or write it:\n{example}"),
            Some(name) if known.is_empty() => format!("Add it to {name}:\n{example}"),
            Some(_) => suggest::one_of(agent, &known),
        };
        Err(Error::usage("unknown_agent", format!("No agent named \"{agent}\" is configured")).hint(hint))
    }
}

#[cfg(feature = "semantic")]
fn with_model(builder: Builder, dir: &Path) -> Result<Builder> {
    let fetch = format!("To download it: a2a-ledger fetch-model {}", crate::output::shell_word(&dir.to_string_lossy()));
    let matcher =
        a2a_ledger::semantic::Matcher::load(dir).map_err(|error| Error::usage("config", error).hint(fetch))?;
    Ok(builder.matcher(matcher))
}

#[cfg(not(feature = "semantic"))]
fn with_model(_: Builder, _: &Path) -> Result<Builder> {
    Err(Error::usage("config", "The configuration names a model under [loops], which this build cannot run")
        .hint("Build a2a-ledger with --features semantic, or remove the setting."))
}

/// The dotted names of the keys that only one table has, or that have other values.
fn differing_keys(old: &toml::Table, new: &toml::Table) -> Vec<String> {
    let empty = toml::Table::new();
    let mut differing = Vec::new();
    for key in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        match [old, new].map(|table| table.get(key).map_or(Some(&empty), toml::Value::as_table)) {
            [Some(old), Some(new)] => {
                differing.extend(differing_keys(old, new).iter().map(|inner| format!("{key}.{inner}")));
            }
            _ => differing.extend((old.get(key) != new.get(key)).then(|| key.clone())),
        }
    }
    differing
}

fn answer_rule(AnswerTable { when, fact }: AnswerTable, source: &ConfigFile) -> Result<AnswerRule> {
    if when.get_ref().is_empty() {
        let error = source.invalid(when.span(), "the list is empty");
        return Err(error.hint("Give at least one phrase to look for in a question."));
    }
    Ok(AnswerRule { when: when.into_inner().into_iter().map(|phrase| phrase.0).collect(), fact: fact.0.into() })
}

/// Applies an optional setting to a builder, or each of a list of settings.
fn set<B, T>(builder: B, settings: impl IntoIterator<Item = T>, apply: impl FnMut(B, T) -> B) -> B {
    settings.into_iter().fold(builder, apply)
}

/// A value to suggest for a required key that is missing.
fn example(key: &str) -> &'static str {
    match key {
        "url" => r#""http://127.0.0.1:9001""#,
        "when" => r#"["departing from"]"#,
        "fact" => r#""home_airport""#,
        "token_env" => r#""ACME_TOKEN""#,
        "label" => r#""tenant=acme""#,
        "certificate" => r#""client.pem""#,
        "key" => r#""client.key""#,
        "api_key_env" => r#""FLIGHTS_KEY""#,
        "header" => r#""X-API-Key""#,
        "token_url" => r#""https://login.example/token""#,
        "client_id" => r#""my-service""#,
        "client_secret_env" => r#""CLIENT_SECRET""#,
        "vault" => r#""https://vault.example.org:8200""#,
        "master" => r#""ledger-master""#,
        "to" => r#""s3://evidence/ledger""#,
        _ => "VALUE",
    }
}
