//! Opening a conversation, with its labels and the agents that it may use. Neither can be changed once it is given.

use projections::{AgentName, Bounds, Event, Label, Lookup};

use super::{Decider, Refusal};

impl Decider<'_> {
    /// It comes before anything is emitted, so a refused opening records nothing.
    pub(super) fn check_bounds(&self, bounds: &Bounds) -> Result<(), Refusal> {
        let Bounds { labels, confining, agents, idle_limit: _ } = bounds;
        let state = &*self.state;
        if state.exists() && confining.iter().any(|key| state.labels.get(key) != labels.get(key)) {
            return Err(Refusal::IdTaken);
        }
        let is_changed = |(key, value): &(&String, &String)| state.labels.get(*key).is_some_and(|old| old != *value);
        if let Some((key, _)) = labels.iter().find(is_changed) {
            return Err(Refusal::LabelChanged { key: key.clone() });
        }
        if state.labels.len() + labels.keys().filter(|key| !state.labels.contains_key(*key)).count() > Label::MOST {
            return Err(Refusal::TooManyLabels);
        }
        let fits = agents.as_ref().is_none_or(|agents| match &state.allowed_agents {
            Some(allowed) => allowed == agents,
            None => state.threads().keys().all(|used| agents.contains(used)),
        });
        if fits { Ok(()) } else { Err(Refusal::AgentsFixed) }
    }

    pub(super) fn add_bounds(&mut self, bounds: &Bounds) {
        let mut labels = bounds.labels.clone();
        labels.retain(|key, _| !self.state.labels.contains_key(key));
        if !labels.is_empty() {
            self.emit(Event::Labeled { labels });
        }
        if let Some(agents) = bounds.agents.clone().filter(|_| self.state.allowed_agents.is_none()) {
            self.emit(Event::AgentsLimited { agents });
        }
    }

    /// Only a caller's message can start a thread, and every thread's agent is on the list.
    pub(super) fn require_allowed(&self, agent: &AgentName) -> Result<(), Refusal> {
        match &self.state.allowed_agents {
            Some(allowed) if !allowed.contains(agent) => {
                Err(Refusal::AgentNotAllowed { agent: agent.clone(), allowed: allowed.iter().cloned().collect() })
            }
            _ => Ok(()),
        }
    }
}
