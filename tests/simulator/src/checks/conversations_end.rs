//! Every conversation ends, sends nothing after that, and leaves no task open without a cancel.

use std::time::Duration;

use a2a_ledger::{CancelResult, ConversationState, Status, TaskState};
use projections::{Lookup, Phase};

use super::{Checked, States, ensure};
use crate::world::World;

/// What is left to do for a conversation whose deadline has passed.
pub fn unended(world: &World, state: &ConversationState) -> Option<String> {
    if state.is_open() {
        return Some("it is open past its deadline".to_owned());
    }
    if state.hosted().into_iter().flat_map(|context| &context.tasks).any(|task| !task.state.is_ended()) {
        return Some("it has expired, and a hosted task is still open".to_owned());
    }
    let mut open = state.tasks().map(|(_, task)| task).filter(|task| !task.state.is_ended());
    let uncanceled = open.find(|task| task.cancel.as_ref().is_none_or(|cancel| cancel.result.is_none()));
    let moving = state.turns().iter().find(|turn| matches!(turn.phase, Phase::Queued { .. } | Phase::Sending));
    (uncanceled.map(|task| format!("{} has no result of a cancel", task.id)))
        .or_else(|| moving.map(|turn| format!("turn {} may still be sent", turn.number)))
        .or_else(|| super::unfinished(world, state))
}

pub fn check(world: &World, states: &States) -> Checked {
    for (party, sent) in world.owned(states) {
        let overdue = |state: &ConversationState| sent.wall >= state.deadline + Duration::from_millis(sent.wait);
        let late = states.get(&party.id).is_some_and(overdue) && !world.env.has_jumped(sent.decided_at()..=sent.at);
        let ended = party.ended.is_some_and(|(at, _)| sent.decided_at() > at);
        ensure!(!late && !ended, "{}: message {} left after the end", party.id, sent.message.id);
    }
    for (party, state) in world.logged(states) {
        let expired = state.ended_at.is_some_and(|at| at >= state.deadline);
        ensure!(
            expired == (state.status == Status::Expired),
            "{} is {} at {:?}",
            party.id,
            state.status,
            state.ended_at
        );
        let stored =
            state.tasks().filter_map(|(agent, task)| Some((&**agent, &task.id, task.cancel.as_ref()?.result?)));
        let shown = party.cancels.iter().map(|(agent, task, result)| (&**agent, task, *result));
        for (agent, id, result) in stored.chain(shown) {
            let task = world.agent_named(agent).task(id).ok_or(format!("{id} is not a task of {agent}"))?;
            let truthful = result != CancelResult::Confirmed || task.status.state == TaskState::Canceled;
            ensure!(truthful, "{}: the cancel of {id} is confirmed, and the task is {}", party.id, task.status.state);
        }
        // With faults about, a cancel can be lost on its way. One that was due in the calm must have arrived.
        if party.ended.is_none() && state.status == Status::Expired && party.lifetime.as_secs() >= 24 * 3600 {
            for (agent, task) in
                state.tasks().filter_map(|(name, task)| Some((name, world.agent_named(name).task(&task.id)?)))
            {
                let open = !task.status.state.is_ended() && !task.forgotten;
                ensure!(!open || task.cancels > 0, "{}: {agent} was never asked to cancel {}", party.id, task.id);
            }
        }
    }
    Ok(())
}
