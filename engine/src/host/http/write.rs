//! Tasks and their news in A2A 1.0's JSON form.

use log::hosted::Listing;
use projections::{
    Artifact, ContextId, TaskId, TaskState, Timestamp,
    hosted::{HostedMessage, Role},
};
use serde_json::{Value, json};

use crate::host::{
    feed::{Change, News},
    service::Found,
};

/// In the order of their numbers in protobuf, from 1. A task here is never only submitted.
pub(super) const STATES: [(TaskState, &str); 8] = [
    (TaskState::Unknown, "TASK_STATE_SUBMITTED"),
    (TaskState::Working, "TASK_STATE_WORKING"),
    (TaskState::Completed, "TASK_STATE_COMPLETED"),
    (TaskState::Failed, "TASK_STATE_FAILED"),
    (TaskState::Canceled, "TASK_STATE_CANCELED"),
    (TaskState::InputRequired, "TASK_STATE_INPUT_REQUIRED"),
    (TaskState::Rejected, "TASK_STATE_REJECTED"),
    (TaskState::AuthRequired, "TASK_STATE_AUTH_REQUIRED"),
];

/// What the sender of a message is answered with.
pub(super) fn response(found: &Found, history: Option<usize>) -> Value {
    let (context, answered) = found;
    match answered.status.as_ref().filter(|_| answered.progress.direct) {
        Some(reply) => json!({"message": message(context, None, reply)}),
        None => json!({"task": task(found, history, true)}),
    }
}

pub(super) fn news(news: &News, history: Option<usize>) -> Value {
    match news {
        News::Task(found) => response(found, history),
        News::Change(context, task, Change::Status(state, said, time)) => {
            let status = status(context, task, *state, said.as_ref(), *time);
            json!({"statusUpdate": {"taskId": task, "contextId": context, "status": status}})
        }
        News::Change(context, task, Change::Artifact { artifact: changed, append }) => {
            json!({"artifactUpdate": {"taskId": task, "contextId": context, "artifact": artifact(changed), "append": append}})
        }
    }
}

pub(super) fn listing(listing: &Listing, size: usize, history: Option<usize>, artifacts: bool) -> Value {
    json!({
        "tasks": listing.tasks.iter().map(|found| task(found, history, artifacts)).collect::<Value>(),
        "nextPageToken": listing.next.map(|place| format!("{:032x}", u128::from_be_bytes(place))).unwrap_or_default(),
        "pageSize": size,
        "totalSize": listing.total,
    })
}

pub(super) fn task((context, task): &Found, history: Option<usize>, artifacts: bool) -> Value {
    let status = status(context, &task.id, task.state, task.status.as_ref(), task.updated_at);
    let mut json = json!({"id": task.id, "contextId": context, "status": status});
    if history != Some(0) {
        let skipped = history.map_or(0, |length| task.history.len().saturating_sub(length));
        json["history"] = task.history[skipped..].iter().map(|said| message(context, Some(&task.id), said)).collect();
    }
    if artifacts {
        json["artifacts"] = task.artifacts.iter().map(artifact).collect();
    }
    json
}

fn status(
    context: &ContextId,
    task: &TaskId,
    state: TaskState,
    said: Option<&HostedMessage>,
    time: Timestamp,
) -> Value {
    let name = STATES.iter().find(|(known, _)| *known == state).map_or("TASK_STATE_UNSPECIFIED", |(_, name)| name);
    let mut json = json!({"state": name, "timestamp": time});
    if let Some(said) = said {
        json["message"] = message(context, Some(task), said);
    }
    json
}

fn message(context: &ContextId, task: Option<&TaskId>, message: &HostedMessage) -> Value {
    let mut json = Value::from(message.extra.clone());
    json["messageId"] = json!(message.id);
    json["contextId"] = json!(context);
    json["role"] = if message.role == Role::User { "ROLE_USER" } else { "ROLE_AGENT" }.into();
    json["parts"] = json!(message.parts);
    if let Some(task) = task {
        json["taskId"] = json!(task);
    }
    if !message.references.is_empty() {
        json["referenceTaskIds"] = json!(message.references);
    }
    json
}

fn artifact(artifact: &Artifact) -> Value {
    let mut json = Value::from(artifact.extra.clone());
    (json["artifactId"], json["parts"]) = (json!(artifact.id), json!(artifact.parts));
    if let Some(name) = &artifact.name {
        json["name"] = json!(name);
    }
    json
}
