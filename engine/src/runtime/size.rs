//! Refusing a command that is too large, before any of it is stored.

use std::sync::Arc;

use projections::{AgentName, IssuedCommand, NewMessage, Part, StoredCommand};
use wire::{Limits, admit};

use super::{Engine, Link};
use crate::error::Result;

impl Engine {
    /// An agent's limits, or for anything that is bound for no known agent, the widest.
    pub fn limits(&self, agent: Option<&str>) -> Limits {
        let limits = |link: &Arc<Link>| link.client.limits();
        let links = self.links();
        let own = agent.and_then(|agent| links.get(agent)).map(limits);
        own.unwrap_or_else(|| Limits::widest(links.values().map(limits)))
    }
}

pub(super) async fn check(engine: &Arc<Engine>, id: &Arc<str>, issued: &IssuedCommand) -> Result<()> {
    let widest = engine.limits(None);
    admit(&widest, "the reason", &issued.reason)?;
    match &issued.command {
        StoredCommand::Send(draft) => message(engine, id, draft, issued.command.agent().cloned()).await?,
        StoredCommand::Record(fact) => admit(&widest, "the fact", fact)?,
        StoredCommand::Open { subjects, .. } => admit(&widest, "the list of subjects", subjects)?,
        _ => {}
    }
    Ok(())
}

/// What goes around a message's parts in a request: ids, a method and field names.
const ENVELOPE_BYTES: usize = 512;

/// An answer's agent, the artifacts that a message passes on and its summary are known only to its conversation.
async fn message(engine: &Arc<Engine>, id: &Arc<str>, draft: &NewMessage, agent: Option<AgentName>) -> Result<()> {
    let limits = engine.limits(agent.as_deref());
    let is_small = draft.parts.iter().map(Part::size).sum::<usize>() < limits.message_bytes() / 2;
    if agent.is_some() && draft.artifacts.is_empty() && is_small {
        return Ok(admit(&limits, "the message", draft)?);
    }
    let asked = draft.clone();
    let (agent, added) =
        engine.wait(id, move |sight| Ok(Some(rules::added_parts(sight.state, &asked, &asked.parts)))).await?;
    Ok(admit(&engine.limits(agent.as_deref()), "the message", &(draft, added, " ".repeat(ENVELOPE_BYTES)))?)
}
