//! Tasks as their agents see them now.

use std::collections::BTreeMap;

use a2a_ledger::{
    RemoteTask,
    projections::{
        AgentName, Conversation,
        spelling::Finder,
        story::{Quote, words},
    },
};
use serde_json::{Value, json};

use super::{quote, task_state};
use crate::output::{Line, Text, bad, bold, dim, warn};

/// Each agent's tasks, or why they could not be read.
pub type Remote = BTreeMap<AgentName, Result<Vec<RemoteTask>, String>>;

pub fn json(remote: &Remote) -> Value {
    let each = |seen: &Result<_, _>| json!({"tasks": seen.as_ref().ok(), "error": seen.as_ref().err()});
    remote.iter().map(|(agent, seen)| (agent.to_string(), each(seen))).collect()
}

pub fn text(conversation: &Conversation, remote: &Remote, mask: &Finder) -> Text {
    let mut text = Text::new();
    for (agent, seen) in remote {
        text.blank().line(bold(format!("As {agent} sees it now")));
        if let Err(detail) = seen {
            text.hanging(bad("  It could not be read: "), detail);
        }
        for task in seen.iter().flatten() {
            let ours = conversation.task(agent, &task.id).map(|ours| ours.state).filter(|ours| *ours != task.state);
            let differs =
                ours.map_or_else(Line::default, |ours| warn(format!(", but {} in our log", words::state(ours))));
            text.line(Line::from(format!("  Task {}: ", task.id)) + task_state(task.state) + differs);
            let history = task.history.iter().map(|said| (if said.from_agent { agent } else { "us" }, &said.message));
            let latest =
                task.message.iter().filter(|message| task.history.iter().all(|said| said.message != **message));
            for (speaker, message) in history.chain(latest.map(|message| (agent.as_str(), message))) {
                text.line(dim(format!("    {speaker}")));
                quote(&mut text, 4, &Quote::message(&message.parts, mask));
            }
            task.artifacts.iter().for_each(|artifact| quote(&mut text, 4, &Quote::artifact(artifact, mask)));
        }
    }
    text
}
