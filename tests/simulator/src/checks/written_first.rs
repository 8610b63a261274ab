//! Whatever an agent, a caller or a subscriber has seen is in the log, however the process died.

use a2a_ledger::record::Record;
use projections::Lookup;

use super::{Checked, Reading, States, ensure, gateway};
use crate::world::{Sim, World};

pub fn check(sim: &Sim, Reading { records, states, .. }: &Reading) -> Checked {
    let world = sim.world();
    let any_erased = world.parties.iter().any(|party| party.erasing && !states.contains_key(&party.id));
    for seen in &world.published {
        let stored = records.binary_search_by_key(&seen.position, |record| record.position).map(|at| &records[at]);
        let erased = || any_erased && !records.iter().any(|record: &Record| record.stream == seen.stream);
        ensure!(stored == Ok(seen) || erased(), "a subscriber saw record {}, which the log has lost", seen.position);
    }
    agents_side(&world, states, any_erased)?;
    callers_side(&world, states)?;
    gateway::shown_is_durable(&world, states)
}

fn agents_side(world: &World, states: &States, any_erased: bool) -> Checked {
    let remembered = || world.sent.iter().filter(|sent| !sent.forgotten);
    for sent in remembered() {
        let id = sent.message.id.as_str();
        let turns = states.values().flat_map(|state| state.turns()).filter(|turn| turn.message_id == id);
        let on_record: usize = turns.map(|turn| turn.attempts.len()).sum();
        let left = remembered().filter(|other| other.message.id == id).count();
        ensure!(
            left <= on_record || (on_record == 0 && any_erased),
            "message {id} left {left} times, and the log has {on_record} attempts"
        );
    }
    Ok(())
}

fn callers_side(world: &World, states: &States) -> Checked {
    for party in &world.parties {
        let id = &party.id;
        let Some(state) = states.get(id) else {
            ensure!(!party.opened || party.erasing, "{id} was opened, and is gone");
            continue;
        };
        for said in &party.messages {
            for number in &said.turns {
                let kept = state.turn(*number).is_some_and(|turn| {
                    turn.submission.secret || turn.submission.parts[0].as_text() == Some(&said.text)
                });
                ensure!(kept, "{id}: turn {number} was accepted, and is gone");
            }
        }
        for (_, outcome) in &party.outcomes {
            let seen = outcome.turn();
            let kept = state.turn(seen.turn).is_some_and(|turn| {
                turn.message_id == seen.message_id && (seen.task_id.is_none() || seen.task_id == turn.task)
            });
            let asked = seen.question_id.is_none_or(|question| state.question(question).is_some());
            ensure!(kept && asked, "{id}: the outcome of turn {} was shown, and is gone", seen.turn);
        }
        for (name, versions) in &party.facts {
            for version in versions.iter().filter(|version| version.answered_at.is_some() && !version.refused) {
                let mut stored = state.recorded_facts().get(*name).into_iter().flat_map(|fact| &fact.versions);
                ensure!(stored.any(|it| it.value == *version.value), "{id}: fact {name} was recorded, and is gone");
            }
        }
        ensure!(party.ended.is_none_or(|(_, status)| status == state.status), "{id}: its end was shown, and is gone");
        ensure!(party.held.is_none_or(|held| held == state.held), "{id}: a hold was placed or lifted in vain");
    }
    Ok(())
}
