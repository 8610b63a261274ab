//! A fact, as a caller states it.

use projections::{AgentName, ArtifactRef, FactName, NewFact, Release, Source, typed};
use serde_json::Value;

/// A named value to record, and the agents that may know it.
///
/// A new fact goes to no agent. A new version keeps the release that the fact has, unless [`share`](Self::share),
/// [`on_request`](Self::on_request) or [`withheld`](Self::withheld) is used, which replaces all of it.
///
/// ```
/// # use a2a_ledger_rules as a2a_ledger;
/// use a2a_ledger::Fact;
///
/// let dates = Fact::new("dates", "12 to 15 March").share("flights").share("hotels");
/// let passport = Fact::new("passport", "X1234567").on_request("flights").sensitive();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Fact(NewFact);

impl Fact {
    /// A fact with any JSON value.
    pub fn new(name: impl Into<FactName>, value: impl Into<Value>) -> Self {
        Self(NewFact {
            name: typed::composed(&name.into()).into(),
            value: value.into(),
            release: None,
            sensitive: false,
            source: Source::Caller,
            attributed: true,
        })
    }

    /// Puts it in this agent's summary, with the next message to it.
    pub fn share(mut self, agent: impl Into<AgentName>) -> Self {
        self.0.release.get_or_insert_default().share.insert(agent.into());
        self
    }

    /// Lets this agent have it when it asks.
    pub fn on_request(mut self, agent: impl Into<AgentName>) -> Self {
        self.0.release.get_or_insert_default().on_request.insert(agent.into());
        self
    }

    /// Releases it to no one. An agent that was told an earlier version cannot be made to forget it.
    pub fn withheld(mut self) -> Self {
        self.0.release = Some(Release::default());
        self
    }

    /// Refuses any message that spells it out to another agent, and masks it in reports. This cannot be undone.
    pub fn sensitive(mut self) -> Self {
        self.0.sensitive = true;
        self
    }

    /// Says which artifact the value was taken from.
    pub fn source(mut self, artifact: ArtifactRef) -> Self {
        self.0.source = Source::Artifact(artifact);
        self
    }
}

impl From<Fact> for NewFact {
    fn from(fact: Fact) -> Self {
        fact.0
    }
}
