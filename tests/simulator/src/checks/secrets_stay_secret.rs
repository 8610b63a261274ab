//! No key, token or answer to an authorization request is in a record, a view or an error. Each goes only to its own
//! agent, and a user's token only with that user's messages.

use a2a_ledger::view::{ConversationView, Told};

use super::{Checked, States, ensure, text_of};
use crate::world::World;

pub fn check(world: &World, states: &States) -> Checked {
    if world.env.secrets.is_empty() {
        return Ok(());
    }
    let records = world.published.iter().map(|record| (format!("record {}", record.position), text_of(record)));
    let views =
        states.iter().map(|(id, it)| (format!("a view of {id}"), text_of(&(ConversationView::from(it), Told::of(it)))));
    let outcomes = world.parties.iter().flat_map(|party| &party.outcomes);
    let outcomes = outcomes.map(|(at, outcome)| (format!("the outcome shown at {at}"), text_of(outcome.turn())));
    for (place, content) in records.chain(views).chain(outcomes) {
        has_no_secret(world, &content).map_err(|what| format!("{place} {what}"))?;
    }
    for sent in &world.sent {
        let agent = &world.agents[sent.agent];
        let content = sent.message.content() + sent.credential.as_deref().unwrap_or_default();
        for (secret, _) in world.env.secrets.iter().filter(|(_, owner)| owner.is_some_and(|name| name != agent.name)) {
            ensure!(!content.contains(secret), "message {} gave {} another's secret", sent.message.id, agent.name);
        }
    }
    for (party, sent) in world.owned(states) {
        let token =
            world.agents[sent.agent].access.tokens.iter().find(|it| Some(&it.value) == sent.credential.as_ref());
        let holder = token.and_then(|token| token.holder.as_ref()).unwrap_or(&party.id);
        ensure!(*holder == party.id, "{}: message {} went with a token of {holder}", party.id, sent.message.id);
    }
    Ok(())
}

pub fn has_no_secret(world: &World, text: &str) -> Checked {
    let found = world.env.secrets.keys().find(|secret| text.contains(*secret));
    found.map_or(Ok(()), |secret| Err(format!("holds the secret {secret}")))
}
