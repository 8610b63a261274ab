//! An agent that the ledger hosts, and its clients. Both keep notes, which outlive the process.

mod client;
mod worker;

use std::{future::pending, time::Duration};

use a2a_ledger::{Ledger, host::Limits};
use axum::Router;
use tokio::task::JoinSet;

use self::worker::Concierge;
pub use self::{
    client::{Errand, HostClient, Session},
    worker::WorkerRun,
};
use crate::{dice::Dice, router::Calling, world::Sim};

#[derive(Default)]
pub struct Hosting {
    pub rerunnable: bool,
    replies_directly: bool,
    /// With none, no agent is hosted.
    pub clients: Vec<HostClient>,
    /// Every time that the worker was called.
    pub runs: Vec<WorkerRun>,
}

impl Hosting {
    pub fn random(dice: &mut Dice) -> Self {
        Self {
            rerunnable: dice.percent(50),
            replies_directly: dice.percent(30),
            clients: ["ana", "ben"].map(|name| HostClient::random(name, dice)).into(),
            runs: Vec::new(),
        }
    }
}

/// Starts the host, and adds its clients to `tasks`, each from where it was.
pub fn start(sim: &Sim, ledger: &Ledger, tasks: &mut JoinSet<()>) {
    let Some(router) = serve(sim, ledger) else { return };
    for client in 0..sim.world().hosting.clients.len() {
        tasks.spawn(Session { sim: sim.clone(), router: router.clone(), client }.run());
    }
}

/// Starts the host for the rest of the process's life, if the run has one.
pub fn serve(sim: &Sim, ledger: &Ledger) -> Option<Router> {
    let mut world = sim.world();
    let Hosting { rerunnable, replies_directly, ref clients, .. } = world.hosting;
    if clients.is_empty() {
        return None;
    }
    let callers = Vec::from_iter(clients.iter().map(|client| (client.token.clone(), client.name)));
    world.env.secrets.extend(callers.iter().map(|(token, _)| (token.clone(), None)));
    drop(world);

    let builder = match rerunnable {
        true => ledger.host("concierge", Concierge::<true>(sim.clone())),
        false => ledger.host("concierge", Concierge::<false>(sim.clone())),
    };
    let builder = if replies_directly { builder.replies_directly() } else { builder };
    let limits = Limits::default().context_ttl(Duration::from_secs(24 * 3600));
    let caller_with =
        move |token| std::future::ready(callers.iter().find(|it| it.0 == token).map(|it| it.1.to_owned()));
    let host = builder.limits(limits).bearer(caller_with).start().expect("the settings are valid");
    let router = host.router();
    tokio::spawn(async move {
        let _host = host;
        pending::<()>().await;
    });
    Some(router)
}
