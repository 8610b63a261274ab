//! Nothing that needed a verdict or an approval left without it, and what left is what they were given to.
//!
//! The log plays no part: the messages on the network are held against what the policy and the approvers were shown.

use std::collections::BTreeSet;

use a2a_ledger::{Part, Verdict, view::DraftView};
use serde_json::Value;

use super::{Checked, States, ensure};
use crate::{agent::AgentRun, network::Sent, users::UserMessage, world::World};

/// The actor of every command that names none, and so the sender of every turn but those of the gateway.
const SENDER: &str = "service";

pub fn check(world: &World, _: &States) -> Checked {
    let oversight = &world.oversight;
    for sent in &world.sent {
        let id = &sent.message.id;
        let said = world.author(&sent.message).map(|(_, said)| said);
        let asked = said.is_some_and(|said| oversight.is_asked_for(&said.word));
        let sender = said.or_else(|| answered_for(world, sent)).and_then(|said| said.caller).unwrap_or(SENDER);
        let mut approvers = oversight.approvers_of(world.agents[sent.agent].name).or(asked.then_some(0));
        if oversight.has_policy {
            let verdict = oversight.verdicts.iter().find(|(draft, _)| is_as_drafted(world, sent, draft));
            let (_, verdict) = verdict.ok_or(format!("message {id} left with no verdict on what it said"))?;
            if let Verdict::Hold(terms) = verdict {
                approvers = approvers.max(Some(terms.approvers));
            }
        }
        let Some(approvers) = approvers else { continue };
        let was_denied =
            |draft: &DraftView| oversight.denials.iter().any(|(it, at)| *it == draft.id && *at < sent.decided_at());
        let given = oversight.approvals.iter().filter(|given| given.message_id == *id && given.at <= sent.at);
        let standing = given.filter(|given| is_as_drafted(world, sent, &given.seen) && !was_denied(&given.seen));
        let mut people = BTreeSet::from_iter(standing.map(|given| given.by.to_lowercase()));
        people.retain(|person| approvers == 0 || person != sender);
        ensure!(people.len() >= approvers.max(1) as usize, "message {id} left as it was approved by only {people:?}");
    }
    Ok(())
}

/// An automatic answer counts as sent by whoever wrote last to its task.
fn answered_for<'a>(world: &'a World, sent: &Sent) -> Option<&'a UserMessage> {
    let agent = &world.agents[sent.agent];
    let had_left = |run: &&AgentRun| world.sent.iter().any(|it| it.message.id == run.message.id && it.at <= sent.at);
    let in_task = |run: &&AgentRun| run.task.is_some_and(|it| sent.message.task.as_ref() == Some(&agent.tasks[it].id));
    agent.runs.iter().rev().filter(in_task).filter(had_left).find_map(|run| Some(world.author(&run.message)?.1))
}

fn is_as_drafted(world: &World, sent: &Sent, draft: &DraftView) -> bool {
    let message = &sent.message;
    let is_same = |(shown, left): (&Part, &Value)| {
        shown.as_text() == Some("[secret]")
            || (shown.as_text() == left["text"].as_str() && shown.as_data() == left.get("data"))
    };
    draft.url == format!("http://{}/", world.agents[sent.agent].name)
        && draft.context_id.as_deref() == message.context.as_deref()
        && draft.task_id.as_deref() == message.task.as_deref()
        && draft.references.iter().map(|task| task.as_str()).eq(&message.references)
        && draft.parts.len() == message.parts.len()
        && draft.parts.iter().zip(&message.parts).all(is_same)
}
