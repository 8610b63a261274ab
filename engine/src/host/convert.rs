//! Converts between the wire's model and what a hosted context stores.

use projections::{
    ContextId, TaskId,
    hosted::{HostedMessage, HostedTask},
};
use serde_json::{Map, Value, from_value};
use wire::{WireEvent, WireMessage, WireStatus, WireTask};

use super::service::TaskInContext;

/// A message as it is stored, which is without its context and its task.
pub(super) fn stored(sent: WireMessage, request_metadata: Map<String, Value>) -> HostedMessage {
    let WireMessage { id, role, parts, references, metadata, extensions, .. } = sent;
    let mut message = HostedMessage::new(id, role, parts);
    message.references = references;
    message.extra.extend((!metadata.is_empty()).then(|| ("metadata".to_owned(), metadata.into())));
    message.extra.extend((!extensions.is_empty()).then(|| ("extensions".to_owned(), extensions.into())));
    message
        .extra
        .extend((!request_metadata.is_empty()).then(|| ("request_metadata".to_owned(), request_metadata.into())));
    message
}

/// What the sender of a message is answered with.
pub(super) fn reply((context, mut answered): TaskInContext, history: Option<usize>) -> WireEvent {
    match answered.status.take_if(|_| answered.progress.direct) {
        Some(reply) => WireEvent::Message(message(reply, &context, None)),
        None => WireEvent::Task(task((context, answered), history, true)),
    }
}

pub(super) fn status_event(context: &ContextId, task: &HostedTask) -> WireEvent {
    let said = task.status.clone().map(|said| message(said, context, Some(&task.id)));
    let status = WireStatus { state: task.state, message: said, time: Some(task.updated_at) };
    WireEvent::Status { task: task.id.clone(), context: context.clone(), status, metadata: Map::new() }
}

pub(super) fn task((context, task): TaskInContext, history: Option<usize>, artifacts: bool) -> WireTask {
    let in_task = |said| message(said, &context, Some(&task.id));
    let skipped = history.map_or(0, |length| task.history.len().saturating_sub(length));
    WireTask {
        status: WireStatus { state: task.state, message: task.status.map(in_task), time: Some(task.updated_at) },
        history: (history != Some(0)).then(|| task.history.into_iter().skip(skipped).map(in_task).collect()),
        artifacts: artifacts.then_some(task.artifacts),
        metadata: Map::new(),
        id: task.id,
        context: Some(context),
    }
}

fn message(mut stored: HostedMessage, context: &ContextId, task: Option<&TaskId>) -> WireMessage {
    WireMessage {
        context: Some(context.clone()),
        task: task.cloned(),
        references: stored.references,
        metadata: stored.extra.remove("metadata").and_then(|it| from_value(it).ok()).unwrap_or_default(),
        extensions: stored.extra.remove("extensions").and_then(|it| from_value(it).ok()).unwrap_or_default(),
        ..WireMessage::new(stored.id, stored.role, stored.parts)
    }
}
