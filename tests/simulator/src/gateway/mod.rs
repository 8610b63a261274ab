//! The gateway and its callers.
//!
//! A caller's messages are noted in a [`Party`](crate::users::Party) like any user's, so every checker judges them. A
//! caller names the conversation of some users, who then record facts, approve and resolve beside it, or leaves the
//! choice to the gateway, and then the party has no users.

mod caller;
mod session;

use std::time::Duration;

use a2a_ledger::{ConversationState, Ledger};
use axum::Router;
use projections::{Lookup, Turn};
use tokio::task::JoinSet;

pub use self::{
    caller::{Caller, Errand, REUSED, Request, TRESPASS},
    session::{Answer, Session},
};
use crate::{
    checks::States,
    router::{Calling, TaskSeen},
    world::{Sim, World},
};

/// Starts the id of a task or a context that stands for a turn which the agent has yet to take.
const PLACEHOLDER: &str = "ledger-turn-";

/// Adds the gateway's callers to `tasks`, each from where it was.
pub fn start(sim: &Sim, ledger: &Ledger, tasks: &mut JoinSet<()>) {
    let Some(router) = serve(sim, ledger) else { return };
    for caller in 0..sim.world().callers.len() {
        tasks.spawn(Session { sim: sim.clone(), router: router.clone(), caller }.run());
    }
}

/// The gateway, if the run has one.
pub fn serve(sim: &Sim, ledger: &Ledger) -> Option<Router> {
    let tokens = Vec::from_iter(sim.world().callers.iter().map(|caller| (caller.token.clone(), caller.name)));
    (!tokens.is_empty()).then(|| {
        let builder = tokens.into_iter().fold(ledger.gateway(), |builder, (token, name)| builder.token(token, name));
        builder.deadline(Duration::from_secs(24 * 3600)).start().expect("the settings are valid").router()
    })
}

/// The id of the message that a placeholder stands for.
pub fn message_behind(id: &str) -> Option<&str> {
    id.strip_prefix(PLACEHOLDER)
}

impl World {
    /// Each of the first two parties gets a caller, and so does the lack of a second.
    pub fn add_callers(&mut self) {
        for (index, name) in ["shop", "kiosk"].into_iter().enumerate() {
            let caller = Caller::random(name, (index < self.parties.len()).then_some(index), &mut self.env.dice);
            self.env.secrets.insert(caller.token.clone(), Some("the gateway"));
            self.callers.push(caller);
        }
    }

    /// Gives its id to each party whose conversation the gateway has opened and named.
    pub fn name_parties(&mut self, states: &States) {
        for caller in &self.callers {
            for (index, request) in caller.requests.iter().enumerate() {
                let id = &mut self.parties[request.party].id;
                if id.is_empty() {
                    id.extend(caller.turns_of(index, states).next().map(|(state, _)| state.id.as_str()));
                }
            }
        }
    }
}

impl Caller {
    /// The turns that the log has for one of its requests.
    pub fn turns_of<'a>(
        &'a self,
        request: usize,
        states: &'a States,
    ) -> impl Iterator<Item = (&'a ConversationState, &'a Turn)> {
        let id = Request::id(request);
        let turns = states.values().flat_map(|state| state.turns().iter().map(move |turn| (state, turn)));
        turns.filter(move |(_, turn)| {
            let made = turn.gateway_request().filter(|made| made.caller == self.name);
            made.is_some_and(|made| made.message_id.split('/').next() == Some(&id))
        })
    }
}

impl TaskSeen {
    /// Whether its status is the ledger's own word, and not the agent's.
    pub fn is_notice(&self) -> bool {
        self.message["metadata"].get("a2a-ledger").is_some()
    }

    /// Whether it shows how the agent ended it.
    pub fn is_outcome(&self) -> bool {
        self.state.is_ended() && !self.is_notice()
    }
}
