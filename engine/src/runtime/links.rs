//! The agents that a ledger can call, and changing them while it runs.

use std::{
    collections::BTreeMap,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use projections::{AgentChange, AgentChangeKind, AgentName, AnswerRule, Policy};
use wire::{Agent, Client, Transport};

use super::{Engine, Link, mailbox::Letter, sweeper};
use crate::{
    check,
    error::{Error, Result},
};

/// Every agent's link at one moment. An actor keeps one of these through a step, so that it never takes the route
/// from one link and the credentials from another.
pub(crate) type Links = Arc<BTreeMap<AgentName, Arc<Link>>>;

/// A client for each agent that needs a new link, and None for one that keeps its own.
pub(crate) type Clients = BTreeMap<AgentName, Option<(Client, Agent)>>;

/// Checks a whole set of agents.
pub(crate) fn clients(
    agents: Vec<(AgentName, Agent)>,
    before: &Links,
    transport: &Option<Arc<dyn Transport>>,
) -> Result<Clients> {
    let mut clients = Clients::new();
    for (name, agent) in agents {
        check::name("an agent's name", &name)?;
        let invalid = |problem: String| Error::Invalid(format!("agent {name:?}: {problem}"));
        let client = match before.get(&name) {
            Some(link) if link.settings == agent => None,
            _ => Some((Client::new(&name, &agent, transport.clone()).map_err(invalid)?, agent)),
        };
        if clients.insert(name.clone(), client).is_some() {
            return Err(invalid("it is configured twice".to_owned()));
        }
    }
    Ok(clients)
}

/// What the ledger adds to each agent's own settings.
pub(crate) struct LinkFactory {
    pub answers: Vec<AnswerRule>,
    pub advised: bool,
    pub approval_limit: Duration,
    pub needs_verdict: bool,
    pub transport: Option<Arc<dyn Transport>>,
}

impl LinkFactory {
    fn links(&self, clients: Clients, before: &Links) -> Links {
        let Self { advised, approval_limit, needs_verdict, .. } = *self;
        let links = clients.into_iter().filter_map(|(name, client)| {
            let old = before.get(&name);
            let Some((client, agent)) = client else { return old.map(|old| (name, old.clone())) };
            let answers = self.answers.clone();
            let policy = Policy { answers, advised, approval_limit, needs_verdict, ..agent.clone().into() };
            Some((name, Arc::new(Link::new(client, policy, agent).replacing(old))))
        });
        Arc::new(links.collect())
    }
}

/// The links in force.
pub(crate) struct LinkTable {
    factory: LinkFactory,
    current: RwLock<Links>,
    /// Held through a change, so that changes take effect in the order of their records.
    changing: tokio::sync::Mutex<()>,
}

impl LinkTable {
    pub fn new(factory: LinkFactory, clients: Clients) -> Self {
        let current = RwLock::new(factory.links(clients, &Links::default()));
        Self { factory, current, changing: tokio::sync::Mutex::default() }
    }
}

/// A change to the set of agents.
pub(crate) enum AgentEdit {
    Set(AgentName, Box<Agent>),
    Remove(AgentName),
    SetAll(Vec<(AgentName, Agent)>),
}

impl Engine {
    pub fn links(&self) -> Links {
        self.link_table.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn link(&self, name: &str) -> Result<Arc<Link>> {
        let links = self.links();
        links.get(name).cloned().ok_or_else(|| Error::UnknownAgent {
            name: name.to_owned(),
            known: links.keys().map(ToString::to_string).collect(),
        })
    }

    /// Records a change, and then puts it in force. The future must not be dropped between the two.
    pub async fn change_agents(
        self: Arc<Self>,
        edit: AgentEdit,
        by: String,
        reason: Option<String>,
    ) -> Result<Vec<AgentChange>> {
        let _changing = self.link_table.changing.lock().await;
        if self.is_stopping() {
            return Err(Error::Stopped);
        }
        let before = self.links();
        let others = |name: &AgentName| {
            let others = before.iter().filter(|(other, _)| *other != name);
            others.map(|(other, link)| (other.clone(), link.settings.clone())).collect::<Vec<_>>()
        };
        let agents = match edit {
            AgentEdit::Set(name, agent) => others(&name).into_iter().chain([(name, *agent)]).collect(),
            AgentEdit::Remove(name) => self.link(&name).map(|_| others(&name))?,
            AgentEdit::SetAll(agents) => agents,
        };
        let factory = &self.link_table.factory;
        let after = factory.links(clients(agents, &before, &factory.transport)?, &before);

        let time = self.world.now();
        let changes = differences(&before, &after).map(|(agent, change, link)| {
            let (url, endpoint) = link.client.shown_addresses();
            AgentChange { agent: agent.clone(), change, url, endpoint, by: by.clone(), reason: reason.clone(), time }
        });
        let changes: Vec<_> = changes.collect();
        if changes.is_empty() {
            return Ok(changes);
        }
        self.log.note_agents(changes.clone(), time).await?;
        for (name, old) in before.iter() {
            if !after.get(name).is_some_and(|new| new.client.has_address_of(&old.client)) {
                old.client.supersede();
            }
        }
        *self.link_table.current.write().unwrap_or_else(PoisonError::into_inner) = after;
        tokio::spawn(self.clone().wake_for_new_links());
        Ok(changes)
    }

    /// An actor takes up the new links at its next cue. Work for an agent that was missing may have no actor.
    async fn wake_for_new_links(self: Arc<Self>) {
        for id in self.registry.ids() {
            // It fails only once the ledger is stopping.
            let _ = self.post(&id, Letter::Wake).await;
        }
        // With replicas, the sweeper looks for work that nobody drives all the time.
        if self.sweeps
            && !self.log.has_replicas
            && let Err(error) = sweeper::wake_busy(&self).await
            && !self.is_stopping()
        {
            tracing::error!(%error, "the work that waited for an agent could not be taken up");
        }
    }
}

/// Each agent that differs, with its new link, or its old one if it has none.
fn differences<'a>(
    before: &'a Links,
    after: &'a Links,
) -> impl Iterator<Item = (&'a AgentName, AgentChangeKind, &'a Arc<Link>)> {
    let set = after.iter().filter_map(|(name, new)| match before.get(name) {
        None => Some((name, AgentChangeKind::Added, new)),
        Some(old) => (!Arc::ptr_eq(old, new)).then_some((name, AgentChangeKind::Replaced, new)),
    });
    let removed = before.iter().filter(|(name, _)| !after.contains_key(*name));
    set.chain(removed.map(|(name, old)| (name, AgentChangeKind::Removed, old)))
}
