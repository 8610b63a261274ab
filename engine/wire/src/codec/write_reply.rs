//! Writes messages, tasks, events and errors, and puts each in the envelope of its binding.

use std::borrow::Cow;

use http::StatusCode;
use projections::Artifact;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Dialect, json::Object, names::EventKind, ordered::object, part};
use crate::model::{TaskPage, WireChunk, WireError, WireEvent, WireMessage, WireStatus, WireTask};

impl Dialect {
    /// The reply to a message, or one event of a stream.
    pub fn write_event(self, event: &WireEvent) -> Value {
        let update = |kind, task, context| {
            object().with_some("kind", self.tag(kind)).with("taskId", task).with("contextId", context)
        };
        let (kind, written) = match event {
            WireEvent::Task(task) => (EventKind::Task, self.write_task(task)),
            WireEvent::Message(message) => (EventKind::Message, json!(self.message(message))),
            WireEvent::Status { task, context, status, metadata } => {
                let is_final = (self != Self::V1).then(|| status.state.is_at_rest());
                let update = update(EventKind::Status, task, context).with("status", self.status(status));
                (EventKind::Status, json!(update.with_some("final", is_final).with_some("metadata", filled(metadata))))
            }
            WireEvent::Artifact { task, context, chunk: WireChunk { artifact, append, last, metadata } } => {
                let update = update(EventKind::Artifact, task, context).with("artifact", self.artifact(artifact));
                let update = update.with("append", append).with("lastChunk", last);
                (EventKind::Artifact, json!(update.with_some("metadata", filled(metadata))))
            }
        };
        if self == Self::Tagged { written } else { Value::from_iter([(kind.wrappers()[0], written)]) }
    }

    /// The reply to a get or a cancel, or one task of a listing.
    pub fn write_task(self, task: &WireTask) -> Value {
        let history = task.history.as_ref().map(|all| Vec::from_iter(all.iter().map(|it| self.message(it))));
        let artifacts = task.artifacts.as_ref().map(|all| Vec::from_iter(all.iter().map(|it| self.artifact(it))));
        let written = object()
            .with_some("kind", self.tag(EventKind::Task))
            .with("id", &task.id)
            .with_some("contextId", task.context.as_ref())
            .with("status", self.status(&task.status))
            .with_some("history", history)
            .with_some("artifacts", artifacts)
            .with_some("metadata", filled(&task.metadata));
        json!(written)
    }

    pub(super) fn message(self, message: &WireMessage) -> impl Serialize {
        let mut references = Some(&message.references).filter(|it| !it.is_empty());
        let mut metadata = Cow::Borrowed(&message.metadata);
        // This form has no field for references, and its servers reject fields that they do not know.
        if let Some(references) = references.take_if(|_| self == Self::Proto) {
            metadata.to_mut().insert("referenceTaskIds".to_owned(), json!(references));
        }
        object()
            .with_some("kind", self.tag(EventKind::Message))
            .with("messageId", &message.id)
            .with_some("contextId", message.context.as_ref())
            .with_some("taskId", message.task.as_ref())
            .with("role", self.role(message.role))
            .with(self.parts_field(), part::write_all(&message.parts, self))
            .with_some("referenceTaskIds", references)
            .with_some("metadata", Some(metadata).filter(|it| !it.is_empty()))
            .with_some("extensions", Some(&message.extensions).filter(|it| !it.is_empty()))
    }

    fn status(self, status: &WireStatus) -> impl Serialize {
        let message = status.message.as_ref().map(|message| self.message(message));
        object()
            .with("state", self.state(status.state))
            .with_some("message", message)
            .with_some("timestamp", status.time)
    }

    fn artifact(self, artifact: &Artifact) -> impl Serialize {
        let named = object().with_all(&artifact.extra).with("artifactId", &artifact.id);
        named.with_some("name", artifact.name.as_ref()).with("parts", part::write_all(&artifact.parts, self))
    }

    fn tag(self, kind: EventKind) -> Option<&'static str> {
        (self == Self::Tagged).then(|| kind.tag())
    }
}

/// Metadata is left out where there is none.
pub(super) fn filled(metadata: &Object) -> Option<&Object> {
    Some(metadata).filter(|it| !it.is_empty())
}

impl TaskPage {
    pub fn write(self, page_size: usize) -> Value {
        let token = self.next_token.unwrap_or_default();
        let mut page = json!({"nextPageToken": token, "pageSize": page_size, "totalSize": self.total});
        page["tasks"] = self.tasks.into();
        page
    }
}

/// What a binding puts around each result or error of one call.
#[derive(Clone, Debug)]
pub enum ReplyEnvelope {
    /// With the call's id.
    JsonRpc(Value),
    Rest,
}

impl ReplyEnvelope {
    pub fn result(&self, result: Value) -> Value {
        match self {
            Self::JsonRpc(id) => Value::from_iter([("jsonrpc", "2.0".into()), ("id", id.clone()), ("result", result)]),
            Self::Rest => result,
        }
    }

    pub fn error(&self, WireError { code, message, violation }: &WireError) -> (StatusCode, Value) {
        let info = "type.googleapis.com/google.rpc.ErrorInfo";
        let mut details = vec![json!({"@type": info, "reason": code.reason, "domain": "a2a-protocol.org"})];
        details.extend(violation.iter().map(|(field, problem)| {
            let violations = json!([{"field": field, "description": problem}]);
            json!({"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": violations})
        }));
        let status = code.http_status;
        let http_status = StatusCode::from_u16(status).unwrap_or_default();
        let Self::JsonRpc(id) = self else {
            let error = json!({"code": status, "status": code.grpc_status, "message": message, "details": details});
            return (http_status, json!({"error": error}));
        };
        let error = json!({"code": code.number, "message": message, "data": details});
        // An error about HTTP itself keeps its status, so that proxies and clients can act on it.
        let http_status = if matches!(status, 400 | 404 | 409 | 500) { StatusCode::OK } else { http_status };
        (http_status, json!({"jsonrpc": "2.0", "id": id, "error": error}))
    }
}
