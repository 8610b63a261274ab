//! A user of several replicas, who takes each command to any one of them.

use a2a_ledger::Ledger;
use axum::Router;
use futures::FutureExt;
use tokio::{runtime::Handle, task::JoinHandle};

use super::perform::Visit;
use crate::{gateway, hosted::Session, router::Calling, world::Sim};

/// A replica, as a user reaches it. Its ledger must be called on its own runtime.
#[derive(Clone)]
pub struct Desk {
    pub runtime: Handle,
    pub ledger: Ledger,
    /// Its hosted agent, if the run has one.
    pub host: Option<Router>,
    pub gateway: Option<Router>,
}

#[derive(Clone, Copy)]
enum Visitor {
    User { party: usize, user: usize },
    HostClient(usize),
    GatewayCaller(usize),
}

pub struct Roaming {
    visitor: Visitor,
    /// The command under way. It says whether the user comes back, and is cancelled if its replica dies.
    visit: Option<JoinHandle<bool>>,
}

impl Roaming {
    pub fn all(sim: &Sim) -> Vec<Self> {
        let users = super::everyone(sim).into_iter().map(|(party, user)| Visitor::User { party, user });
        let clients = (0..sim.world().hosting.clients.len()).map(Visitor::HostClient);
        let callers = (0..sim.world().callers.len()).map(Visitor::GatewayCaller);
        users.chain(clients).chain(callers).map(|visitor| Self { visitor, visit: None }).collect()
    }

    /// Starts its next command if the last has ended. Returns false once it has no more.
    pub fn go_on(&mut self, sim: &Sim, desks: &[Desk]) -> bool {
        match self.visit.as_mut().map(FutureExt::now_or_never) {
            Some(None) => return true,
            Some(Some(Ok(false))) => return false,
            Some(Some(Err(error))) => assert!(error.is_cancelled(), "{error}"),
            Some(Some(Ok(true))) | None => {}
        }
        let pick = || sim.world().env.dice.pick(desks).cloned();
        self.visit = pick().map(|Desk { runtime, ledger, host, gateway }| match self.visitor {
            Visitor::User { party, user } => {
                runtime.spawn(Visit { sim: sim.clone(), ledger, party, user, elsewhere: pick() }.give_one_command())
            }
            Visitor::HostClient(client) => {
                runtime.spawn(Session { sim: sim.clone(), router: host.expect("each replica hosts"), client }.visit())
            }
            Visitor::GatewayCaller(caller) => {
                let router = gateway.expect("each replica has a gateway");
                runtime.spawn(gateway::Session { sim: sim.clone(), router, caller }.visit())
            }
        });
        true
    }
}
