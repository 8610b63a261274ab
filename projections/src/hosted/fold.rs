//! Applies a hosted context's events, and never judges them.

use serde_json::Value;

use super::{Conclusion, HostEvent, HostedContext, HostedMessage, HostedTask, Progress, Role, size};
use crate::{Artifact, ConversationState, Part, TaskId, TaskState, Timestamp};

impl ConversationState {
    pub(crate) fn apply_hosted(&mut self, event: HostEvent, now: Timestamp) -> Option<()> {
        use HostEvent::{ArtifactExtended, ArtifactSet, Concluded, Progressed, StateSet};
        if let Progressed { .. } | ArtifactSet { .. } | ArtifactExtended { .. } | StateSet { .. } | Concluded { .. } =
            event
        {
            let context = self.hosted.as_mut()?;
            context.output_bytes = context.output_bytes.saturating_add(size(&event) as u64);
        }
        match event {
            HostEvent::ContextOpened { agent, caller, context: context_id } => {
                let (tasks, state) = (Vec::new(), Value::Null);
                let context = HostedContext {
                    agent,
                    caller,
                    context_id,
                    tasks,
                    state,
                    state_version: 0,
                    bytes: 0,
                    output_bytes: 0,
                };
                self.hosted = Some(Box::new(context));
            }
            HostEvent::MessageReceived { task: id, message, key: _, bytes, deadline, rerunnable, tentative } => {
                let context = self.hosted.as_mut()?;
                context.bytes = context.bytes.saturating_add(bytes);
                if context.task(&id).is_none() {
                    context.tasks.push(HostedTask::new(id.clone()));
                }
                self.deadline = deadline;
                let task = self.hosted_task(&id)?;
                task.set_status(TaskState::Working, Vec::new(), now);
                task.history.push(message);
                let progress = &mut task.progress;
                progress.earlier_artifacts.clone_from(&task.artifacts);
                (progress.rerunnable, progress.tentative, progress.tries) = (rerunnable, tentative, 0);
                progress.start_run();
            }
            HostEvent::RunInterrupted { task } => {
                let HostedTask { artifacts, progress, .. } = self.hosted_task(&task)?;
                artifacts.clone_from(&progress.earlier_artifacts);
                progress.editions.iter_mut().for_each(|edition| *edition += 1);
                progress.queued = true;
            }
            HostEvent::RunRestarted { task } => self.hosted_task(&task)?.progress.start_run(),
            HostEvent::Progressed { task, parts } => self.shown_task(&task)?.set_status(TaskState::Working, parts, now),
            HostEvent::ArtifactSet { task, artifact } => self.shown_task(&task)?.set_artifact(artifact),
            HostEvent::ArtifactExtended { task, artifact, parts } => {
                self.shown_task(&task)?.artifacts.iter_mut().rfind(|known| known.id == artifact)?.parts.extend(parts);
            }
            HostEvent::StateSet { task: _, value } => {
                let context = self.hosted.as_mut()?;
                (context.state, context.state_version) = (value, context.state_version + 1);
            }
            HostEvent::ConversationOpened { task, conversation } => {
                self.hosted_task(&task)?.conversation = Some(conversation);
            }
            HostEvent::ConversationClosed { task } => self.hosted_task(&task)?.progress.closed = true,
            HostEvent::Concluded { task, conclusion: Conclusion { state, parts, direct, relayed, error } } => {
                let task = self.shown_task(&task)?;
                task.set_status(state, parts, now);
                task.history.extend(task.status.clone());
                task.error = error;
                let progress = &mut task.progress;
                (progress.direct, progress.relayed, progress.queued) = (direct, relayed, false);
                progress.earlier_artifacts = Vec::new();
            }
        }
        Some(())
    }

    fn hosted_task(&mut self, id: &TaskId) -> Option<&mut HostedTask> {
        self.hosted.as_mut()?.tasks.iter_mut().rfind(|task| task.id == *id)
    }

    /// As `hosted_task`, for a change that its caller is shown.
    fn shown_task(&mut self, id: &TaskId) -> Option<&mut HostedTask> {
        let task = self.hosted_task(id)?;
        task.progress.tentative = false;
        Some(task)
    }
}

impl HostedTask {
    fn new(id: TaskId) -> Self {
        Self {
            id,
            state: TaskState::Working,
            status: None,
            updated_at: Timestamp::default(),
            history: Vec::new(),
            artifacts: Vec::new(),
            error: None,
            conversation: None,
            progress: Progress::default(),
        }
    }

    fn set_status(&mut self, state: TaskState, parts: Vec<Part>, now: Timestamp) {
        self.progress.statuses += 1;
        let id = format!("{}-{}", self.id, self.progress.statuses);
        self.status = (!parts.is_empty()).then(|| HostedMessage::new(id, Role::Agent, parts));
        (self.state, self.updated_at) = (state, now);
    }

    fn set_artifact(&mut self, artifact: Artifact) {
        let index = self.artifacts.iter().rposition(|known| known.id == artifact.id).unwrap_or(self.artifacts.len());
        match self.artifacts.get_mut(index) {
            Some(known) => *known = artifact,
            None => self.artifacts.push(artifact),
        }
        match self.progress.editions.get_mut(index) {
            Some(edition) => *edition += 1,
            None => self.progress.editions.push(0),
        }
    }
}

impl Progress {
    fn start_run(&mut self) {
        (self.runs, self.tries, self.queued) = (self.runs + 1, self.tries + 1, false);
    }
}
