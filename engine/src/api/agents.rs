//! Changing the agents of a running ledger.

use futures::future::BoxFuture;
use projections::{AgentChange, AgentName};
use wire::Agent;

use super::{
    Ledger,
    command::{Signature, signed},
};
use crate::{
    check,
    error::{Error, Result},
    runtime::links::AgentEdit,
};

/// A change of agents that is made when it is awaited. It gives what changed, which is then on record for good.
///
/// It is made whole or not at all. It holds in this process until the ledger is shut down, so change the program's
/// configuration too, and each replica.
#[must_use = "the agents do not change until this is awaited"]
pub struct Reconfiguring {
    ledger: Ledger,
    edit: AgentEdit,
    signature: Signature,
}

impl Ledger {
    /// The names of the agents that it can call now.
    pub fn agents(&self) -> Vec<AgentName> {
        self.0.engine.links().keys().cloned().collect()
    }

    /// Adds an agent, or replaces the one of this name. Settings that equal the present ones change nothing.
    ///
    /// Queued turns go to the new agent, and no card, token or credential is carried over. If its address is new,
    /// tasks that the old one took are followed there to their outcome.
    pub fn set_agent(&self, name: impl Into<AgentName>, agent: impl Into<Agent>) -> Reconfiguring {
        self.reconfigure(AgentEdit::Set(name.into(), Box::new(agent.into())))
    }

    /// Stops calling an agent, once the messages on the wire have their replies.
    ///
    /// Its unfinished turns stay on record, and go on if an agent of this name is added. Until then, waiting for one
    /// gives [`Error::UnknownAgent`].
    pub fn remove_agent(&self, name: impl Into<AgentName>) -> Reconfiguring {
        self.reconfigure(AgentEdit::Remove(name.into()))
    }

    /// Sets each of these agents, and removes all others.
    pub fn set_agents(
        &self,
        agents: impl IntoIterator<Item = (impl Into<AgentName>, impl Into<Agent>)>,
    ) -> Reconfiguring {
        self.reconfigure(AgentEdit::SetAll(
            agents.into_iter().map(|(name, agent)| (name.into(), agent.into())).collect(),
        ))
    }

    fn reconfigure(&self, edit: AgentEdit) -> Reconfiguring {
        Reconfiguring { ledger: self.clone(), edit, signature: Signature::default() }
    }
}

impl Reconfiguring {
    signed!();
}

impl IntoFuture for Reconfiguring {
    type Output = Result<Vec<AgentChange>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let Self { ledger, edit, signature } = self;
            ledger.require_unconfined()?;
            let by = signature.actor.unwrap_or_else(|| ledger.0.settings.actor.clone());
            check::name("the actor", &by)?;
            wire::admit(&ledger.0.engine.limits(None), "the reason", &signature.reason)?;
            // A task of its own, so that a caller who gives up cannot leave a change on record and not in force.
            let change = tokio::spawn(ledger.0.engine.clone().change_agents(edit, by, signature.reason));
            change.await.map_err(|_| Error::Stopped)?
        })
    }
}

opaque_debug!(Reconfiguring);
