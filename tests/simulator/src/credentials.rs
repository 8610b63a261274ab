//! The credentials that the ledger is given for an agent.

use std::error::Error;

use a2a_ledger::{CredentialSource, Credentials, OAuth2, Principal};

use crate::{
    agent::{
        FakeAgent,
        access::{Demand, KEY_HEADER, KEY_PARAMETER},
    },
    world::{Sim, World, sleep},
};

/// The application's store of its users' tokens for one agent. It can be slow or away.
struct TokenStore {
    sim: Sim,
    agent: usize,
}

pub fn for_agent(sim: &Sim, agent: &FakeAgent) -> Option<Credentials> {
    let key = &agent.access.key;
    Some(match agent.access.demand {
        Demand::Nothing => return None,
        Demand::KeyInHeader => Credentials::api_key(KEY_HEADER, key),
        Demand::KeyInQuery => Credentials::api_key_in_query(KEY_PARAMETER, key),
        Demand::ClientToken => OAuth2::new(format!("http://{}/token", agent.name), "ledger", key).into(),
        Demand::UserToken => Credentials::per_user(TokenStore { sim: sim.clone(), agent: agent.index }),
    })
}

impl CredentialSource for TokenStore {
    async fn credentials(&self, of: &Principal) -> Result<Credentials, Box<dyn Error + Send + Sync>> {
        let delay = self.sim.world().env.dice.one_of([0, 0, 0, 30]);
        sleep(delay).await;
        let World { env, agents, .. } = &mut *self.sim.world();
        if env.has_faults() && env.dice.percent(env.network_fault_rate) {
            env.count("credentials: the users' tokens cannot be read");
            return Err("the vault is sealed".into());
        }
        Ok(Credentials::bearer(agents[self.agent].user_token(of.conversation(), env)))
    }
}
