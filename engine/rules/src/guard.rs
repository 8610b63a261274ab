//! Need to know: what may not go to an agent.

use std::collections::BTreeSet;

use projections::{ConversationState, Disclosure, FactName, Lookup, Origin, Part, Turn, finder::Finder};

/// Whether any sensitive fact is withheld from `agent`. If none is, there is nothing to search a message for.
pub(super) fn has_secrets_from(state: &ConversationState, agent: &str) -> bool {
    state.sensitive_facts().any(|(_, fact)| !fact.release.allows(agent))
}

/// The sensitive facts that `agent` may not know, and that `parts` spell out or `disclosures` name.
pub(super) fn spelled_out<'a>(
    state: &ConversationState,
    agent: &str,
    parts: impl IntoIterator<Item = &'a Part>,
    disclosures: &[Disclosure],
) -> Vec<FactName> {
    if !has_secrets_from(state, agent) {
        return Vec::new();
    }
    let found = Finder::sensitive(state).found_in(parts).into_iter().map(|(name, _version)| name);
    let names: BTreeSet<_> = found.chain(disclosures.iter().filter_map(fact_name).cloned()).collect();
    let withheld =
        |name: &FactName| state.recorded_facts().get(name).is_some_and(|it| it.sensitive && !it.release.allows(agent));
    names.into_iter().filter(withheld).collect()
}

/// The facts among `disclosures` that are no longer released to `agent`.
pub(super) fn revoked(state: &ConversationState, agent: &str, disclosures: &[Disclosure]) -> Vec<FactName> {
    let released = |name: &FactName| state.recorded_facts().get(name).is_some_and(|fact| fact.release.allows(agent));
    disclosures.iter().filter_map(fact_name).filter(|name| !released(name)).cloned().collect()
}

/// What a turn would give away if it left now. Releases can change while a turn waits, so each attempt asks again.
pub(super) fn forbidden_facts(state: &ConversationState, turn: &Turn) -> Vec<FactName> {
    let beside = state.sent_beside(turn);
    let sent = turn.sent_parts().chain(&beside);
    let mut facts = BTreeSet::from_iter(spelled_out(state, &turn.agent, sent, &turn.submission.disclosures));
    // The engine gives only what is released. A caller may write any value that is not sensitive.
    if turn.submission.origin != Origin::Caller {
        facts.extend(revoked(state, &turn.agent, &turn.submission.disclosures));
    }
    if let Some(envelope) = turn.envelope() {
        facts.extend(revoked(state, &turn.agent, &envelope.disclosures));
    }
    facts.into_iter().collect()
}

fn fact_name(disclosure: &Disclosure) -> Option<&FactName> {
    if let Disclosure::Fact { name, .. } = disclosure { Some(name) } else { None }
}
