//! Applies a hosted context's events, and never judges them.

use serde_json::Value;

use super::{Conclusion, HostEvent, HostedContext, HostedMessage, HostedTask, Role, TaskProgress};
use crate::{AgentName, Artifact, ContextId, Part, TaskId, TaskState, Timestamp, deferred::size_of_event};

impl HostedContext {
    pub(crate) fn new(agent: AgentName, caller: Option<String>, context_id: ContextId) -> Self {
        Self {
            agent,
            caller,
            context_id,
            tasks: Vec::new(),
            state: Value::Null,
            state_version: 0,
            bytes: 0,
            output_bytes: 0,
        }
    }

    pub(crate) fn apply(&mut self, event: HostEvent, now: Timestamp) -> Option<()> {
        use HostEvent::{ArtifactExtended, ArtifactSet, Concluded, Progressed, StateSet};
        if let Progressed { .. } | ArtifactSet { .. } | ArtifactExtended { .. } | StateSet { .. } | Concluded { .. } =
            event
        {
            self.output_bytes = self.output_bytes.saturating_add(size_of_event(&event) as u64);
        }
        match event {
            HostEvent::ContextOpened { .. } => return None,
            HostEvent::MessageReceived { task: id, message, bytes, rerunnable, tentative, replica, .. } => {
                self.bytes = self.bytes.saturating_add(bytes);
                if self.task(&id).is_none() {
                    self.tasks.push(HostedTask::new(id.clone()));
                }
                let task = self.task_mut(&id)?;
                task.set_status(TaskState::Working, Vec::new(), now);
                task.history.push(message);
                let progress = &mut task.progress;
                progress.earlier_artifacts.clone_from(&task.artifacts);
                progress.rerunnable = rerunnable;
                progress.tentative = tentative;
                progress.tries = 0;
                progress.start_run(replica);
            }
            HostEvent::RunInterrupted { task } => {
                let HostedTask { artifacts, progress, .. } = self.task_mut(&task)?;
                artifacts.clone_from(&progress.earlier_artifacts);
                progress.editions.iter_mut().for_each(|edition| *edition += 1);
                progress.queued = true;
            }
            HostEvent::RunRestarted { task, replica } => self.task_mut(&task)?.progress.start_run(replica),
            HostEvent::Progressed { task, parts } => self.shown_task(&task)?.set_status(TaskState::Working, parts, now),
            HostEvent::ArtifactSet { task, artifact } => self.shown_task(&task)?.set_artifact(artifact),
            HostEvent::ArtifactExtended { task, artifact, parts } => {
                self.shown_task(&task)?.artifacts.iter_mut().rfind(|known| known.id == artifact)?.parts.extend(parts);
            }
            HostEvent::StateSet { task: _, value } => {
                self.state = value;
                self.state_version += 1;
            }
            HostEvent::ConversationOpened { task, conversation } => {
                self.task_mut(&task)?.conversation = Some(conversation);
            }
            HostEvent::ConversationClosed { task } => self.task_mut(&task)?.progress.closed = true,
            HostEvent::Concluded { task, conclusion: Conclusion { state, parts, direct, relayed, error } } => {
                let task = self.shown_task(&task)?;
                task.set_status(state, parts, now);
                task.history.extend(task.status.clone());
                task.error = error;
                let progress = &mut task.progress;
                progress.direct = direct;
                progress.relayed = relayed;
                progress.queued = false;
                progress.earlier_artifacts = Vec::new();
            }
        }
        Some(())
    }

    fn task_mut(&mut self, id: &TaskId) -> Option<&mut HostedTask> {
        self.tasks.iter_mut().rfind(|task| task.id == *id)
    }

    /// As `task_mut`, for a change that its caller is shown.
    fn shown_task(&mut self, id: &TaskId) -> Option<&mut HostedTask> {
        let task = self.task_mut(id)?;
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
            progress: TaskProgress::default(),
        }
    }

    fn set_status(&mut self, state: TaskState, parts: Vec<Part>, now: Timestamp) {
        self.progress.statuses += 1;
        let id = format!("{}-{}", self.id, self.progress.statuses);
        self.status = (!parts.is_empty()).then(|| HostedMessage::new(id, Role::Agent, parts));
        self.state = state;
        self.updated_at = now;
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

impl TaskProgress {
    fn start_run(&mut self, replica: Option<u64>) {
        self.replica = replica;
        self.runs += 1;
        self.tries += 1;
        self.queued = false;
    }
}
