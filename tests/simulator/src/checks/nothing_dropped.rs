//! Every turn comes to an outcome or an escalation, and what the outcome says is what happened at the agent.

use std::collections::BTreeSet;

use a2a_ledger::{
    ConversationState, Reason, TurnState,
    view::{Delivery, TurnView},
};
use projections::{Lookup, Phase, Turn};

use super::{Checked, States, ensure};
use crate::{agent::FakeTask, world::World};

/// What the engine has yet to do for a conversation, with no fault in its way and no help from a person.
pub fn unfinished(world: &World, state: &ConversationState) -> Option<String> {
    if state.hosted().is_some_and(|context| context.is_busy()) {
        return Some("a hosted task is still at work".to_owned());
    }
    state.unsettled().find_map(|turn| {
        let agent = world.agent_of(turn);
        // The last, since a lost turn that is sent again as a new task keeps its message's id.
        let sent = world.sent.iter().rfind(|sent| turn.message_id == &*sent.message.id);
        // A restored log may not know which task the message went to, and then only a listing shows it.
        let sent = sent.filter(|sent| !sent.forgotten || turn.task.is_some() || agent.lists());
        let waits_behind =
            |other: &Turn| other.agent == turn.agent && other.escalation.is_some() && !other.is_settled();
        let what = match (turn.phase, turn.escalation.map(|it| it.reason)) {
            (Phase::Doubt { .. }, _) if sent.is_some_and(|sent| agent.shows(&sent.message)) => "is there to be found",
            (_, Some(Reason::Unreachable)) => "is said to be unreachable",
            (_, Some(Reason::Policy)) => "is said to lack a verdict",
            (Phase::Following, Some(Reason::Stalled))
                if agent.replied_directly_to.iter().any(|id| turn.message_id == &**id) =>
            {
                return None;
            }
            (Phase::Following, _) if state.is_open() => "is still followed",
            (Phase::Queued { .. }, None) if state.turns().iter().any(waits_behind) => return None,
            (_, None) => "has no outcome and no escalation",
            (_, Some(_)) => return None,
        };
        Some(format!("turn {} {what} ({:?})", turn.number, turn.phase))
    })
}

pub fn check(world: &World, states: &States) -> Checked {
    for party in &world.parties {
        for (text, is_confirmed) in &party.notes {
            let Some(state) = states.get(&party.id) else { continue };
            let kept = state.notes().iter().filter(|note| note.text == *text).count();
            let least = usize::from(*is_confirmed && !world.env.may_be_copy);
            ensure!((least..=1).contains(&kept), "{}: a note is on record {kept} times", party.id);
        }
        let shown = party.outcomes.iter().map(|(_, outcome)| outcome.turn().clone());
        let stored = states.get(&party.id).into_iter().flat_map(|it| it.turns().iter().map(|turn| turn.view(it)));
        for view in shown.chain(stored) {
            is_true(world, states.get(&party.id), &view)
                .map_err(|what| format!("{}: turn {} is {}, but {what}", party.id, view.turn, view.state))?;
        }
    }
    states.values().try_for_each(|state| questions_are_true(world, state))
}

