//! The A2A methods, apart from HTTP.

use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;
use projections::{Part, TaskState};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::{
    Gate, OnCancel, Received, Steps, TestAgentState, lock,
    steps::ScriptStep,
    tasks::{StoredTask, Tasks, Watcher},
};

/// A JSON-RPC error's code and message.
pub(super) struct RpcError(pub i64, pub &'static str);

pub(super) const METHOD_NOT_FOUND: RpcError = RpcError(-32601, "Method not found");
const INVALID_PARAMS: RpcError = RpcError(-32602, "Invalid parameters");
const TASK_NOT_FOUND: RpcError = RpcError(-32001, "Task not found");
const NOT_CANCELABLE: RpcError = RpcError(-32002, "Task cannot be canceled");
const UNSUPPORTED: RpcError = RpcError(-32004, "This operation is not supported");

pub(super) enum MethodResult {
    One(Value),
    Stream(mpsc::UnboundedReceiver<Value>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SentMessage {
    message_id: String,
    role: String,
    parts: Vec<Part>,
    context_id: Option<String>,
    task_id: Option<String>,
    #[serde(default)]
    reference_task_ids: Vec<String>,
}

impl TestAgentState {
    pub(super) fn card(&self) -> Value {
        let name = &self.settings.name;
        json!({
            "name": name,
            "description": "A scripted agent",
            "version": "1.0.0",
            "supportedInterfaces": [
                {"url": format!("{}/rpc", self.url), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"},
            ],
            "capabilities": {"streaming": self.settings.streaming, "pushNotifications": self.settings.push},
            "defaultInputModes": ["text/plain", "application/json"],
            "defaultOutputModes": ["text/plain", "application/json"],
            "skills": [{"id": "script", "name": name, "description": "Follows its script", "tags": ["test"]}],
        })
    }

    /// Answers once the message shows. A blocking send answers once its task asks or ends.
    pub(super) async fn send(self: Arc<Self>, params: &Value, streamed: bool) -> Result<MethodResult, RpcError> {
        let message = SentMessage::deserialize(&params["message"]).map_err(|_| INVALID_PARAMS)?;
        if message.role != "ROLE_USER" || message.message_id.is_empty() || message.parts.is_empty() {
            return Err(INVALID_PARAMS);
        }
        if streamed && !self.settings.streaming {
            return Err(UNSUPPORTED);
        }

        let (watcher, mut events) = mpsc::unbounded_channel();
        let first = self.clone().accept(message, watcher)?.wait_for(Option::is_some).await.map(|first| first.clone());
        let first = first.ok().flatten().ok_or(TASK_NOT_FOUND)?;
        let configuration = &params["configuration"];
        let task_id = first["task"]["id"].as_str();
        if streamed {
            return Ok(MethodResult::Stream(events));
        }
        let Some(task_id) = task_id else { return Ok(MethodResult::One(first)) };
        if configuration["returnImmediately"] != true {
            while events.recv().await.is_some() {}
        }
        let tasks = lock(&self.tasks);
        let task = tasks.by_id.get(task_id).ok_or(TASK_NOT_FOUND)?;
        Ok(MethodResult::One(json!({"task": task.to_json(number(&configuration["historyLength"]), true)})))
    }

    /// Starts the work for a message, which goes on whatever becomes of the call. Yields its first event.
    fn accept(
        self: Arc<Self>,
        message: SentMessage,
        watcher: Watcher,
    ) -> Result<watch::Receiver<Option<Value>>, RpcError> {
        let (shown, first) = watch::channel(None);
        let message = {
            let mut tasks = lock(&self.tasks);
            if let Some(earlier) = tasks.results.get(&message.message_id) {
                tokio::spawn(self.clone().repeat(earlier.clone(), watcher));
                return Ok(earlier.clone());
            }
            let message = self.assign(&mut tasks, message)?;
            if self.settings.deduplicate {
                tasks.results.insert(message.message_id.clone(), first.clone());
            }
            message
        };
        self.journal.send_modify(|journal| journal.ran.push(message.clone()));
        let steps = lock(&self.script)(&message);
        tokio::spawn(async move {
            tokio::select! {
                () = self.stopped.opened() => {}
                () = self.run(&message, steps, watcher, shown) => {}
            }
        });
        Ok(first)
    }

    /// Chooses the task and the context that a message runs in.
    fn assign(&self, tasks: &mut Tasks, message: SentMessage) -> Result<Received, RpcError> {
        let (context_id, task_id, round) = match (message.task_id, message.context_id) {
            (Some(id), context) => {
                let task = tasks.by_id.get(&id).ok_or(TASK_NOT_FOUND)?;
                if context.is_some_and(|context| context != task.context) {
                    return Err(INVALID_PARAMS);
                }
                if task.state.is_ended() {
                    return Err(UNSUPPORTED);
                }
                (task.context.clone(), id, task.rounds)
            }
            (None, _) if self.settings.one_context => ("context-for-all".to_owned(), tasks.new_id("task"), 0),
            (None, context) => (context.unwrap_or_else(|| tasks.new_id("context")), tasks.new_id("task"), 0),
        };
        let SentMessage { message_id, reference_task_ids: references, parts, .. } = message;
        Ok(Received { message_id, context_id, task_id, references, parts, round })
    }

    /// Gives the sender of a duplicate what the first sender got, brought up to date.
    async fn repeat(self: Arc<Self>, mut first: watch::Receiver<Option<Value>>, watcher: Watcher) {
        let Ok(Some(first)) = first.wait_for(Option::is_some).await.map(|first| first.clone()) else { return };
        let mut tasks = lock(&self.tasks);
        match first["task"]["id"].as_str().and_then(|id| Some((id, tasks.by_id.get(id)?))) {
            Some((id, task)) if task.state == TaskState::Working => tasks.watch(id, watcher),
            Some((_, task)) => drop(watcher.send(json!({"task": task.to_json(None, true)}))),
            None => drop(watcher.send(first)),
        }
    }

    async fn run(&self, message: &Received, steps: Steps, watcher: Watcher, shown: watch::Sender<Option<Value>>) {
        if let Some(gate) = &steps.unseen_until {
            gate.pass().await;
        }
        if let Some(part) = steps.reply {
            let id = lock(&self.tasks).new_id("message");
            let reply =
                json!({"messageId": id, "role": "ROLE_AGENT", "parts": [part], "contextId": message.context_id});
            let _ = watcher.send(json!({"message": reply}));
            shown.send_replace(Some(json!({"message": reply})));
            return;
        }

        let id = &message.task_id;
        let interrupted = {
            let mut tasks = lock(&self.tasks);
            let interrupted = tasks.begin(message);
            tasks.watch(id, watcher);
            interrupted
        };
        shown.send_replace(Some(json!({"task": {"id": id}})));
        tokio::select! {
            () = interrupted.opened() => {}
            _ = self.take_steps(id, steps.steps, &interrupted) => {}
        }
    }

    async fn take_steps(&self, id: &str, steps: Vec<ScriptStep>, interrupted: &Gate) -> Option<()> {
        // Asked under the lock, so that no step can land after a cancel.
        let tasks = || Some(lock(&self.tasks)).filter(|_| !interrupted.is_open());
        for step in steps {
            match step {
                ScriptStep::Wait(gate) => gate.pass().await,
                ScriptStep::Sleep(time) => tokio::time::sleep(time).await,
                ScriptStep::Status(state, said) => tasks()?.set_status(id, state, said),
                ScriptStep::Artifact { name, parts, append } => tasks()?.set_artifact(id, name, parts, append),
            }
        }
        Some(())
    }

    pub(super) fn subscribe(&self, params: &Value) -> Result<MethodResult, RpcError> {
        let mut tasks = lock(&self.tasks);
        let (id, task) = named(&tasks, params)?;
        if !self.settings.streaming || task.state.is_ended() {
            return Err(UNSUPPORTED);
        }
        let (watcher, events) = mpsc::unbounded_channel();
        tasks.watch(id, watcher);
        Ok(MethodResult::Stream(events))
    }

    pub(super) fn get(&self, params: &Value) -> Result<MethodResult, RpcError> {
        let tasks = lock(&self.tasks);
        let (_, task) = named(&tasks, params)?;
        Ok(MethodResult::One(task.to_json(number(&params["historyLength"]), true)))
    }

    pub(super) fn cancel(&self, params: &Value) -> Result<MethodResult, RpcError> {
        {
            let mut tasks = lock(&self.tasks);
            let (id, task) = named(&tasks, params)?;
            match self.settings.on_cancel {
                _ if task.state.is_ended() => return Err(NOT_CANCELABLE),
                OnCancel::Refuse => return Err(NOT_CANCELABLE),
                OnCancel::Honour => tasks.set_status(id, TaskState::Canceled, None),
                OnCancel::Ignore => {}
            }
        }
        self.get(params)
    }

    /// Lists the most recently changed first. Like real agents, it can skip a task that changes between pages.
    pub(super) fn list(&self, params: &Value) -> Result<MethodResult, RpcError> {
        if !self.settings.listing {
            return Err(METHOD_NOT_FOUND);
        }
        let text = |name: &str| params[name].as_str().filter(|text| !text.is_empty());
        let after =
            text("statusTimestampAfter").map(str::parse::<Timestamp>).transpose().map_err(|_| INVALID_PARAMS)?;
        let before = text("pageToken").map(str::parse::<u64>).transpose().map_err(|_| INVALID_PARAMS)?;
        let size = number(&params["pageSize"]).unwrap_or(50);
        if !(1..=100).contains(&size) {
            return Err(INVALID_PARAMS);
        }
        let size = size.min(self.settings.page_size);

        let tasks = lock(&self.tasks);
        let wanted = |task: &&StoredTask| {
            text("contextId").is_none_or(|context| context == task.context)
                && text("status").is_none_or(|state| state == task.state_name())
                && after.is_none_or(|after| task.changed_at >= after)
        };
        let mut matches: Vec<_> = tasks.by_id.values().filter(wanted).collect();
        let total = matches.len();
        matches.retain(|task| before.is_none_or(|before| task.change < before));
        matches.sort_by_key(|task| Reverse(task.change));
        let next = if matches.len() > size { matches[size - 1].change.to_string() } else { String::new() };
        let show =
            |task: &&StoredTask| task.to_json(number(&params["historyLength"]), params["includeArtifacts"] == true);
        let page: Vec<_> = matches.iter().take(size).map(show).collect();
        Ok(MethodResult::One(json!({"tasks": page, "nextPageToken": next, "pageSize": size, "totalSize": total})))
    }
}

fn named<'t, 'p>(tasks: &'t Tasks, params: &'p Value) -> Result<(&'p str, &'t StoredTask), RpcError> {
    let id = params["id"].as_str().ok_or(INVALID_PARAMS)?;
    Ok((id, tasks.by_id.get(id).ok_or(TASK_NOT_FOUND)?))
}

fn number(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}
