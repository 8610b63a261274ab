//! Tasks as their agents see them now.

use std::collections::BTreeMap;

use a2a_ledger::{
    AgentName,
    audit::story::Quote,
    request::RemoteThread,
    view::{ConversationView, Mask},
};

use super::{quote, task_state};
use crate::output::{Line, Text, bad, bold, dim, warn, words};

pub fn text(conversation: &ConversationView, remote: &BTreeMap<AgentName, RemoteThread>, mask: &Mask) -> Text {
    let mut text = Text::new();
    for (agent, thread) in remote {
        text.blank().line(bold(format!("As {agent} sees it now")));
        if let Some(detail) = &thread.error {
            text.hanging(bad("  It could not be read: "), detail);
        }
        for task in thread.tasks.iter().flatten() {
            let ours = conversation.tasks().find(|(owner, ours)| *owner == agent && ours.id == task.id);
            let ours = ours.map(|(_, ours)| ours.state).filter(|ours| *ours != task.state);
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
