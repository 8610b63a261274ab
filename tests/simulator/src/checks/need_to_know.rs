//! A fact's value leaves only for an agent that may then know it, and the log can say that it did.

use std::ops::RangeInclusive;

use a2a_ledger::{
    Ask,
    view::{Delivery, Told},
};
use projections::Lookup;

use super::{Checked, States, ensure};
use crate::{replicas::LEASE, users::FactValue, world::World};

pub fn check(world: &World, states: &States) -> Checked {
    for note in world.parties.iter().flat_map(|party| party.notes.keys()) {
        ensure!(!world.sent.iter().any(|sent| sent.message.content().contains(note)), "an agent was sent a note");
    }
    for sent in &world.sent {
        let agent = world.agents[sent.agent].name;
        let content = sent.message.content().to_lowercase();
        for party in &world.parties {
            for (name, versions) in
                party.facts.iter().filter(|(_, all)| all.iter().any(|it| content.contains(&it.value)))
            {
                let foreign = world.owner(&sent.message, states).is_some_and(|owner| owner.id != party.id);
                ensure!(
                    !foreign && was_released(versions, agent, sent.decided_at()..=sent.at),
                    "message {} gave {agent} the {name} of {}",
                    sent.message.id,
                    party.id
                );
            }
        }
    }
    all_told_is_on_record(world, states)
}

/// An answerer is offered only what the agent that asks may know.
pub fn check_offer(world: &World, ask: &Ask) -> Checked {
    let party = world.parties.iter().find(|party| party.id == ask.conversation());
    // A replica may hear late of another's command. Its commit is then refused, but its answerer has been asked.
    let delay = if world.database.is_some() { 3 * LEASE } else { 0 };
    let time = world.env.now.saturating_sub(delay)..=world.env.now;
    for (name, _) in ask.facts() {
        let released = party
            .and_then(|party| party.facts.get(name))
            .is_some_and(|versions| was_released(versions, ask.agent(), time.clone()));
        ensure!(released, "{}: an answerer was offered {name} for {}", ask.conversation(), ask.agent());
    }
    Ok(())
}

/// A release may stand from when it is asked for until the next is acknowledged.
fn was_released(versions: &[FactValue], agent: &str, time: RangeInclusive<u64>) -> bool {
    let versions: Vec<_> = versions.iter().filter(|version| !version.refused).collect();
    versions.iter().enumerate().any(|(index, version)| {
        let replaced = versions.get(index + 1).and_then(|next| next.answered_at);
        version.asked_at <= *time.end()
            && replaced.is_none_or(|replaced| *time.start() <= replaced)
            && (version.share.contains(&agent) || version.on_request.contains(&agent))
    })
}

fn all_told_is_on_record(world: &World, states: &States) -> Checked {
    for (party, state) in world.logged(states).filter(|(_, state)| !state.turns().is_empty()) {
        let told = Told::of(state);
        for agent in &world.agents {
            let told = told.agents.get(agent.name).cloned().unwrap_or_default();
            for turn in state.turns().iter().filter(|turn| agent.received.iter().any(|id| turn.message_id == &**id)) {
                let listed = told.turns.iter().any(|it| it.message_id == turn.message_id);
                ensure!(listed, "{}: turn {} reached {}, and is not listed", party.id, turn.number, agent.name);
            }
            for run in agent.runs.iter().filter(|run| !world.is_orphan(run)) {
                let content = run.message.content().to_lowercase();
                for value in party.facts.values().flatten().map(|it| &it.value).filter(|it| content.contains(*it)) {
                    let listed = told.facts.iter().any(|fact| fact.value == **value);
                    ensure!(listed, "{}: {} was told {value}, and that is not listed", party.id, agent.name);
                }
            }
            for turn in told.turns.iter().filter(|turn| turn.delivery == Delivery::Confirmed) {
                let ran = agent.runs_of(&turn.message_id).next().is_some();
                ensure!(ran, "{}: turn {} is listed as confirmed, and never ran", party.id, turn.turn);
            }
        }
    }
    Ok(())
}
