//! Applies the events that bring news of a task.

use std::collections::BTreeMap;

use serde_json::Map;

use crate::{
    AgentOutput, Artifact, ContextId, Dialogue, Part, Phase, Task, TaskId, TaskState, Timestamp, Turn, TurnGroup,
    TurnNumber, Usage, content::size_of_value, gateway::GatewayEvent, memo::Memo,
};

// A turn is held to a limit on the bytes of the log that its output takes. These estimate what each item takes beside
// its content: its framing on the wire and in a record, and for an artifact, its place in the task's list.
const PART_BYTES: u64 = 256;
const STATUS_BYTES: u64 = 256;
const ARTIFACT_BYTES: u64 = 2048;

impl Dialogue {
    pub(super) fn open_task(
        &mut self,
        turn: TurnNumber,
        id: TaskId,
        context_id: Option<ContextId>,
        now: Timestamp,
    ) -> Option<()> {
        let turn = self.turns.get(turn.index())?;
        self.threads.get_mut(&turn.agent)?.add_task(Task {
            id,
            context: turn.envelope()?.context,
            context_id,
            state: TaskState::Working,
            state_time: None,
            changed_at: now,
            metadata: Map::new(),
            progress: Vec::new(),
            artifacts: Vec::new(),
            turns: Vec::new(),
            questions: Vec::new(),
            input_rounds: 0,
            usage: None,
            unreachable_since: None,
            cancel: None,
            artifact_places: BTreeMap::new(),
            question_index: Memo::default(),
        });
        Some(())
    }

    pub(super) fn change_task(
        &mut self,
        agent: &str,
        id: TaskId,
        state: TaskState,
        time: Option<Timestamp>,
        progress: Vec<Part>,
        now: Timestamp,
    ) -> Option<()> {
        if let Some(received) = self.note_output(agent, &id, STATUS_BYTES + logged_bytes(&progress), now) {
            received.progress.extend_from_slice(&progress);
        }
        let task = self.touch_task(agent, &id, now)?;
        if task.state != state {
            task.changed_at = now;
        }
        task.state = state;
        task.state_time = time.or(task.state_time);
        task.progress = progress;
        if let Some(last) = task.turns.last().copied() {
            let turn = self.turn_mut(last)?;
            turn.question.take_if(|_| turn.phase == Phase::Following);
        }
        let thread = self.threads.get_mut(agent)?;
        thread.review_task(&id)?;
        if state.is_ended() {
            thread.last_ended = Some(id);
        }
        Some(())
    }

    pub(super) fn apply_to_gateway_turn(
        &mut self,
        number: TurnNumber,
        event: GatewayEvent,
        now: Timestamp,
    ) -> Option<()> {
        // As in the SDKs, the metadata of each status goes into its task's.
        if let GatewayEvent::StatusAnnotated { annotation, .. } = &event
            && let Turn { agent, task: Some(task), .. } = self.turns.get(number.index())?
            && !annotation.metadata.is_empty()
        {
            self.task_mut(&agent.clone(), &task.clone())?.metadata.extend(annotation.metadata.clone());
        }
        let turn = self.turn_mut(number)?;
        turn.gateway.get_or_insert_default().apply(event, turn.received.progress.len(), now);
        Some(())
    }

    pub(super) fn lose_task(&mut self, agent: &str, id: TaskId) -> Option<()> {
        let task = self.task_mut(agent, &id)?;
        task.state = TaskState::Lost;
        let context = task.context;
        let in_task = self.turns.in_group(TurnGroup::Open).filter(|turn| turn.is_in_task(agent, &id));
        let under_way = in_task.filter(|turn| matches!(turn.phase, Phase::Following | Phase::Doubt { .. }));
        for number in Vec::from_iter(under_way.map(|turn| turn.number)) {
            self.turn_mut(number)?.phase = Phase::Lost;
        }
        let thread = self.threads.get_mut(agent)?;
        thread.review_task(&id)?;
        thread.contexts.get_mut(context)?.lost = true;
        thread.last_ended = Some(id);
        Some(())
    }

    pub(super) fn set_artifact(&mut self, agent: &str, task: &str, artifact: Artifact, now: Timestamp) -> Option<()> {
        let names = artifact.id.len() + artifact.name.as_ref().map_or(0, String::len);
        let described = names + artifact.extra.values().map(size_of_value).sum::<usize>();
        self.note_output(agent, task, ARTIFACT_BYTES + described as u64 + logged_bytes(&artifact.parts), now);
        self.task_mut(agent, task)?.set_artifact(artifact);
        Some(())
    }

    /// Replaces an artifact both in a settled turn and in its task.
    pub(super) fn refetch_artifact(&mut self, turn: TurnNumber, artifact: Artifact) -> Option<()> {
        let turn = self.turn_mut(turn)?;
        upsert(&mut turn.received.artifacts, artifact.clone());
        let agent = turn.agent.clone();
        let task = turn.task.clone()?;
        self.task_mut(&agent, &task)?.set_artifact(artifact);
        Some(())
    }

    pub(super) fn add_usage(&mut self, number: TurnNumber, usage: Usage) -> Option<()> {
        let turn = self.turn_mut(number)?;
        turn.received.usage = Some(turn.received.usage.unwrap_or_default().plus(usage));
        turn.received.bytes = turn.received.bytes.saturating_add(STATUS_BYTES);
        if let Some(task) = turn.task.clone() {
            let agent = turn.agent.clone();
            let task = self.task_mut(&agent, &task)?;
            task.usage = Some(task.usage.unwrap_or_default().plus(usage));
        }
        Some(())
    }

    /// Charges a task's output to the last turn that reached the task.
    pub(super) fn note_output(
        &mut self,
        agent: &str,
        id: &str,
        bytes: u64,
        now: Timestamp,
    ) -> Option<&mut AgentOutput> {
        let last = *self.task(agent, id)?.turns.last()?;
        let received = &mut self.turn_mut(last)?.received;
        received.bytes = received.bytes.saturating_add(bytes);
        received.last_at = now;
        Some(received)
    }

    pub(super) fn task_mut(&mut self, agent: &str, id: &str) -> Option<&mut Task> {
        let thread = self.threads.get_mut(agent)?;
        thread.place_of(id).map(|place| &mut thread.tasks[place])
    }

    /// As `task_mut`, and notes that the task's context is in use.
    pub(super) fn touch_task(&mut self, agent: &str, id: &str, now: Timestamp) -> Option<&mut Task> {
        let thread = self.threads.get_mut(agent)?;
        let task = thread.place_of(id).map(|place| &mut thread.tasks[place])?;
        thread.contexts.get_mut(task.context)?.last_used = now;
        Some(task)
    }
}

fn upsert(artifacts: &mut Vec<Artifact>, artifact: Artifact) {
    match artifacts.iter_mut().rfind(|known| known.id == artifact.id) {
        Some(known) => *known = artifact,
        None => artifacts.push(artifact),
    }
}

pub(super) fn logged_bytes(parts: &[Part]) -> u64 {
    parts.iter().map(|part| PART_BYTES + part.size() as u64).sum()
}
