//! Refusing a command that is too large, before any of it is stored.

use std::sync::Arc;

use projections::{AgentName, Command, Conversation, IssuedCommand, Lookup, NewMessage, Part, SendTarget};
use wire::{Limits, admit};

use super::{Engine, Link};
use crate::error::Result;

impl Engine {
    /// An agent's limits, or for anything that is bound for no known agent, the widest.
    pub fn limits(&self, agent: Option<&str>) -> Limits {
        let limits = |link: &Arc<Link>| link.client.limits();
        let own = agent.and_then(|agent| self.links.get(agent)).map(limits);
        own.unwrap_or_else(|| Limits::widest(self.links.values().map(limits)))
    }
}

pub(super) async fn check(engine: &Arc<Engine>, id: &Arc<str>, issued: &IssuedCommand) -> Result<()> {
    let widest = engine.limits(None);
    admit(&widest, "the reason", &issued.reason)?;
    match &issued.command {
        Command::Send(draft) => message(engine, id, draft, issued.command.agent().cloned()).await?,
        Command::Record(fact) => admit(&widest, "the fact", fact)?,
        Command::Open { subjects, .. } => admit(&widest, "the list of subjects", subjects)?,
        _ => {}
    }
    Ok(())
}

/// An answer's agent, and the artifacts that a message passes on, are known only to its conversation.
async fn message(engine: &Arc<Engine>, id: &Arc<str>, draft: &NewMessage, mut agent: Option<AgentName>) -> Result<()> {
    let mut passed_on = Vec::new();
    if agent.is_none() || !draft.artifacts.is_empty() {
        let question = if let SendTarget::Question(question) = draft.target { Some(question) } else { None };
        let artifacts = draft.artifacts.clone();
        let look = move |state: &Conversation| {
            let asker = question.and_then(|question| Some(state.question(question)?.agent.clone()));
            let found = artifacts.iter().filter_map(|it| state.task(&it.agent, &it.task)?.artifact(&it.artifact));
            // An artifact that has a URL is passed on by reference, so its size does not count.
            let whole = found.filter(|artifact| artifact.parts.iter().all(|part| part.as_url().is_none()));
            (asker, whole.flat_map(|artifact| artifact.parts.clone()).collect::<Vec<Part>>())
        };
        let (asker, parts) = engine.wait(id, move |live| Ok(Some(look(live.state)))).await?;
        agent = agent.or(asker);
        passed_on = parts;
    }
    Ok(admit(&engine.limits(agent.as_deref()), "the message", &(draft, passed_on))?)
}
