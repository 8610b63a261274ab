//! An agent runs a message again only on a person's word or its own `on_doubt`, and then under the same id.

use a2a_ledger::OnDoubt;

use super::{States, Verdict, ensure};
use crate::{
    agent::{Agent, Run},
    world::World,
};

pub fn check(world: &World, _: &States) -> Verdict {
    for said in world.parties.iter().flat_map(|party| &party.messages).filter(|said| said.keyed) {
        ensure!(said.turns.windows(2).all(|pair| pair[0] == pair[1]), "one key made the turns {:?}", said.turns);
    }
    for agent in &world.agents {
        for (index, run) in agent.runs.iter().enumerate() {
            let same = |other: &&Run| {
                other.message.id == run.message.id
                    || (world.author(&run.message).is_some() && other.message.text() == run.message.text())
            };
            let earlier: Vec<_> = agent.runs[..index].iter().filter(same).collect();
            if let Some(first) = earlier.first() {
                let (id, first_id) = (&run.message.id, &first.message.id);
                ensure!(id == first_id, "{} ran one message as {first_id} and again as {id}", agent.name);
                ensure!(run.message.text() == first.message.text(), "{id} is the id of two messages");
                ensure!(is_permitted(world, agent, id, earlier.len()), "{} ran {id} again unbidden", agent.name);
            }
        }
    }
    Ok(())
}

fn is_permitted(world: &World, agent: &Agent, id: &str, repeats: usize) -> bool {
    let bidden = world.parties.iter().flat_map(|party| &party.resends).filter(|resent| *resent == id).count();
    let left: Vec<_> = world.sent.iter().filter(|sent| sent.message.id == id).map(|sent| sent.at).collect();
    // The settle period is measured in wall time, so setting the clock forward shortens it.
    let searched_long_enough = |pair: &&[u64]| {
        let settled = pair[0] + agent.policy.settle.as_millis() as u64;
        let jumped = world.env.jumps.iter().any(|at| (pair[0]..=pair[1]).contains(at));
        agent.queries.iter().any(|at| (if jumped { pair[0] } else { settled }..=pair[1]).contains(at))
    };
    match agent.policy.on_doubt {
        OnDoubt::Resend => true,
        OnDoubt::ResendIfAbsent => repeats <= bidden + left.windows(2).filter(searched_long_enough).count(),
        _ => repeats <= bidden,
    }
}
