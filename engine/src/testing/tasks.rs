//! The agent's memory: its tasks, and who is watching each.

use std::collections::HashMap;

use jiff::Timestamp;
use projections::{Part, TaskState};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::{Gate, Journal, Received};

/// Takes a task's events, each in the form of a `StreamResponse`.
pub(super) type Watcher = mpsc::UnboundedSender<Value>;

#[derive(Default)]
pub(super) struct Tasks {
    pub(super) by_id: HashMap<String, StoredTask>,
    /// The first event that each message drew, for an agent that deduplicates.
    pub(super) results: HashMap<String, watch::Receiver<Option<Value>>>,
    stalled: Vec<Watcher>,
    journal: watch::Sender<Journal>,
    /// Keeps ids apart from those of another agent, or of an earlier run on the same port.
    instance: u32,
    ids: u64,
    changes: u64,
}

pub(super) struct StoredTask {
    id: String,
    pub(super) context: String,
    pub(super) state: TaskState,
    pub(super) changed_at: Timestamp,
    /// Orders changes that the clock cannot tell apart.
    pub(super) change: u64,
    pub(super) rounds: usize,
    said: Option<Value>,
    history: Vec<Value>,
    artifacts: Vec<(String, Vec<Part>)>,
    watchers: Vec<Watcher>,
    /// Opens when the steps now running are to be dropped.
    interrupted: Gate,
}

impl Tasks {
    pub(super) fn new(journal: watch::Sender<Journal>) -> Self {
        Self { journal, instance: rand::random::<u32>() >> 8, ..Self::default() }
    }

    pub(super) fn new_id(&mut self, kind: &str) -> String {
        self.ids += 1;
        format!("{kind}-{:06x}-{}", self.instance, self.ids)
    }

    pub(super) fn cut_streams(&mut self) {
        self.by_id.values_mut().for_each(|task| task.watchers.clear());
    }

    pub(super) fn stall_streams(&mut self) {
        self.stalled.extend(self.by_id.values_mut().flat_map(|task| task.watchers.drain(..)));
    }

    pub(super) fn forget(&mut self) {
        self.stalled.clear();
        self.by_id.drain().for_each(|(_, task)| task.interrupted.open());
        self.results.clear();
    }

    /// Puts a message into its task and sets that working. The gate opens when this work is to be dropped.
    pub(super) fn begin(&mut self, message: &Received) -> Gate {
        let task = self.by_id.entry(message.task_id.clone()).or_insert_with(|| StoredTask::new(message));
        std::mem::take(&mut task.interrupted).open();
        task.rounds += 1;
        task.history.extend(task.said.take());
        task.history.push(json!({
            "messageId": message.message_id, "role": "ROLE_USER", "parts": message.parts,
            "taskId": task.id, "contextId": task.context, "referenceTaskIds": message.references,
        }));
        let interrupted = task.interrupted.clone();
        self.set_status(&message.task_id, TaskState::Working, None);
        interrupted
    }

    /// Sends the task as it is now, and then its events until it next asks or ends.
    pub(super) fn watch(&mut self, id: &str, watcher: Watcher) {
        let Some(task) = self.by_id.get_mut(id) else { return };
        if watcher.send(json!({"task": task.to_json(None, true)})).is_ok() && !task.state.is_ended() {
            task.watchers.push(watcher);
        }
    }

    pub(super) fn set_status(&mut self, id: &str, state: TaskState, said: Option<Part>) {
        let said = said.map(|part| (self.new_id("message"), part));
        let Some(task) = self.by_id.get_mut(id) else { return };
        self.changes += 1;
        task.state = state;
        task.changed_at = Timestamp::now();
        task.change = self.changes;
        task.history.extend(task.said.take());
        task.said = said.map(|(message_id, part)| {
            json!({"messageId": message_id, "role": "ROLE_AGENT", "parts": [part], "taskId": id, "contextId": task.context})
        });
        self.journal.send_modify(|journal| {
            journal.tasks.insert(id.to_owned(), state);
        });
        task.publish("statusUpdate", json!({"status": task.status()}));
        if state != TaskState::Working {
            task.watchers.clear();
        }
        if state.is_ended() {
            task.interrupted.open();
        }
    }

    pub(super) fn set_artifact(&mut self, id: &str, name: String, parts: Vec<Part>, append: bool) {
        let Some(task) = self.by_id.get_mut(id) else { return };
        let known = task.artifacts.iter().position(|(known, _)| *known == name);
        let update = json!({"artifact": artifact(&name, &parts), "append": append && known.is_some()});
        match known {
            Some(index) if append => task.artifacts[index].1.extend(parts),
            Some(index) => task.artifacts[index].1 = parts,
            None => task.artifacts.push((name, parts)),
        }
        task.publish("artifactUpdate", update);
    }
}

impl StoredTask {
    fn new(message: &Received) -> Self {
        Self {
            id: message.task_id.clone(),
            context: message.context_id.clone(),
            state: TaskState::Working,
            changed_at: Timestamp::now(),
            change: 0,
            rounds: 0,
            said: None,
            history: Vec::new(),
            artifacts: Vec::new(),
            watchers: Vec::new(),
            interrupted: Gate::new(),
        }
    }

    /// The task with its last `history` messages, or all of them.
    pub(super) fn to_json(&self, history: Option<usize>, with_artifacts: bool) -> Value {
        let mut task = json!({"id": self.id, "contextId": self.context, "status": self.status()});
        let history = &self.history[self.history.len().saturating_sub(history.unwrap_or(usize::MAX))..];
        if !history.is_empty() {
            task["history"] = history.into();
        }
        if with_artifacts && !self.artifacts.is_empty() {
            task["artifacts"] = self.artifacts.iter().map(|(name, parts)| artifact(name, parts)).collect();
        }
        task
    }

    pub(super) fn state_name(&self) -> String {
        format!("TASK_STATE_{}", self.state.as_str().to_uppercase())
    }

    fn status(&self) -> Value {
        let mut status = json!({"state": self.state_name(), "timestamp": self.changed_at.to_string()});
        if let Some(said) = &self.said {
            status["message"] = said.clone();
        }
        status
    }

    fn publish(&mut self, kind: &str, mut update: Value) {
        update["taskId"] = self.id.as_str().into();
        update["contextId"] = self.context.as_str().into();
        let event = json!({kind: update});
        self.watchers.retain(|watcher| watcher.send(event.clone()).is_ok());
    }
}

fn artifact(name: &str, parts: &[Part]) -> Value {
    json!({"artifactId": name, "name": name, "parts": parts})
}
