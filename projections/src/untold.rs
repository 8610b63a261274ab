//! The shared facts that one of an agent's contexts has yet to be told, at the cost of those that have changed.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

use crate::{ContextId, ConversationState, FactName, Lookup, StoredFact, Turn, TurnGroup};

/// The last answer for one agent. A copy starts empty.
#[derive(Default)]
pub(crate) struct UntoldFacts(Mutex<Option<LastAnswer>>);

struct LastAnswer {
    context: ContextId,
    /// How long the list of changes to the facts was.
    changes: usize,
    /// How often something had happened that can make a told fact untold, other than a change to it.
    setbacks: usize,
    untold: BTreeSet<FactName>,
}

impl Clone for UntoldFacts {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// By name. An agent remembers nothing outside a context, so with none it is every fact that is shared with it.
pub(crate) fn facts<'a>(
    state: &'a ConversationState,
    agent: &str,
    context: Option<&ContextId>,
) -> Vec<(&'a FactName, &'a StoredFact)> {
    let is_shared = |(_, fact): &(&FactName, &StoredFact)| fact.release.share.contains(agent);
    let Some((context, thread)) = context.zip(state.threads().get(agent)).filter(|_| !state.facts.is_empty()) else {
        return state.facts.iter().filter(is_shared).collect();
    };
    let has_reached =
        |turn: &Turn| turn.is_remembered() && turn.agent == agent && state.context_of(turn) == Some(context);
    let is_untold = |(name, fact): &(&FactName, &StoredFact)| {
        !state.turns_in(TurnGroup::Carrying(FactName::clone(name), fact.version())).rev().any(has_reached)
    };

    let changes = state.fact_changes.len();
    let setbacks = state.body.dialogue().turns.setbacks + thread.setbacks;
    let mut last = thread.untold.0.0.lock().unwrap_or_else(PoisonError::into_inner);
    let candidates = match last.take().filter(|last| last.context == *context && last.setbacks == setbacks) {
        Some(LastAnswer { mut untold, changes, .. }) => {
            untold.extend(state.fact_changes.iter().skip(changes).cloned());
            untold
        }
        None => state.facts.keys().cloned().collect(),
    };
    let candidates = candidates.iter().filter_map(|name| state.facts.get_key_value(name));
    let facts: Vec<_> = candidates.filter(is_shared).filter(is_untold).collect();
    let untold = facts.iter().map(|(name, _)| FactName::clone(name)).collect();
    *last = Some(LastAnswer { context: context.clone(), changes, setbacks, untold });
    facts
}
