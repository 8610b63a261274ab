//! When a caller's wait is over.

use projections::{AgentName, Conversation, Phase, Timestamp, Turn, TurnNumber};

use super::{
    destination::{Destination, destination},
    plan::Work,
};

/// The last of the turns that the engine took by itself to carry on from this one.
pub fn latest(state: &Conversation, number: TurnNumber) -> Option<&Turn> {
    std::iter::successors(state.turn(number), |turn| state.turn(turn.next?)).last()
}

/// The turn to report to a caller who waits on this one, once nothing more will happen without a person.
///
/// For a turn queued behind an escalated one, that is the escalated one, since it is what must be settled.
pub fn resting(state: &Conversation, number: TurnNumber) -> Option<&Turn> {
    let mut turn = latest(state, number)?;
    // A queue cannot be longer than the conversation, which bounds the walk.
    for _ in &state.turns {
        if state.task_of(turn).is_some_and(|task| task.is_canceling() && !state.is_open()) {
            return None;
        }
        match turn.phase {
            _ if turn.escalation.is_some() => return Some(turn),
            Phase::Settled(_) => return (!awaits_advice(state, turn)).then_some(turn),
            Phase::Queued(_) => match destination(state, turn, state.updated_at) {
                Destination::Wait(ahead) => turn = state.turn(ahead?)?,
                _ => return None,
            },
            _ => return None,
        }
    }
    None
}

/// Whether the agent has the turn's message, or will not get it without a person.
pub fn is_delivered(state: &Conversation, number: TurnNumber) -> bool {
    let Some(turn) = latest(state, number) else { return false };
    match turn.phase {
        Phase::Following | Phase::Settled(_) => true,
        _ if turn.number != number && state.turn(number).is_some_and(|first| first.confirmed) => true,
        Phase::Queued(_) if matches!(destination(state, turn, state.updated_at), Destination::Wait(_)) => true,
        _ => turn.escalation.is_some(),
    }
}

/// The agent of each turn that is not at rest, and of each cancel that has no result.
pub fn awaited(state: &Conversation) -> impl Iterator<Item = &AgentName> {
    let moving = state.turns.iter().filter(|turn| resting(state, turn.number).is_none()).map(|turn| &turn.agent);
    moving.chain(state.tasks().filter(|(_, task)| task.is_canceling()).map(|(agent, _)| agent))
}

/// Whether a hosted task has ended and its conversation has yet to.
pub fn is_closing(state: &Conversation) -> bool {
    super::hosted::left_open(state).next().is_some()
}

/// Whether a resting turn could be moved by this work, which then deserves one look before the turn is reported.
pub fn is_watched_by(turn: &Turn, work: &Work) -> bool {
    match work {
        Work::Search(number) | Work::Dispatch(number) => *number == turn.number,
        Work::Follow(agent, task) => turn.is_in_task(agent, task),
        _ => false,
    }
}

/// Whether this work will not even be tried for so long that nobody should wait for its first look.
pub fn is_far_off(state: &Conversation, work: &Work, now: Timestamp) -> bool {
    let is_escalated = work.turn(state).is_some_and(|turn| turn.escalation.is_some());
    is_escalated && work.pause(state, true, now) > super::PATIENCE
}

fn awaits_advice(state: &Conversation, turn: &Turn) -> bool {
    let open = state.task_of(turn).and_then(|task| state.open_question(task));
    state.is_open() && open.is_some_and(|question| question.turn == turn.number && !question.surfaced)
}
