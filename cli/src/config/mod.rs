//! The configuration file. `docs/configuration.md` describes it.

mod agent;
mod source;
mod table;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use a2a_ledger::{
    Agent, Builder, Ledger,
    projections::{AnswerRule, Conversation},
};

use self::{source::Source, table::Item};
use crate::{
    error::{Error, Result},
    input, suggest,
};

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub turns: Option<u32>,
    pub turns_per_task: Option<u32>,
    pub deadline: Option<Duration>,
    pub agents: BTreeMap<String, Agent>,
    pub answers: Vec<AnswerRule>,
    /// The folder of the model that recognises rephrased questions.
    model: Option<PathBuf>,
    /// Why some agents cannot be called from this environment. That stops only the commands that would call them.
    lacking: BTreeMap<String, Error>,
    /// The file's name, if there is a file.
    name: Option<String>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = input::small_file(path).map_err(|error| {
            let hint = if error.kind() == io::ErrorKind::NotFound { "Check the path." } else { "" };
            Error::usage("config", format!("Cannot read the configuration {}: {error}", path.display())).hint(hint)
        })?;
        Self::parse(path, &bytes, &|name| std::env::var(name).ok())
    }

    fn parse(path: &Path, bytes: &[u8], variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let name = path.display().to_string();
        let source = Source::new(name.clone(), bytes)?;
        let document = table::document(&source)?;
        let file = Item::root(&source, &document).table(&["limits", "agents", "answers", "loops"])?;
        let mut config = Self { name: Some(name), ..Self::default() };

        if let Some(limits) = file.read("limits", |item| item.table(&["turns", "turns_per_task", "deadline"]))? {
            config.turns = limits.read("turns", Item::count)?;
            config.turns_per_task = limits.read("turns_per_task", Item::count)?;
            config.deadline = limits.read("deadline", Item::positive_duration)?;
        }
        for (name, item) in file.read("agents", Item::named)?.unwrap_or_default() {
            let (agent, lack) = agent::read(name, item, path.parent().unwrap_or(Path::new("")), variable)?;
            config.agents.insert(name.to_owned(), agent);
            config.lacking.extend(lack.map(|error| (name.to_owned(), error)));
        }
        for item in file.get("answers").map(Item::list).unwrap_or_default() {
            config.answers.push(answer_rule(item)?);
        }
        if let Some(loops) = file.read("loops", |item| item.table(&["model"]))? {
            config.model = loops.read("model", |item| Ok(path.with_file_name("").join(item.text()?)))?;
        }
        Ok(config)
    }

    /// A ledger with these settings, yet to be opened.
    pub fn builder(&self, dir: &Path) -> Result<Builder> {
        let mut builder = Ledger::builder(dir);
        builder = self.turns.into_iter().fold(builder, Builder::turns);
        builder = self.turns_per_task.into_iter().fold(builder, Builder::turns_per_task);
        builder = self.deadline.into_iter().fold(builder, Builder::deadline);
        builder = self.agents.iter().fold(builder, |builder, (name, agent)| builder.agent(name, agent.clone()));
        builder = self.answers.iter().fold(builder, |builder, rule| builder.answer(&rule.when, &rule.fact));
        self.model.as_deref().into_iter().try_fold(builder, with_model)
    }

    /// Fails if the engine might call an agent about this conversation without that agent's secrets.
    pub fn require_secrets(&self, conversation: &Conversation) -> Result<()> {
        let working = conversation.tasks().filter(|(_, task)| !task.state.is_ended()).map(|(agent, _)| agent);
        let mut called = conversation.unsettled().map(|turn| &turn.agent).chain(working);
        called.find_map(|agent| self.lacking.get(agent.as_str())).cloned().map_or(Ok(()), Err)
    }

    /// Fails unless this agent is configured and has its secrets.
    pub fn require(&self, agent: &str) -> Result<()> {
        self.lacking.get(agent).cloned().map_or_else(|| self.knows(agent), Err)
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

fn answer_rule(item: Item) -> Result<AnswerRule> {
    let rule = item.table(&["when", "fact"])?;
    let phrases = rule.require("when", "[\"departing from\"]")?;
    let when: Vec<_> = phrases.texts()?.into_iter().map(str::to_owned).collect();
    if when.is_empty() {
        return Err(phrases.error("the list is empty").hint("Give at least one phrase to look for in a question."));
    }
    Ok(AnswerRule { when, fact: rule.require("fact", "\"home_airport\"")?.text()?.into() })
}
