//! The headers and extensions that an agent's settings add to a turn.

use projections::{ConversationState, Extras, Headers, Lookup, Timestamp, Turn, TurnGroup};

use super::{
    destination::{ContextChoice, Destination, destination},
    ids,
};

/// The headers and extensions that are the same for every turn.
pub(super) fn configured(state: &ConversationState, agent: &str) -> Extras {
    let policy = state.policy(agent);
    let mut extras = Extras::default();
    extras.headers.clone_from(&policy.headers);
    extras.extensions.clone_from(&policy.extensions);
    extras
}

/// The headers and extensions of a turn in the context with this index.
pub(super) fn in_context(state: &ConversationState, agent: &str, context: usize) -> Extras {
    let mut extras = configured(state, agent);
    if let Some(name) = &state.policy(agent).context_header {
        // A restore changes the seed, so a value that is in use is taken from the record.
        let envelopes = state.turns_in(TurnGroup::InContext(agent.into(), context)).filter_map(Turn::envelope);
        let in_use = envelopes.rev().find_map(|it| it.extras.headers.get(name).cloned());
        extras.headers.insert(name.clone(), in_use.unwrap_or_else(|| ids::session(state.seed(), agent, context)));
    }
    extras
}

/// The headers for a call about this turn. The caller's own are left out until the turn is addressed, since the guard
/// checks them then.
pub fn headers(state: &ConversationState, turn: &Turn, now: Timestamp) -> Headers {
    if turn.envelope().is_some() {
        return turn.sent_extras().headers;
    }
    let context = match destination(state, turn, now) {
        Destination::Answer(task, _) => task.context,
        Destination::NewTask(ContextChoice::Existing(index), _) => index,
        _ => state.threads().get(&turn.agent).map_or(0, |thread| thread.contexts.len()),
    };
    in_context(state, &turn.agent, context).headers
}
