//! When a caller's wait is over.

use projections::{AgentName, ConversationState, Lookup, Phase, Timestamp, Turn, TurnNumber};

use super::{
    destination::{Destination, destination},
    plan::Work,
};

/// The last of the turns that the engine took by itself to carry on from this one.
pub fn latest(state: &ConversationState, number: TurnNumber) -> Option<&Turn> {
    std::iter::successors(state.turn(number), |turn| state.turn(turn.next?)).last()
}

/// The turn to report to a caller who waits on this one, once nothing more will happen without a person.
///
/// For a turn queued behind an escalated one, that is the escalated one, since it is what must be settled.
pub fn turn_to_report(state: &ConversationState, number: TurnNumber) -> Option<&Turn> {
    let mut turn = latest(state, number)?;
    // A queue cannot be longer than the conversation, which bounds the walk.
    for _ in state.turns() {
        if state.task_of(turn).is_some_and(|task| task.is_canceling() && !state.is_open()) {
            return None;
        }
        match turn.phase {
            _ if turn.escalation.is_some() => return Some(turn),
            Phase::Settled(_) => return (!awaits_advice(state, turn)).then_some(turn),
            Phase::Queued { .. } => match destination(state, turn, state.last_event_at()) {
                Destination::Wait(ahead) => turn = state.turn(ahead?)?,
                _ => return None,
            },
            _ => return None,
        }
    }
    None
}

/// Whether the agent has the turn's message, or will not get it without a person.
pub fn is_delivered(state: &ConversationState, number: TurnNumber) -> bool {
    let Some(turn) = latest(state, number) else { return false };
    match turn.phase {
        Phase::Following | Phase::Settled(_) => true,
        _ if turn.number != number && state.turn(number).is_some_and(|first| first.confirmed) => true,
        Phase::Queued { .. } if matches!(destination(state, turn, state.last_event_at()), Destination::Wait(_)) => true,
        _ => turn.escalation.is_some(),
    }
}

/// The agent of each turn that a caller would still wait for, and of each cancel that has no result.
pub fn awaited_agents(state: &ConversationState) -> impl Iterator<Item = &AgentName> {
    // A settled turn is still awaited while an answerer has its question.
    let asked = state.open_tasks().filter_map(|(_, task)| state.turn(state.open_question(task)?.turn));
    let moving = state.open_turns().chain(asked).filter(|turn| turn_to_report(state, turn.number).is_none());
    moving
        .map(|turn| &turn.agent)
        .chain(state.open_tasks().filter(|(_, task)| task.is_canceling()).map(|(agent, _)| agent))
}

/// Whether a hosted task has ended and its conversation has yet to.
pub fn is_closing(state: &ConversationState) -> bool {
    state.hosted().is_some_and(|context| context.tasks.iter().any(|task| task.left_open().is_some()))
}

/// Whether this work could change a turn that is ready to report. If so, the work gets one round before the report.
pub fn may_be_changed_by(turn: &Turn, work: &Work) -> bool {
    match work {
        Work::Search(number) | Work::Judge(number, _) | Work::Dispatch(number) => *number == turn.number,
        Work::Follow(agent, task) => turn.is_in_task(agent, task),
        _ => false,
    }
}

/// Whether the first round of this work is so far off that no caller should wait for it.
pub fn is_long_delayed(state: &ConversationState, work: &Work, now: Timestamp) -> bool {
    let is_escalated = work.turn(state).is_some_and(|turn| turn.escalation.is_some());
    is_escalated && work.pause(state, true, now) > super::RESTART_GRACE
}

fn awaits_advice(state: &ConversationState, turn: &Turn) -> bool {
    let open = state.task_of(turn).and_then(|task| state.open_question(task));
    state.is_open() && open.is_some_and(|question| question.turn == turn.number && !question.surfaced)
}
