//! An agent runs a message again only on a person's word or its own `on_doubt`, and then under the same id.

use a2a_ledger::OnDoubt;

use super::{Checked, States, ensure};
use crate::{
    agent::{AgentRun, FakeAgent},
    network::Sent,
    world::World,
};

pub fn check(world: &World, _: &States) -> Checked {
    for said in world.parties.iter().flat_map(|party| &party.messages).filter(|said| said.keyed) {
        ensure!(said.turns.windows(2).all(|pair| pair[0] == pair[1]), "one key made the turns {:?}", said.turns);
    }
    for sent in &world.sent {
        ensure!(!sent.unleased, "message {} left a replica whose lease had lapsed", sent.message.id);
    }
    for agent in &world.agents {
        for (index, run) in agent.runs.iter().enumerate() {
            let same = |other: &&AgentRun| {
                let known = || world.author(&run.message).is_some() && !world.is_orphan(run) && !world.is_orphan(other);
                other.message.id == run.message.id || (other.message.text() == run.message.text() && known())
            };
            let earlier: Vec<_> = agent.runs[..index].iter().filter(same).collect();
            if let Some(first) = earlier.first() {
                let id = &run.message.id;
                let first_id = &first.message.id;
                // The guarantees assume that no agent runs an answer, says that its task does not exist, and forgets it.
                let is_gone = first.task.is_some_and(|task| agent.tasks[task].forgotten);
                if id != first_id && is_gone && agent.denied_task_of.contains(first_id) {
                    continue;
                }
                ensure!(id == first_id, "{} ran one message as {first_id} and again as {id}", agent.name);
                ensure!(
                    is_permitted(world, agent, id, earlier.len()),
                    "{} ran {id} again with no permission",
                    agent.name
                );
            }
        }
    }
    ids_are_not_reused(world)
}

/// A restore takes the log back to where ids that have since been used were still to come.
fn ids_are_not_reused(world: &World) -> Checked {
    for (index, sent) in world.sent.iter().enumerate() {
        let first = world.sent[..index].iter().find(|other| other.message.id == sent.message.id);
        let same = first.is_none_or(|it| (it.agent, it.message.text()) == (sent.agent, sent.message.text()));
        ensure!(same, "{} is the id of two messages", sent.message.id);
    }
    Ok(())
}

fn is_permitted(world: &World, agent: &FakeAgent, id: &str, repeats: usize) -> bool {
    let ordered = world.parties.iter().flat_map(|party| &party.resends).filter(|resent| *resent == id).count();
    let left: Vec<_> = world.sent.iter().filter(|sent| sent.message.id == id).collect();
    let by_policy = |pair: &&[&Sent]| {
        let allowed = |task| policy_allows(world, agent, task, pair[0].decided_at(), pair[1].at);
        // A restored log may not know which task the message went to.
        allowed(pair[1].message.task.as_deref()) || (pair[0].forgotten && allowed(None))
    };
    repeats <= ordered + left.windows(2).filter(by_policy).count()
}

/// Whether the agent was asked as its `on_doubt` demands, between two sendings of a message to `task` or to a new one.
fn policy_allows(world: &World, agent: &FakeAgent, task: Option<&str>, earlier: u64, later: u64) -> bool {
    let asked_since =
        |since| agent.queries.iter().any(|(at, about)| (since..=later).contains(at) && about.as_deref() == task);
    // The settle period is measured in wall time, so setting the clock forward shortens it.
    let jumped = world.env.has_jumped(earlier..=later);
    let settled = if jumped { earlier } else { earlier + agent.policy.settle.as_millis() as u64 };
    match agent.policy.on_doubt {
        OnDoubt::ResendIfAbsent => asked_since(settled),
        // An agent that no query reaches through the whole settle period cannot be queried either.
        OnDoubt::Resend => asked_since(earlier) || (task.is_none() && !agent.lists()) || settled <= later,
        _ => false,
    }
}
