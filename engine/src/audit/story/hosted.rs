//! The entries for what happened in a hosted context.

use projections::{
    Lookup, TaskId, TaskState,
    hosted::{Conclusion, HostEvent},
};

use super::{
    Elapsed, Entry, EntryKind, Flow, Quote,
    narrator::{Narrator, short_id},
};

impl Narrator<'_> {
    pub(super) fn tell_hosted(&mut self, event: &HostEvent) -> Option<()> {
        let context = self.state.hosted()?;
        let mask = self.mask;
        let agent = &context.agent;
        let to_agent = Flow::ToAgent(agent.clone());
        let from_agent = Flow::FromAgent(agent.clone());
        match event {
            HostEvent::ContextOpened { context, .. } => {
                let left = Elapsed(self.state.deadline.since(self.record.time));
                self.add(EntryKind::Milestone, Flow::FromCaller, format!("Context opened with {agent}"))
                    .detail(context)
                    .detail(format!("expires {left} after its last message"));
            }
            HostEvent::MessageReceived { task, message, .. } => {
                let first = context.task(task)?.received().next()?.id == message.id;
                let headline = if first { format!("New task for {agent}") } else { format!("Answer to {agent}") };
                let entry = self.in_task(task, EntryKind::Turn, to_agent, headline);
                let follows = message.references.iter().map(|earlier| format!("follows {}", short_id(earlier, mask)));
                entry.details.extend(follows);
                entry.quote(Quote::message(&message.parts, mask));
            }
            HostEvent::RunInterrupted { task } => {
                self.in_task(task, EntryKind::Doubt, Flow::Engine, "The turn was cut short".to_owned())
                    .detail(format!("{agent} is safe to run again"));
            }
            HostEvent::RunRestarted { task, .. } => {
                self.in_task(task, EntryKind::Recovery, to_agent, "The turn runs again".to_owned());
            }
            HostEvent::Progressed { task, parts } => {
                self.in_task(task, EntryKind::Step, from_agent, format!("{agent} is working"))
                    .quote(Quote::message(parts, mask));
            }
            HostEvent::StateSet { task, value } => {
                self.in_task(task, EntryKind::Step, Flow::Engine, "Context state set".to_owned())
                    .quote(Quote::value(value, mask));
            }
            HostEvent::ConversationOpened { task, conversation } => {
                let headline = format!("{agent} opened conversation {conversation}");
                self.in_task(task, EntryKind::Step, Flow::Engine, headline);
            }
            HostEvent::ConversationClosed { task } => {
                self.in_task(task, EntryKind::Step, Flow::Engine, format!("{agent} ended the task's conversation"));
            }
            HostEvent::Concluded { task, conclusion: Conclusion { state, parts, direct, relayed, error, .. } } => {
                let (kind, headline) = match state {
                    TaskState::InputRequired => (EntryKind::Question, format!("{agent} asks")),
                    TaskState::AuthRequired => (EntryKind::Question, format!("{agent} asks for authorization")),
                    TaskState::Completed if *direct => (EntryKind::Result, format!("{agent} replied")),
                    TaskState::Completed => (EntryKind::Result, "Task completed".to_owned()),
                    _ => (EntryKind::Failure, format!("Task {state}")),
                };
                let artifacts = context.task(task)?.artifacts.iter().filter(|_| state.is_ended());
                let entry = self.in_task(task, kind, from_agent, headline);
                entry.details.extend(relayed.iter().map(|it| format!("passes up question {}", it.question)));
                entry.details.extend(error.clone());
                entry.quote(Quote::message(parts, mask));
                entry.quotes.extend(artifacts.map(|artifact| Quote::artifact(artifact, mask)));
            }
            // Artifacts are quoted whole when the task ends.
            _ => {}
        }
        Some(())
    }

    fn in_task(&mut self, task: &TaskId, kind: EntryKind, flow: Flow, headline: String) -> &mut Entry {
        let mask = self.mask;
        self.add(kind, flow, headline).task(Some(task), mask)
    }
}