fn is_true(world: &World, state: Option<&ConversationState>, view: &TurnView) -> Checked {
    let agent = world.agent_named(&view.agent);
    let ran = agent.runs_of(&view.message_id).count();
    let confirmed = view.delivery == Some(Delivery::Confirmed);
    ensure!(ran > 0 || !confirmed, "the agent never ran it");
    let task = view.task_id.as_ref().and_then(|id| agent.task(id));
    match view.state {
        TurnState::NotSent => {
            // A person may have it sent after all, once this outcome has been shown.
            let is_resent = world.parties.iter().flat_map(|party| &party.resends).any(|id| view.message_id == &**id);
            let stored = state.and_then(|state| state.turn(view.turn));
            let was_tried_since = stored.is_none_or(|turn| turn.attempts.len() > view.attempts);
            ensure!(ran == 0 || (is_resent && was_tried_since), "the agent ran it");
        }
        TurnState::Rejected if view.error.is_some() && !confirmed && view.attempts > 0 && view.artifacts.is_empty() => {
            ensure!(
                // No query can show a message that ran and left no trace.
                ran == 0
                    || agent.raised_on.iter().any(|id| view.message_id == &**id)
                    || task.is_some_and(|task| task.status.state.to_string() == "rejected"),
                "the agent ran it"
            );
        }
        TurnState::Completed | TurnState::Failed | TurnState::Canceled => {
            let task = task.ok_or("the agent has no such task")?;
            ensure!(task.status.state.to_string() == view.state.to_string(), "its task is {}", task.status.state);
            if world.may_have_unheard_part(agent, task) {
                return Ok(());
            }
            let shown = view.artifacts.iter().map(|artifact| (&artifact.id, artifact.text()));
            let mut shown = Vec::from_iter(shown);
            let made = task.artifacts.iter().map(|(id, chunks)| (id, world.env.conceal(chunks.concat())));
            shown.sort();
            ensure!(shown == Vec::from_iter(made), "it has {shown:?}, and the agent made {:?}", task.artifacts);
            let runs = agent.runs.iter().filter(|run| run.task.is_some_and(|it| agent.tasks[it].id == task.id));
            // Once a person has dropped the escalation, only the log shows the gap, and an erasure takes that too.
            let may_have_gap = view.escalation.is_some_and(|it| it.reason == Reason::Incomplete)
                || state.and_then(|it| it.turn(view.turn)).is_none_or(|turn| turn.received.gap.is_some());
            if ran == 1 && runs.count() == 1 && !(task.forgotten && may_have_gap) {
                text_is_whole(world, state, view, task)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// The text of a task's only turn is all that the agent made and said.
fn text_is_whole(world: &World, state: Option<&ConversationState>, view: &TurnView, task: &FakeTask) -> Checked {
    // A task can move on before its question is seen. Its history then shows that like anything else it said.
    let was_seen =
        |id: &str| state.is_some_and(|it| it.questions().iter().any(|it| it.message.id.as_deref() == Some(id)));
    let unseen = Vec::from_iter(task.questions.iter().filter(|(id, _)| !was_seen(id)).map(|(_, question)| question));
    let without = |text: String, question: &&String| match text.split_once(*question) {
        Some((before, after)) => [before.trim_end_matches('\n'), after.trim_start_matches('\n')].concat(),
        None => text,
    };
    let text = unseen.iter().fold(view.text.clone().unwrap_or_default(), without);
    // A status that repeats the one before it is read as a copy, unless such a question came between them.
    let answer = |question_at: usize| {
        let is_new = |index: &usize| *index == 0 || *index == question_at || task.said[*index] != task.said[index - 1];
        let said = (0..task.said.len()).filter(is_new).map(|index| &task.said[index]);
        world.env.conceal(task.artifacts.values().flatten().chain(said).map(String::as_str).collect())
    };
    let last_place = if unseen.is_empty() { 0 } else { task.said.len() };
    let is_whole = (0..=last_place).any(|place| text.trim_end() == answer(place).trim_end());
    ensure!(is_whole, "its text is {text:?}, and the agent said {:?}", answer(0));
    Ok(())
}

/// Each question on record was asked, and is on record once.
fn questions_are_true(world: &World, state: &ConversationState) -> Checked {
    let mut known = BTreeSet::new();
    for question in state.questions() {
        let agent = world.agent_named(&question.agent);
        let id = question.message.id.as_deref().unwrap_or_default();
        let asked = agent.task(&question.task).and_then(|task| task.questions.get(id));
        ensure!(asked.is_some(), "{}: question {} was never asked", state.id, question.id);
        // If a restore forgot an answer, the turn before it takes the task's latest question for its own.
        let turn = state.turn(question.turn);
        let was_forgotten =
            world.sent.iter().any(|it| it.forgotten && turn.is_some_and(|turn| turn.message_id == &*it.message.id));
        ensure!(known.insert(id) || was_forgotten, "{}: question {} is {id} once more", state.id, question.id);
    }
    Ok(())
}
