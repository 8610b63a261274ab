//! Each message, as the agent gets it, is in the right context and task, and brings no transcript.

use a2a_ledger::{ContextScope, record::Ending};
use projections::{Lookup, Phase};

use super::{Checked, States, ensure};
use crate::{
    agent::{AgentRun, FakeAgent},
    network::Sent,
    users::{Addressee, Party},
    world::World,
};

pub fn check(world: &World, states: &States) -> Checked {
    for (party, sent) in world.owned(states) {
        let agent = &world.agents[sent.agent];
        ids_are_its_own(world, states, party, sent)
            .and_then(|()| goes_where_it_was_meant(world, states, party, agent, sent))
            .map_err(|what| format!("{}: message {} {what}", party.id, sent.message.id))?;
    }
    Ok(())
}

fn ids_are_its_own(world: &World, states: &States, party: &Party, sent: &Sent) -> Checked {
    let agent = &world.agents[sent.agent];
    let message = &sent.message;
    let is_foreign = |run: &AgentRun| world.owner(&run.message, states).is_some_and(|owner| owner.id != party.id);
    for id in message.task.iter().chain(&message.references) {
        let task = agent.task(id).ok_or(format!("names {id}, which is not this agent's"))?;
        let within = message.context.as_ref() == Some(&task.context);
        let excused = || message.task.is_none() && may_have_forked(world, states, party, sent);
        ensure!(within || excused(), "names {id} outside its context");
    }
    for (other, run) in world.agents.iter().flat_map(|agent| agent.runs.iter().map(move |run| (agent, run))) {
        let shared = message.context.as_ref() == Some(&run.context) && (other.name != agent.name || is_foreign(run));
        ensure!(!shared, "is in {}, which belongs to another thread", run.context);
    }
    Ok(())
}

/// A sending that a restore has forgotten may have opened a context, and its task turn up once the thread has another.
fn may_have_forked(world: &World, states: &States, party: &Party, sent: &Sent) -> bool {
    let mut forgotten = world.sent.iter().filter(|it| it.forgotten && !it.orphaned && it.agent == sent.agent);
    forgotten
        .any(|it| it.message.task.is_none() && world.owner(&it.message, states).is_some_and(|it| it.id == party.id))
}

fn goes_where_it_was_meant(world: &World, states: &States, party: &Party, agent: &FakeAgent, sent: &Sent) -> Checked {
    let message = &sent.message;
    let forgot = agent.forgot_at.is_some_and(|at| at <= sent.at);
    let may_restart = forgot || agent.policy.context_ttl.is_some();
    let content = message.content();
    let repeated =
        party.messages.iter().filter(|said| content.contains(&said.word) && !message.text().starts_with(&said.word));
    ensure!(forgot || (repeated.count() == 0 && !message.retells()), "repeats earlier messages");

    let Some((_, said)) = world.author(message) else {
        ensure!(message.task.is_some() || !message.references.is_empty() || may_restart, "answers no task");
        return Ok(());
    };
    ensure!(said.agent == agent.name, "went to {}", agent.name);
    let follows = |id: &str| {
        let ended = agent.task(id).is_some_and(|task| task.status.state.is_ended());
        // A person who drops a turn gives up on its task, whatever state that is in.
        let mut turns = states.get(&party.id).into_iter().flat_map(|state| state.turns());
        let given_up =
            turns.any(|turn| turn.task.as_deref() == Some(id) && turn.phase == Phase::Settled(Ending::Dropped));
        message.task.is_none() && (may_restart || ((ended || given_up) && message.references == [id]))
    };
    match &said.to {
        Addressee::Thread => {}
        Addressee::NewTask => ensure!(message.task.is_none(), "was to start a task"),
        Addressee::Task { id, ended: true } => ensure!(follows(id), "does not follow from {id}"),
        Addressee::Task { id, .. } | Addressee::Question { task: id, .. } => {
            ensure!(message.task.as_deref() == Some(id) || follows(id), "neither names nor follows {id}");
        }
    }
    // A caller of the gateway chooses its contexts, and the thread goes on in the latest.
    let is_chosen =
        party.messages.iter().any(|it| it.caller.is_some() && it.agent == agent.name && it.asked_at <= sent.at);
    if may_restart
        || is_chosen
        || agent.policy.context_scope == ContextScope::Goal
        || matches!(said.to, Addressee::Task { .. } | Addressee::Question { .. })
        || may_have_forked(world, states, party, sent)
    {
        return Ok(());
    }
    let earlier = party.outcomes.iter().filter(|(at, _)| *at < said.asked_at).map(|(_, outcome)| outcome.turn());
    for context in earlier.filter(|turn| turn.agent == agent.name).filter_map(|turn| turn.context_id.as_deref()) {
        ensure!(
            message.task.is_some() || message.context.as_deref() == Some(context),
            "has left the context {context}"
        );
    }
    Ok(())
}
